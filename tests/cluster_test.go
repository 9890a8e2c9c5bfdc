package tests

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/tellers"
)

func startClusteredShop(t *testing.T, c *rig.Cluster) *rig.Pipeline {
	p := c.Grow(3).Nodes[0].Attach("main", sandbox.Borrow(t, sandbox.MariaDB), sandbox.Borrow(t, sandbox.MariaDB))
	createShop(p.Source)
	addItems(p.Source, "1")
	p.Wait()
	return p
}

func only(t *testing.T, pattern ...string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(pattern...))
	if err != nil || len(paths) != 1 {
		t.Fatalf("%v matches %v (%v)", pattern, paths, err)
	}
	return paths[0]
}

func TestASingleMirrorBecomesAClusterAndOutlivesItsDisk(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartPipeline(t, flavor)
		createShop(p.Source)
		addItems(p.Source, "1")
		auditor := addUser(t, p.Mirror, "eve", "auditor")
		auditor.Must("profile", "apply", tempFile(t, "name: mine\nrules: [{tables: shop.items}]"))
		p.Mirror.Must("snapshot", "create", p.Name)
		kept := tempFile(t, "%s", p.Mirror.Must("audit", "seal"))
		wantRefusal(t, p.Mirror.Run("cluster", "status"), exitFailed, "single", "--node")

		c := rig.NewCluster(t).Found(p.Mirror).Grow(2)
		addItems(p.Source, "2")
		p.Converge()
		first, heir := c.Nodes[0], c.Nodes[1]
		c.LoseDisk(first)
		// The agent was given only the first node's address.
		addItems(p.Source, "3")
		p.Mirror, auditor.URL = heir.Mirror, heir.URL
		p.Converge()
		wantItemsAudited(t, p, "1", "2", "3")
		wantMention(t, "the profile", auditor.Must("profile", "show", "mine"), "shop.items")
		heir.Must("audit", "verify", "--seal", kept)
		wantMention(t, "the status", heir.Must("status"), "n1 cannot be reached")
		restored := sandbox.Borrow(t, p.Source.Flavor)
		heir.Must("restore", p.Name, "--to", restored.DSN())
		wantItems(t, restored, "1", "2", "3")

		first.Restart()
		c.AwaitFit()
		p.Mirror = first.Mirror
		p.Converge()
		wantItemsAudited(t, p, "1", "2", "3")
		wantMention(t, "the record", first.Must("audit", "search", "--op", "admin"), "n1, at .* asked to join")
	})
}

func TestAFollowerSearchesAndForwardsTheRest(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t)
	p := startClusteredShop(t, c)
	leader := c.Leader()
	follower := c.Others(leader)[0]
	auditor := addUser(t, follower.Mirror, "eve", "auditor")
	auditor.Must("profile", "apply", tempFile(t, "name: mine\nrules: [{tables: shop.items, mask: name}]"))
	follower.Wait(p.Name)
	if found := auditor.Must("audit", "search", "--table", "shop.items", "--op", "insert"); strings.Contains(found, "item 1") || !strings.Contains(found, "insert") {
		t.Errorf("the follower has found:\n%s", found)
	}
	wantMention(t, "the record", leader.Must("audit", "search", "--op", "admin"), `eve \(token, from 127.0.0.1\)\s+admin\s+! searched for`)
	wantReply(t, "the console", consoleOf(t, auditor).send("GET", "/trail", ""), http.StatusOK, "shop.items")
	leader.Must("user", "remove", "eve", "--yes")
	wantRefusal(t, auditor.Run("audit", "search"), exitFailed, "revoked")

	wantRefusal(t, addUser(t, leader.Mirror, "dba", "operator").Run("user", "token", "admin.token"), exitFailed, "may not")
	former, session := *follower.Client, consoleOf(t, follower.Client)
	token := strings.TrimSpace(follower.Must("user", "token", "admin.token"))
	wantRefusal(t, former.Run("audit", "search"), exitFailed, "revoked")
	wantReply(t, "a session of the former token", session.send("GET", "/", ""), http.StatusSeeOther)
	for _, node := range c.Nodes {
		node.Token = token
	}

	// A source that comes and goes does so on each node.
	follower.AddSource("other")
	c.AwaitFit()
	follower.Must("source", "remove", "other", "--yes")
	for _, node := range c.Nodes {
		node.WantSound()
		only(t, node.DataDir, "sources", "*")
	}

	// Without a majority nothing is acknowledged, and the status says why.
	for _, node := range c.Others(follower) {
		node.Kill()
	}
	addItems(p.Source, "2")
	c.Await(func(status rig.ClusterStatus) bool { return status.Leader == "" })
	wantItems(t, p.Standby, "1")
	leader.Restart()
	p.Mirror = follower.Mirror
	p.Converge()
}

func TestNodesJoinAndLeave(t *testing.T) {
	longOnly(t)
	t.Parallel()
	c := rig.NewCluster(t)
	p := startClusteredShop(t, c)
	c.Grow(2)
	for _, node := range c.Nodes[3:] {
		node.Kill()
	}
	addItems(p.Source, "2")
	p.Converge()
	c.Await(func(status rig.ClusterStatus) bool {
		return !status.Members[3].Reachable && !status.Members[4].Reachable
	})
	wantRefusal(t, p.Mirror.Run("cluster", "remove", "n2", "--yes"), exitFailed, "2 of 4", "no majority")
	wantRefusal(t, p.Mirror.Run("cluster", "remove", "n9", "--yes"), exitFailed, "no node")
	p.Mirror.Must("cluster", "remove", "n4", "--yes")
	p.Mirror.Must("cluster", "remove", "n5", "--yes")
	c.Nodes[3].Process.Restart()
	wantGiveUp(t, c.Nodes[3].Process, "removed", "--cluster-join")

	c.Nodes = c.Nodes[:3]
	leader := c.Leader()
	c.Nodes = c.Others(leader)
	p.Mirror = c.Nodes[0].Mirror
	p.Mirror.Must("cluster", "remove", leader.ID, "--yes")
	wantGiveUp(t, leader.Process, "removed")
	addItems(p.Source, "3")
	p.Converge()
	wantItemsAudited(t, p, "1", "2", "3")

	moved := c.Others(c.Leader())[0]
	c.Grow(1)
	moved.Args = append(moved.Args, "--raft", rig.FreeAddr(t))
	moved.Restart()
	c.AwaitFit()
}

func TestANodeThatCannotJoinSaysWhy(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t).Grow(1)
	first, single := c.Nodes[0], rig.StartMirror(t)
	refused := func(flags []string, patterns ...string) {
		t.Helper()
		args := []string{"mirror", "--data", rig.TempDir(t), "--listen", rig.FreeAddr(t), "--http", rig.FreeAddr(t), "--node", "new", "--raft", rig.FreeAddr(t)}
		wantGiveUp(t, rig.Start(t, rig.Command{Args: slices.Concat(args, first.JoinFlags(), flags)}), patterns...)
	}
	refused([]string{"--cluster-token", "wrong"}, "--cluster-token")
	refused([]string{"--cluster-token", addUser(t, first.Mirror, "dba", "operator").Token}, "may not", "admin")
	refused([]string{"--node", first.ID}, "n1 is running")
	refused([]string{"--node", "no good"}, "cannot name a node")
	refused([]string{"--raft-advertise", "0.0.0.0:7090"}, "cannot dial")
	refused([]string{"--cluster-join", single.URL, "--cluster-token", single.Token}, "single")
	single.Stop()
	refused([]string{"--data", single.DataDir}, "holds a mirror's data")
	first.Stop()
	refused([]string{"--data", first.DataDir}, "that of the node n1")
	wantGiveUp(t, rig.Start(t, rig.Command{Args: []string{"mirror", "--data", first.DataDir}}), "cluster's node", "single mirror")

	// As that says.
	check(t, os.RemoveAll(filepath.Join(first.DataDir, "cluster")))
	first.Args = first.Args[:slices.Index(first.Args, "--node")]
	first.Restart()
	wantMention(t, "the users", first.Must("user", "list"), "dba")
}

func TestALongAbsentNodeCopiesFilesAndTrail(t *testing.T) {
	longOnly(t)
	t.Parallel()
	c := rig.NewCluster(t)
	p := startClusteredShop(t, c)
	absent := c.Others(c.Leader())[1]
	absent.Kill()
	addItems(p.Source, "2")
	p.Source.Exec("CREATE TABLE shop.large (filling LONGBLOB)")
	const megabytes = 400
	for range megabytes / 4 {
		p.Source.Exec("INSERT INTO shop.large VALUES (REPEAT('x', 4 << 20))")
	}
	p.Source.Exec("FLUSH BINARY LOGS")
	addItems(p.Source, "3")
	p.Wait()
	p.Mirror.Must("source", "set", p.Name, "--retain", "1s")
	first := filepath.Join(only(t, p.Mirror.DataDir, "sources", "*"), "archive", "epoch-1")
	rig.Eventually(t, func() error {
		if files, err := os.ReadDir(first); err != nil || len(files) > 2 {
			return fmt.Errorf("the archive has %v (%w)", files, err)
		}
		return nil
	})

	absent.Restart()
	c.AwaitFit()
	wantMention(t, "its log", absent.Log(), "has all of the cluster's files", "copying the trail")
	for _, member := range c.Await(func(rig.ClusterStatus) bool { return true }).Members {
		if member.LogBytes > 200<<20 {
			t.Errorf("the log of %s has %d bytes", member.ID, member.LogBytes)
		}
	}
	// With all else gone, it still has what the archive no longer does.
	for _, other := range c.Others(absent) {
		absent.Must("cluster", "remove", other.ID, "--yes")
	}
	addItems(p.Source, "4")
	p.Mirror = absent.Mirror
	p.Converge()
	wantItemsAudited(t, p, "1", "2", "3", "4")
}

func TestDamagedFilesAreMendedFromAPeer(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t)
	p := startClusteredShop(t, c)
	closed := logFile(p.Source.Position())
	p.Source.Exec("FLUSH BINARY LOGS")
	addItems(p.Source, "2")
	p.Converge()
	leader := c.Leader()
	follower := c.Others(leader)[0]
	follower.WantSound()
	spoil := func(path string, fromEnd int) {
		content := readFile(t, filepath.Dir(path), filepath.Base(path))
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		check(t, err)
		defer file.Close()
		_, err = file.WriteAt([]byte{^content[len(content)-fromEnd]}, int64(len(content)-fromEnd))
		check(t, err)
	}
	spoil(awaitCompressed(t, follower.Mirror, closed), 100)
	check(t, os.Remove(only(t, leader.DataDir, "sources", "*", "archive", "epoch-1", closed+".receipts")))
	// This one looks like a torn last line, which a leader would cut off everywhere.
	addUser(t, leader.Mirror, "last", "auditor")
	leader.Must("audit", "seal")
	spoil(filepath.Join(leader.DataDir, "control"), 10)
	c.Await(func(status rig.ClusterStatus) bool {
		mended := 0
		for _, member := range status.Members {
			mended += member.Scrub.Mended
		}
		return mended == 3
	})
	for _, node := range c.Nodes {
		p.Mirror = node.Mirror
		p.Converge()
	}
	wantMention(t, "the users", follower.Must("user", "list"), "last")
}

func TestAReplacedLeaderWritesNothingToTheStandby(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t)
	c.Proxied = true
	p := startClusteredShop(t, c)
	p.Standby.Exec("CREATE USER app_applier@'%'", "GRANT ALL ON *.* TO app_applier@'%' WITH GRANT OPTION")
	p.Mirror.Must("source", "set", p.Name, "--standby", "app_applier@tcp("+p.Standby.Addr()+")/")
	addItems(p.Source, "2")
	p.Wait()
	old := c.Leader()
	p.Mirror = c.Others(old)[0].Mirror
	// The leader is frozen one statement before some DDL. Its successor cannot log in, and so cannot end its connection.
	holder := openSession(t, p.Standby, "BEGIN", "SELECT * FROM afterimage.checkpoint FOR UPDATE")
	p.Source.Exec("DROP TABLE shop.items")
	awaitBlocked(t, p.Standby, "UPDATE afterimage.checkpoint%")
	old.Pause()
	heal := c.Isolate(old)
	holder.exec("ROLLBACK")
	p.Standby.Exec("ALTER USER app_applier@'%' IDENTIFIED BY 'another'")
	c.Leader()

	old.Resume()
	old.AwaitLog("stopped leading", 1)
	wantItems(t, p.Standby, "1", "2")
	heal()
	p.Mirror.Must("source", "set", p.Name, "--standby", p.Standby.DSN())
	p.Standby.Exec("DROP USER app_applier@'%'")
	p.Converge()
}

func TestTheNextLeaderSendsTheAlertsThatAreLeft(t *testing.T) {
	t.Parallel()
	var hook inbox
	var down atomic.Bool
	var taken atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		taken.Add(1)
		hook.take(t, json.NewDecoder(r.Body))
	}))
	defer server.Close()
	c := rig.NewCluster(t)
	p := startClusteredShop(t, c)
	applyProfile(t, p, "watch", fmt.Sprintf("tables: shop.items, ops: insert, mask: name, alert: '%s'", server.URL))
	addItems(p.Source, "2", "3")
	hook.await(t, "2", "3")
	down.Store(true)
	addItems(p.Source, "4")
	p.Wait()
	// A clean stop passes on all that has been delivered.
	c.Leader().Restart()
	down.Store(false)
	addItems(p.Source, "5")
	if hook.await(t, "2", "3", "4", "5"); taken.Load() != 4 {
		t.Errorf("the receiver has taken %d alerts", taken.Load())
	}
}

func TestTheNextLeaderFinishesASwitchover(t *testing.T) {
	longOnly(t)
	t.Parallel()
	c := rig.StartCluster(t)
	old := c.Leader()
	p := c.Others(old)[0].Attach("main", sandbox.Start(t, sandbox.MariaDB), sandbox.Start(t, sandbox.MariaDB))
	bank := tellers.Open(t, p.Source, p.Standby)
	bank.Start()
	bank.Await(50)
	bank.Stop()
	p.Wait()
	holder := openSession(t, p.Standby, "BEGIN", "SELECT * FROM afterimage.checkpoint FOR UPDATE")
	rig.Start(t, rig.Command{Args: []string{"switchover", p.Name, "--yes", "--standby", p.Source.DSN()}, Env: p.Mirror.Env()})
	awaitFailoverStep(t, p, `"open"`)
	old.Kill()
	holder.close()
	p.Source, p.Standby = p.Standby, p.Source
	bank.Start()
	bank.Await(50)
	bank.WantAtMostOneWritable()
	bank.Stop()
	p.StartAgent()
	p.Converge()
	wantBooksRight(t, p, bank)
}

func TestAClusterThatIsFoundedAnewTakesNothingFromTheOldOne(t *testing.T) {
	longOnly(t)
	t.Parallel()
	c := rig.NewCluster(t).Grow(2)
	first, old := c.Nodes[0], c.Nodes[1]
	first.Kill()
	check(t, os.RemoveAll(filepath.Join(first.DataDir, "cluster")))
	first.Restart()
	first.AddSource("new")
	rig.Eventually(t, func() error {
		if status, err := old.View(); err != nil || !strings.Contains(status.Members[0].Problem, "another cluster") {
			return fmt.Errorf("the old cluster is %+v (%w)", status, err)
		}
		return nil
	})
}
