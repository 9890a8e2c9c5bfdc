package tests

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/fold"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/workloads"
)

// These log every change as SQL, and so have no rows to fold.
var statementWorkloads = []string{"temporary_tables", "triggers_statement"}

func TestWorkloads(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartPipeline(t, flavor)
		checkWorkloads(t, p, playWorkloads(t, p.Source))
		wantVerified(t, p)
	})
}

func TestWorkloadsWithProtocolCapture(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
		p.StartAgent("--from", p.Source.Position(), "--capture", "protocol", "--channels", "2")
		p.AwaitState(rig.Streaming)
		checkWorkloads(t, p, playWorkloads(t, p.Source))
		wantExportEqual(t, p)
	})
}

func TestWorkloadsWithTunedSettings(t *testing.T) {
	longOnly(t)
	eachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		options := []string{"--binlog-checksum=NONE", "--loose-binlog-row-metadata=FULL", "--loose-binlog-rows-query-log-events=ON"}
		variants := map[string][]string{"plain": options}
		if flavor != sandbox.MariaDB && flavor != sandbox.MySQL96 { // These have GTIDs as they come.
			variants["gtids"] = withGTIDs(flavor, options...)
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
	longOnly(t)
	eachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartMirror(t).Register("main", sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor))
		start := p.Source.Position()
		histories := playWorkloads(t, p.Source)
		p.StartAgent("--from", start)
		checkWorkloads(t, p, histories)
	})
}

// workloadsFor lists those that a server can run.
func workloadsFor(t *testing.T, source *sandbox.Server) []workloads.Workload {
	all, err := workloads.For(source.Flavor)
	check(t, err)
	gtids := source.Flavor != sandbox.MariaDB && source.Value("SELECT @@gtid_mode") == "ON"
	return slices.DeleteFunc(all, func(w workloads.Workload) bool { return gtids && slices.Contains(w.NotWithGTIDs, source.Flavor) })
}

// playWorkloads runs them, and returns their histories by name.
func playWorkloads(t *testing.T, source *sandbox.Server) map[string]fold.History {
	histories := map[string]fold.History{}
	for _, w := range workloadsFor(t, source) {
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
	wantNoCredentials(t, p)
	p.Converge()
}

// wholeTrail returns all records, and checks that each was understood. It does so
// even if the standby has stopped, which is for Converge to report.
func wholeTrail(t *testing.T, p *rig.Pipeline) []fold.Record {
	t.Helper()
	if p.Mirror.Run("wait", p.Name, "--timeout", (2*rig.Patience-rig.Patience/4).String()).Status != 0 {
		p.AwaitAudited()
	}
	trail := searchTrail(t, p)
	unread := slices.DeleteFunc(slices.Clone(trail), func(r fold.Record) bool { return !r.Unresolved && r.Op != "unknown" })
	if len(unread) > 0 {
		t.Errorf("%d records are unresolved or unknown, the first at %s: %.300s %s", len(unread), unread[0].Position, unread[0], unread[0].Note)
	}
	return trail
}

func searchTrail(t *testing.T, p *rig.Pipeline, filters ...string) []fold.Record {
	t.Helper()
	trail, err := fold.ParseTrail(p.Mirror.Must(append([]string{"audit", "search", "--source", p.Name, "--format", "jsonl"}, filters...)...))
	if err != nil {
		t.Fatal(err)
	}
	return trail
}

// credential matches the tests' passwords, and hashes of both kinds, as text or in hex.
var credential = regexp.MustCompile(`S3cr3t|\*[0-9A-F]{40}|\$A\$0|533363723374|244124303[0-9]3[0-9]24`)

// wantNoCredentials looks at everything that the product has to say about a source.
func wantNoCredentials(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	logs, err := filepath.Glob(filepath.Join(p.Source.DataDir(), "binlog.[0-9]*"))
	if err != nil {
		t.Fatal(err)
	}
	outputs := map[string]string{
		"the mirror's log": p.Mirror.Log(),
		"the agent's log":  p.Agent.Log(),
		"status":           p.Mirror.Must("status", "--json"),
	}
	listings := map[string]string{"inspect": p.Mirror.Must(append([]string{"inspect", "--format", "jsonl"}, logs...)...)}
	for _, format := range []string{"table", "jsonl"} {
		listings[format] = p.Mirror.Must("audit", "search", "--format", format, "--limit", "1000000")
	}
	for name, listing := range listings {
		if outputs[name] = listing; !strings.Contains(listing, "CREATE USER") {
			t.Errorf("%s lacks the statements that held the passwords", name)
		}
	}
	for name, output := range outputs {
		if at := credential.FindStringIndex(output); at != nil {
			t.Errorf("%s shows a password or a hash: %q", name, output[max(0, at[0]-200):at[1]])
		}
	}
}
