package cluster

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

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/tellers"
)

func TestASingleMirrorBecomesAClusterAndOutlivesItsDisk(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartPipeline(t, flavor)
		e2e.CreateShop(p.Source)
		e2e.AddItems(p.Source, "1")
		auditor := e2e.AddUser(t, p.Mirror, "eve", "auditor")
		auditor.Must("profile", "apply", e2e.TempFile(t, "name: mine\nrules: [{tables: shop.items}]"))
		p.Mirror.Must("snapshot", "create", p.Name)
		kept := e2e.TempFile(t, "%s", p.Mirror.Must("audit", "seal"))
		e2e.WantRefusal(t, p.Mirror.Run("cluster", "status"), e2e.ExitFailed, "single", "--node")

		c := rig.NewCluster(t).Found(p.Mirror).Grow(2)
		e2e.AddItems(p.Source, "2")
		p.Converge()
		first, heir := c.Nodes[0], c.Nodes[1]
		c.LoseDisk(first)
		// The agent was given only the first node's address.
		e2e.AddItems(p.Source, "3")
		p.Mirror, auditor.URL = heir.Mirror, heir.URL
		p.Converge()
		e2e.WantItemsAudited(t, p, "1", "2", "3")
		e2e.WantMention(t, "the profile", auditor.Must("profile", "show", "mine"), "shop.items")
		heir.Must("audit", "verify", "--seal", kept)
		e2e.WantMention(t, "the status", heir.Must("status"), "n1 cannot be reached")
		restored := sandbox.Borrow(t, p.Source.Flavor)
		heir.Must("restore", p.Name, "--to", restored.DSN())
		e2e.WantItems(t, restored, "1", "2", "3")

		first.Restart()
		c.AwaitFit()
		p.Mirror = first.Mirror
		p.Converge()
		e2e.WantItemsAudited(t, p, "1", "2", "3")
		e2e.WantMention(t, "the record", first.Must("audit", "search", "--op", "admin"), "n1, at .* asked to join")
	})
}

func TestAFollowerSearchesAndForwardsTheRest(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t)
	p := e2e.StartClusteredShop(t, c)
	leader := c.Leader()
	follower := c.Others(leader)[0]
	auditor := e2e.AddUser(t, follower.Mirror, "eve", "auditor")
	auditor.Must("profile", "apply", e2e.TempFile(t, "name: mine\nrules: [{tables: shop.items, mask: name}]"))
	follower.Wait(p.Name)
	found := auditor.Must("audit", "search", "--table", "shop.items", "--op", "insert")
	if strings.Contains(found, "item 1") || !strings.Contains(found, "insert") {
		t.Errorf("the follower has found:\n%s", found)
	}
	e2e.WantMention(t, "the record", leader.Must("audit", "search", "--op", "admin"),
		`eve \(token, from 127.0.0.1\)\s+admin\s+! searched for`)
	e2e.WantReply(t, "the console", e2e.ConsoleOf(t, auditor).Send("GET", "/trail", ""), http.StatusOK, "shop.items")
	leader.Must("user", "remove", "eve", "--yes")
	e2e.WantRefusal(t, auditor.Run("audit", "search"), e2e.ExitFailed, "revoked")

	e2e.WantRefusal(t, e2e.AddUser(t, leader.Mirror, "dba", "operator").Run("user", "token", "admin.token"),
		e2e.ExitFailed, "may not")
	former, session := *follower.Client, e2e.ConsoleOf(t, follower.Client)
	token := strings.TrimSpace(follower.Must("user", "token", "admin.token"))
	e2e.WantRefusal(t, former.Run("audit", "search"), e2e.ExitFailed, "revoked")
	e2e.WantReply(t, "a session of the former token", session.Send("GET", "/", ""), http.StatusSeeOther)
	for _, node := range c.Nodes {
		node.Token = token
	}

	// A source that comes and goes does so on each node.
	follower.AddSource("other")
	c.AwaitFit()
	follower.Must("source", "remove", "other", "--yes")
	for _, node := range c.Nodes {
		node.WantSound()
		e2e.Only(t, node.DataDir, "sources", "*")
	}

	// Without a majority nothing is acknowledged, and the status says why.
	for _, node := range c.Others(follower) {
		node.Kill()
	}
	e2e.AddItems(p.Source, "2")
	c.Await(func(status rig.ClusterStatus) bool { return status.Leader == "" })
	e2e.WantItems(t, p.Standby, "1")
	leader.Restart()
	p.Mirror = follower.Mirror
	p.Converge()
}

func TestNodesJoinAndLeave(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t)
	p := e2e.StartClusteredShop(t, c)
	c.Grow(2)
	for _, node := range c.Nodes[3:] {
		node.Kill()
	}
	e2e.AddItems(p.Source, "2")
	p.Converge()
	c.Await(func(status rig.ClusterStatus) bool {
		return !status.Members[3].Reachable && !status.Members[4].Reachable
	})
	e2e.WantRefusal(t, p.Mirror.Run("cluster", "remove", "n2", "--yes"), e2e.ExitFailed, "2 of 4", "no majority")
	e2e.WantRefusal(t, p.Mirror.Run("cluster", "remove", "n9", "--yes"), e2e.ExitFailed, "no node")
	p.Mirror.Must("cluster", "remove", "n4", "--yes")
	p.Mirror.Must("cluster", "remove", "n5", "--yes")
	c.Nodes[3].Process.Restart()
	e2e.WantGiveUp(t, c.Nodes[3].Process, "removed", "--cluster-join")

	c.Nodes = c.Nodes[:3]
	leader := c.Leader()
	c.Nodes = c.Others(leader)
	p.Mirror = c.Nodes[0].Mirror
	p.Mirror.Must("cluster", "remove", leader.ID, "--yes")
	e2e.WantGiveUp(t, leader.Process, "removed")
	e2e.AddItems(p.Source, "3")
	p.Converge()
	e2e.WantItemsAudited(t, p, "1", "2", "3")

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
		args := []string{
			"mirror", "--data", rig.TempDir(t), "--listen", rig.FreeAddr(t), "--http", rig.FreeAddr(t), "--node", "new",
			"--raft", rig.FreeAddr(t),
		}
		e2e.WantGiveUp(t, rig.Start(t, rig.Command{Args: slices.Concat(args, first.JoinFlags(), flags)}), patterns...)
	}
	refused([]string{"--cluster-token", "wrong"}, "--cluster-token")
	refused([]string{"--cluster-token", e2e.AddUser(t, first.Mirror, "dba", "operator").Token}, "may not", "admin")
	refused([]string{"--node", first.ID}, "n1 is running")
	refused([]string{"--node", "no good"}, "cannot name a node")
	refused([]string{"--raft-advertise", "0.0.0.0:7090"}, "cannot dial")
	refused([]string{"--cluster-join", single.URL, "--cluster-token", single.Token}, "single")
	single.Stop()
	refused([]string{"--data", single.DataDir}, "holds a mirror's data")
	first.Stop()
	refused([]string{"--data", first.DataDir}, "that of the node n1")
	e2e.WantGiveUp(t, rig.Start(t, rig.Command{Args: []string{"mirror", "--data", first.DataDir}}), "cluster's node",
		"single mirror")

	// As that says.
	e2e.Check(t, os.RemoveAll(filepath.Join(first.DataDir, "cluster")))
	first.Args = first.Args[:slices.Index(first.Args, "--node")]
	first.Restart()
	e2e.WantMention(t, "the users", first.Must("user", "list"), "dba")
}

func TestALongAbsentNodeCopiesFilesAndTrail(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	c := rig.NewCluster(t)
	p := e2e.StartClusteredShop(t, c)
	absent := c.Others(c.Leader())[1]
	absent.Kill()
	e2e.AddItems(p.Source, "2")
	p.Source.Exec("CREATE TABLE shop.large (filling LONGBLOB)")
	megabytes := 72 // Raft's log keeps the last 64.
	if sandbox.Long() {
		megabytes = 400
	}
	for range megabytes / 4 {
		p.Source.Exec("INSERT INTO shop.large VALUES (REPEAT('x', 4 << 20))")
	}
	p.Source.Exec("FLUSH BINARY LOGS")
	e2e.AddItems(p.Source, "3")
	p.Wait()
	p.Mirror.Must("source", "set", p.Name, "--retain", "1s")
	first := filepath.Join(e2e.Only(t, p.Mirror.DataDir, "sources", "*"), "archive", "epoch-1")
	rig.Eventually(t, func() error {
		if files, err := os.ReadDir(first); err != nil || len(files) > 2 {
			return fmt.Errorf("the archive has %v (%w)", files, err)
		}
		return nil
	})

	absent.Restart()
	c.AwaitFit()
	e2e.WantMention(t, "its log", absent.Log(), "has all of the cluster's files", "copying the trail")
	for _, member := range c.Await(func(rig.ClusterStatus) bool { return true }).Members {
		if sandbox.Long() && member.LogBytes > 200<<20 {
			t.Errorf("the log of %s has %d bytes", member.ID, member.LogBytes)
		}
	}
	// With all else gone, it still has what the archive no longer does.
	for _, other := range c.Others(absent) {
		absent.Must("cluster", "remove", other.ID, "--yes")
	}
	e2e.AddItems(p.Source, "4")
	p.Mirror = absent.Mirror
	p.Converge()
	e2e.WantItemsAudited(t, p, "1", "2", "3", "4")
}

func TestDamagedFilesAreMendedFromAPeer(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t)
	p := e2e.StartClusteredShop(t, c)
	closed := e2e.LogFile(p.Source.Position())
	p.Source.Exec("FLUSH BINARY LOGS")
	e2e.AddItems(p.Source, "2")
	p.Converge()
	leader := c.Leader()
	follower := c.Others(leader)[0]
	follower.WantSound()
	spoil := func(path string, fromEnd int) {
		content := e2e.ReadFile(t, filepath.Dir(path), filepath.Base(path))
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		e2e.Check(t, err)
		defer file.Close()
		_, err = file.WriteAt([]byte{^content[len(content)-fromEnd]}, int64(len(content)-fromEnd))
		e2e.Check(t, err)
	}
	spoil(e2e.AwaitCompressed(t, follower.Mirror, closed), 100)
	e2e.Check(t, os.Remove(e2e.Only(t, leader.DataDir, "sources", "*", "archive", "epoch-1", closed+".receipts")))
	// This one looks like a torn last line, which a leader would cut off everywhere.
	e2e.AddUser(t, leader.Mirror, "last", "auditor")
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
	e2e.WantMention(t, "the users", follower.Must("user", "list"), "last")
}

func TestAReplacedLeaderWritesNothingToTheStandby(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t)
	c.Proxied = true
	p := e2e.StartClusteredShop(t, c)
	p.Standby.Exec("CREATE USER app_applier@'%'", "GRANT ALL ON *.* TO app_applier@'%' WITH GRANT OPTION")
	p.Mirror.Must("source", "set", p.Name, "--standby", "app_applier@tcp("+p.Standby.Addr()+")/")
	e2e.AddItems(p.Source, "2")
	p.Wait()
	old := c.Leader()
	p.Mirror = c.Others(old)[0].Mirror
	// The leader is frozen one statement before some DDL. Its successor cannot log in, and so cannot end its
	// connection.
	holder := e2e.OpenSession(t, p.Standby, "BEGIN", "SELECT * FROM afterimage.checkpoint FOR UPDATE")
	p.Source.Exec("DROP TABLE shop.items")
	e2e.AwaitBlocked(t, p.Standby, "UPDATE afterimage.checkpoint%")
	old.Pause()
	heal := c.Isolate(old)
	holder.Exec("ROLLBACK")
	p.Standby.Exec("ALTER USER app_applier@'%' IDENTIFIED BY 'another'")
	c.Leader()

	old.Resume()
	old.AwaitLog("stopped leading", 1)
	e2e.WantItems(t, p.Standby, "1", "2")
	heal()
	p.Mirror.Must("source", "set", p.Name, "--standby", p.Standby.DSN())
	p.Standby.Exec("DROP USER app_applier@'%'")
	p.Converge()
}

func TestTheNextLeaderSendsTheAlertsThatAreLeft(t *testing.T) {
	t.Parallel()
	var hook e2e.Inbox
	var down atomic.Bool
	var taken atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		taken.Add(1)
		hook.Take(t, json.NewDecoder(r.Body))
	}))
	defer server.Close()
	c := rig.NewCluster(t)
	p := e2e.StartClusteredShop(t, c)
	e2e.ApplyProfile(t, p, "watch", fmt.Sprintf("tables: shop.items, ops: insert, mask: name, alert: '%s'", server.URL))
	e2e.AddItems(p.Source, "2", "3")
	hook.Await(t, "2", "3")
	down.Store(true)
	e2e.AddItems(p.Source, "4")
	p.Wait()
	// A clean stop passes on all that has been delivered.
	c.Leader().Restart()
	down.Store(false)
	e2e.AddItems(p.Source, "5")
	hook.Await(t, "2", "3", "4", "5")
	if taken.Load() != 4 {
		t.Errorf("the receiver has taken %d alerts", taken.Load())
	}
}

func TestTheNextLeaderFinishesASwitchover(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t)
	old := c.Leader()
	p := c.Others(old)[0].Attach("main", sandbox.Start(t, sandbox.MariaDB), sandbox.Start(t, sandbox.MariaDB))
	bank := tellers.Open(t, p.Source, p.Standby)
	bank.Start()
	bank.Await(50)
	bank.Stop()
	p.Wait()
	holder := e2e.OpenSession(t, p.Standby, "BEGIN", "SELECT * FROM afterimage.checkpoint FOR UPDATE")
	rig.Start(t, rig.Command{
		Args: []string{"switchover", p.Name, "--yes", "--standby", p.Source.DSN()}, Env: p.Mirror.Env(),
	})
	e2e.AwaitFailoverStep(t, p, `"open"`)
	old.Kill()
	holder.Close()
	p.Source, p.Standby = p.Standby, p.Source
	bank.Start()
	bank.Await(50)
	bank.WantAtMostOneWritable()
	bank.Stop()
	p.StartAgent()
	p.Converge()
	e2e.WantBooksRight(t, p, bank)
}

func TestAClusterThatIsFoundedAnewTakesNothingFromTheOldOne(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t).Grow(2)
	first, old := c.Nodes[0], c.Nodes[1]
	first.Kill()
	e2e.Check(t, os.RemoveAll(filepath.Join(first.DataDir, "cluster")))
	first.Restart()
	first.AddSource("new")
	rig.Eventually(t, func() error {
		if status, err := old.View(); err != nil || !strings.Contains(status.Members[0].Problem, "another cluster") {
			return fmt.Errorf("the old cluster is %+v (%w)", status, err)
		}
		return nil
	})
}
