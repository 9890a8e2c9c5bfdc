package zeroloss

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// startProxy runs the example's set-up, and returns the address for applications.
func startProxy(t *testing.T, o *office, c *rig.Cluster) (string, *rig.Process) {
	example, err := os.ReadFile("../../../configs/haproxy.cfg")
	e2e.Check(t, err)
	address, asking := rig.FreeAddr(t), rig.FreeAddr(t)
	_, askingPort, _ := net.SplitHostPort(asking)
	changes := []string{
		"bind :3306", "bind " + address, "db1:3306", o.Source.Addr(), "db2:3306", o.Standby.Addr(), "7091", askingPort,
		" ssl verify required ca-file /etc/afterimage/http-ca.pem", "",
	}
	for i, node := range c.Nodes {
		changes = append(changes, fmt.Sprintf("mirror%d:7080", i+1), strings.TrimPrefix(node.URL, "http://"))
	}
	o.Source.Exec("CREATE USER haproxy@'%'")
	o.Wait()
	program, err := exec.LookPath("haproxy")
	return address, rig.Start(t, rig.Command{
		Program: map[bool]string{true: program, false: "/usr/sbin/haproxy"}[err == nil],
		Args:    []string{"-db", "-f", e2e.TempFile(t, "%s", strings.NewReplacer(changes...).Replace(string(example)))},
		Env:     e2e.AddUser(t, o.Mirror, "haproxy", "monitor").Env(),
	})
}

type pastFailover struct {
	Step      string
	Automatic bool
	Receipt   e2e.Receipt
}

func failovers(t *testing.T, o *office) []pastFailover {
	return e2e.GetJSON[[]pastFailover](t, o.Mirror.Client, "/sources/shop/failovers")
}

func TestAStandbyTakesOverByItselfOnceAndTheProxyFollows(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		c := rig.StartCluster(t)
		o := openOffice(t, c.Nodes[0].Mirror, flavor, "5s")
		e2e.WantRefusal(t, o.Mirror.Run("source", "set", o.Name, "--auto-failover"), e2e.ExitFailed, "--sync strict",
			"never been verified")
		address, _ := startProxy(t, o, c)
		e2e.WantVerified(t, o.Pipeline)
		o.Mirror.Must("source", "set", o.Name, "--sync", "strict", "--auto-failover")
		o.Wait()
		e2e.WantDrill(t, o.Pipeline, "an armed source")
		o.clerks.Start("clerk", address, 4, 4*pause)
		o.clerks.Await(address, time.Now())

		// The link dies before the host does.
		o.link.Swallow(0)
		o.Agent.Pause()
		e2e.AwaitWaiting(t, o.Source, 4)
		o.Source.Kill()
		died := time.Now()
		first := o.clerks.Await(address, died)
		t.Logf("the first write came %s after the source's death", first.Confirmed.Sub(died))
		o.Source, o.Standby = o.Standby, o.Source
		o.Wait()
		o.clerks.WantNoneLost(o.Source, time.Time{})
		all := failovers(t, o)
		if len(all) != 1 || !all[0].Automatic || all[0].Receipt.MayBeLost != "" || o.Status().Sync.AutoFailover {
			t.Errorf("the failovers are %+v, and the status has %+v", all, o.Status().Sync)
		}

		// An old primary that looks writable gets no traffic, and a lost mirror takes none away.
		o.Standby.Restart()
		o.Mirror.Must("source", "set", o.Name, "--sync", "off")
		o.Wait()
		o.clerks.Await(address, time.Now().Add(time.Second))
		o.Standby.Kill()
		o.clerks.Stop()
		for _, node := range c.Nodes {
			node.Kill()
		}
		o.clerks.Start("clerk", address, 1, pause)
		o.clerks.Await(address, time.Now().Add(2*time.Second))
		o.clerks.WantNoneLost(o.Source, time.Time{})
	})
}

func TestASingleMirrorIsNotArmed(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	m.AddSource("shop", "--sync", "strict")
	e2e.WantRefusal(t, m.Run("source", "set", "shop", "--auto-failover"), e2e.ExitFailed, "cluster", "no standby")
	e2e.WantRefusal(t, m.Run("source", "set", "shop", "--sync", "always"), e2e.ExitUsage, "off, strict")
}

func TestTheConsoleSetsAndShowsProtection(t *testing.T) {
	t.Parallel()
	m := rig.StartMirror(t)
	m.AddSource("shop")
	const page = "/recovery/shop/protection"
	c := e2e.ConsoleOf(t, m.Client)
	e2e.WantMention(t, "the page", c.Send("GET", page, "").Body, "ALL WRITES STOP", "can lose the last ones")
	e2e.WantMention(t, "the refusal", c.Post(page, url.Values{"sync": {"5s"}, "armed": {"on"}}).Body,
		"Automatic failover is refused", `value="5s"`)
	c.Agree(page, url.Values{"sync": {" Strict "}, "grace": {"20s"}}, "ALL WRITES STOP")
	e2e.WantMention(t, "the page", c.Send("GET", page, "").Body, `value="strict"`, `value="20s"`)
	e2e.WantMention(t, "the overview", c.Send("GET", "/", "").Body, "strict, NOT in force")
}

func TestNothingButALostSourceMakesASecondPrimary(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		const grace = 2 * time.Second
		c := rig.StartCluster(t)
		o := openOffice(t, c.Nodes[0].Mirror, flavor, "strict")
		e2e.WantVerified(t, o.Pipeline)
		arm := func(grace time.Duration) {
			o.Mirror.Must("source", "set", o.Name, "--auto-failover", "--failover-grace", grace.String())
		}
		o.clerks.Start("clerk", o.Source.Addr(), 2, 4*pause)
		// A fault lasts until a commit has waited for longer than the grace, and the lease.
		outlast := func() { e2e.AwaitSession(t, o.Source, "state LIKE '%semi-sync ACK%' AND time >= 7") }
		wantSamePrimary := func(fault string) {
			t.Helper()
			o.clerks.Await(o.Source.Addr(), time.Now())
			o.Wait()
			if all := failovers(t, o); len(all) > 0 || !o.Status().Sync.AutoFailover {
				t.Fatalf("after %s, the failovers are %+v", fault, all)
			}
		}

		arm(grace)
		o.Agent.Kill()
		outlast()
		o.Agent.Restart()
		wantSamePrimary("a dead agent")

		for _, node := range c.Nodes {
			node.Pause()
		}
		outlast()
		if !flavor.IsMariaDB() {
			e2e.WantList(t, "offline_mode", o.Source.Rows("SELECT @@offline_mode")[0], "1")
		}
		for _, node := range c.Nodes {
			node.Resume()
		}
		wantSamePrimary("a stalled mirror")

		arm(rig.Patience)
		o.Source.Kill()
		o.Source.Restart()
		wantSamePrimary("a restart")

		o.Mirror.Must("source", "set", o.Name, "--failover-grace", grace.String())
		o.clerks.Start("clerk", o.Standby.Addr(), 1, 4*pause)
		o.Source.Pause()
		o.clerks.Await(o.Standby.Addr(), time.Now())
		o.Source.Resume()
		o.Agent.AwaitLog("fenced the source", 1)
		o.clerks.WantNoneLost(o.Standby, time.Time{})
	})
}

func TestAMirrorThatIsBackDoesNotVouchForTheTimeItWasAway(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		c := rig.StartCluster(t)
		o := openOffice(t, c.Nodes[0].Mirror, flavor, "strict")
		e2e.RestartStrictly(o.Source)
		o.Wait()
		e2e.WantVerified(t, o.Pipeline)
		o.Mirror.Must("source", "set", o.Name, "--auto-failover", "--failover-grace", "1s")
		for _, node := range c.Nodes {
			node.Kill()
		}
		o.Agent.Kill()
		o.Source.Exec("SET GLOBAL "+e2e.SemiSync(flavor)+"enabled = OFF", "INSERT INTO office.entries VALUES (1)")
		o.Source.Kill()
		for _, node := range c.Nodes {
			node.Process.Restart()
		}
		c.Leader().AwaitLog("no standby takes over by itself", 1)
		e2e.WantMention(t, "the receipt", o.Mirror.Must("promote", o.Name, "--yes"), "may be lost.*turned that off")
	})
}

func TestTheProxyLeavesAReadOnlyServerAtOnce(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		c := rig.StartCluster(t)
		o := openOffice(t, c.Nodes[0].Mirror, flavor, "strict")
		_, haproxy := startProxy(t, o, c)
		haproxy.AwaitLog("is DOWN, reason: Layer7 invalid response", 1)
	})
}
