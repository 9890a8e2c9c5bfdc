// Package standbys tests a source with several standbys.
package standbys

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/compare"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestMain(m *testing.M) { rig.Main(m) }

// status is one standby in `standby list --json`.
type status struct {
	Name, Server, Error, Applied string
	State                        rig.State
	Warnings                     []string
	LagSeconds                   float64 `json:"lag_seconds"`
	AppliedEpoch                 int     `json:"applied_epoch"`
	Verified                     *struct {
		Differences int
		Outdated    string
	}
	Drilled *struct{ Ready bool }
}

func list(t *testing.T, p *rig.Pipeline) []status {
	t.Helper()
	return e2e.GetJSON[[]status](t, p.Mirror.Client, "/sources/main/standbys")
}

func statusOf(t *testing.T, p *rig.Pipeline, name string) status {
	t.Helper()
	for _, s := range list(t, p) {
		if s.Name == name {
			return s
		}
	}
	t.Fatalf("there is no standby %s", name)
	return status{}
}

func awaitState(t *testing.T, p *rig.Pipeline, name string, state rig.State) (s status) {
	t.Helper()
	rig.Eventually(t, func() error {
		if s = statusOf(t, p, name); s.State != state {
			return fmt.Errorf("want %s, have %+v", state, s)
		}
		return nil
	})
	return s
}

func add(p *rig.Pipeline, name string, server *sandbox.Server, flags ...string) *sandbox.Server {
	p.Mirror.Must(append([]string{"standby", "add", "main", name, "--dsn", server.DSN()}, flags...)...)
	return server
}

// own starts a server that is not borrowed, as a failover or a kill leaves its traces.
func own(t *testing.T, flavor sandbox.Flavor) *sandbox.Server {
	return sandbox.Start(t, flavor, e2e.WithGTIDs(flavor)...)
}

func wantEqual(t *testing.T, source *sandbox.Server, standbys ...*sandbox.Server) {
	t.Helper()
	for _, standby := range standbys {
		compare.Equal(t, source.DB(), standby.DB())
	}
}

// loads counts how often standbys have been loaded from a snapshot.
func loads(p *rig.Pipeline) int {
	return strings.Count(p.Mirror.Must("audit", "search", "--op", "admin", "--format", "jsonl"), "was loaded from")
}
