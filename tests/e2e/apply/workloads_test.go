package apply

import (
	"slices"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/fold"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// These log every change as SQL, and so have no rows to fold.
var statementWorkloads = []string{"temporary_tables", "triggers_statement"}

func TestWorkloads(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartPipeline(t, flavor)
		checkWorkloads(t, p, playWorkloads(t, p.Source))
		e2e.WantVerified(t, p)
	})
}

func TestWorkloadsWithProtocolCapture(t *testing.T) {
	e2e.LongFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
		p.StartAgent("--from", p.Source.Position(), "--capture", "protocol", "--channels", "2")
		p.AwaitState(rig.Streaming)
		checkWorkloads(t, p, playWorkloads(t, p.Source))
		e2e.WantExportEqual(t, p)
	})
}

func TestWorkloadsWithTunedSettings(t *testing.T) {
	e2e.LongOnly(t)
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		options := []string{
			"--binlog-checksum=NONE", "--loose-binlog-row-metadata=FULL", "--loose-binlog-rows-query-log-events=ON",
		}
		variants := map[string][]string{"plain": options}
		if !flavor.IsMariaDB() && flavor.Family() != sandbox.MySQL96 { // These have GTIDs as they come.
			variants["gtids"] = e2e.WithGTIDs(flavor, options...)
		}
		for name, options := range variants {
			t.Run(name, func(t *testing.T) {
				p := rig.StartPipeline(t, flavor, options...)
				checkWorkloads(t, p, playWorkloads(t, p.Source))
			})
		}
	})
}

func TestWorkloadsAsABacklog(t *testing.T) {
	e2e.LongOnly(t)
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
		start := p.Source.Position()
		histories := playWorkloads(t, p.Source)
		p.StartAgent("--from", start)
		checkWorkloads(t, p, histories)
	})
}

// playWorkloads runs them, and returns their histories by name.
func playWorkloads(t *testing.T, source *sandbox.Server) map[string]fold.History {
	histories := map[string]fold.History{}
	for _, w := range e2e.WorkloadsFor(t, source) {
		t.Logf("%s begins at %s", w.Name, source.Position())
		session := fold.Open(t, source, w.Database())
		for _, statement := range w.Statements {
			if err := session.Exec(statement); err != nil {
				t.Fatalf("%s: %s: %v", w.Name, statement, err)
			}
			session.Snapshot()
		}
		histories[w.Name] = session.Close()
	}
	return histories
}

func checkWorkloads(t *testing.T, p *rig.Pipeline, histories map[string]fold.History) {
	trail := wholeTrail(t, p)
	for name, history := range histories {
		report := history.Check(trail)
		if len(report.Faults) > 0 || report.Folded == 0 && !slices.Contains(statementWorkloads, name) {
			t.Errorf("folding %s: %s", name, report)
		}
	}
	e2e.WantNoCredentials(t, p)
	p.Converge()
}

// wholeTrail returns all records, and checks that each was understood. It does so
// even if the standby has stopped, which is for Converge to report.
func wholeTrail(t *testing.T, p *rig.Pipeline) []fold.Record {
	t.Helper()
	if p.Mirror.Run("wait", p.Name, "--timeout", (2*rig.Patience-rig.Patience/4).String()).Status != 0 {
		p.AwaitAudited()
	}
	trail := e2e.SearchTrail(t, p)
	unread := slices.DeleteFunc(slices.Clone(trail), func(r fold.Record) bool {
		return !r.Unresolved && r.Op != "unknown"
	})
	if len(unread) > 0 {
		t.Errorf("%d records are unresolved or unknown, the first at %s: %.300s %s", len(unread), unread[0].Position,
			unread[0], unread[0].Note)
	}
	return trail
}
