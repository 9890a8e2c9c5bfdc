package failover

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// comparison holds a source and its standby against each other.
type comparison struct {
	source  *source.Source
	agent   agent
	servers Servers
	checks  Checks
	hook    string
}

// check returns a drill's checks of the two servers, which include all that a switchover makes of them.
func (c comparison) check(ctx context.Context, of standby) []checkup.Check {
	dsn := of.Settings().DSN
	login, noStandby := c.source.Engine.ParseLogin(dsn)
	answer, err := askLive(ctx, c.agent, wire.ServerRequest{Portray: true, Successor: login.User})
	if err != nil {
		return []checkup.Check{
			{Name: "fence", Finding: "the source cannot be asked, so it could not be fenced either: " + err.Error(),
				Remedy: "have it up, and its agent running with a --dsn that can log in"},
		}
	}
	source := *answer.Condition.Settings
	if noStandby != nil {
		return []checkup.Check{c.checks.CheckFence(source)}
	}
	// What the source has just been given may still be on its way.
	patient, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if end, err := c.agent.catchUp(patient); err == nil && of.Settings().Delay == 0 && !of.Paused.Get() {
		_ = of.awaitDrained(patient, end) // Another check says why not.
	}
	standby, err := c.servers.Inspect(ctx, dsn, source.User())
	if err != nil {
		return []checkup.Check{c.checks.CheckFence(source),
			{
				Name: "promotion", Finding: fmt.Sprintf("the standby %s cannot be asked: %v", login, err),
				Remedy: "start it, or mend its DSN",
			}}
	}
	checks := c.checks.Compare(source, standby, c.routeToSource(ctx))
	return slices.Concat(checks, c.checkXA(ctx, answer.Condition.Prepared), c.checkSteps(of))
}

// checkXA fails for those of some XA transactions that stay prepared.
func (c comparison) checkXA(ctx context.Context, prepared []string) []checkup.Check {
	if len(prepared) == 0 {
		return nil
	}
	if again, err := c.agent.ask(ctx, wire.ServerRequest{}); err == nil {
		prepared = slices.DeleteFunc(prepared, func(id string) bool {
			return !slices.Contains(again.Condition.Prepared, id)
		})
	}
	if len(prepared) == 0 {
		return nil
	}
	return []checkup.Check{{Name: "xa", Remedy: "commit them or roll them back",
		Finding: "the XA transactions " + strings.Join(prepared, ", ") +
			" are prepared, so a switchover would be rolled back"}}
}

// checkSteps returns what on the mirror itself is in a switchover's way.
func (c comparison) checkSteps(of standby) (failed []checkup.Check) {
	if of.Repairing.Load() {
		failed = append(failed, checkup.Check{
			Name: "repair", Finding: "the standby is being repaired", Remedy: "wait for that to end",
		})
	}
	if _, err := exec.LookPath(c.hook); c.hook != "" && err != nil {
		failed = append(failed, checkup.Check{Name: "hook", Finding: "the hook could not be run: " + err.Error(),
			Remedy: "put the program there, and make it executable"})
	}
	return failed
}

// routeToSource returns the address from which the mirror would call the source, or "". It sends nothing there.
func (c comparison) routeToSource(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "udp", c.source.Archive.State().Address)
	if err != nil {
		return ""
	}
	defer conn.Close()
	host, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	return host
}
