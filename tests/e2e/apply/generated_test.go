package apply

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/compare"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/fold"
	"github.com/afterimage-db/afterimage/tests/generate"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// With -artifacts, go test keeps the script that this ran.
func TestGeneratedWorkload(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		operations := 400
		if sandbox.Long() {
			operations = 10_000
		}
		p := rig.StartPipeline(t, flavor)
		start := p.Source.Position()
		t.Cleanup(func() {
			if t.Failed() {
				t.Log(nativeVerdict(t, p.Source, start))
			}
		})
		script, err := os.Create(filepath.Join(t.ArtifactDir(), "generated.sql"))
		if err != nil {
			t.Fatal(err)
		}
		defer script.Close()

		// The second standby gets it all as a backlog, in batches that are merged.
		late := sandbox.Borrow(t, flavor)
		p.Mirror.Must("standby", "add", p.Name, "late", "--dsn", late.DSN())
		p.Wait()
		p.Mirror.Must("source", "pause", p.Name, "--target", "late")
		session := transcribed{fold.Open(t, p.Source, generate.Database), p.Source, script}
		session.Pipeline = p
		tally, err := generate.Run(session, flavor, e2e.GeneratorSeed(t), operations)
		if err != nil {
			t.Fatal(err)
		}
		p.Mirror.Must("source", "resume", p.Name, "--target", "late")
		report := session.Close().Check(wholeTrail(t, p))
		t.Logf("%d operations; refused, by error: %v\n%s", tally.Operations, tally.Refused, report)
		if len(report.Faults) > 0 || report.Folded < operations/4 {
			t.Error("folding the trail does not give what SELECT gives, or has too little to fold")
		}
		p.Converge()
		p.Standby = late
		p.Converge()
	})
}

// transcribed writes down what a session runs, with positions to find a fault by.
type transcribed struct {
	*fold.Session
	server *sandbox.Server
	script *os.File
}

func (s transcribed) Exec(statement string) error {
	position := s.server.Position()
	err := s.Session.Exec(statement)
	fmt.Fprintf(s.script, "%s; -- at %s, error: %.200q\n", statement, position, fmt.Sprint(err))
	return err
}

// nativeVerdict tells a fault of the product from one that the server's own replication shares.
func nativeVerdict(t *testing.T, source *sandbox.Server, from string) string {
	replica, err := sandbox.Launch(source.Flavor)
	if err != nil {
		return err.Error()
	}
	defer replica.Close()
	dialect := strings.NewReplacer()
	if source.Flavor.IsMariaDB() || source.Flavor == sandbox.MySQL57 {
		dialect = strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE", "MASTER", "REPLICA", "SLAVE")
	}
	file, offset, _ := strings.Cut(from, ":")
	err = replica.Exec("SET GLOBAL sync_binlog = 0, GLOBAL innodb_flush_log_at_trx_commit = 0",
		dialect.Replace(fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %d, "+
			"SOURCE_USER = 'root', "+
			"SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %s /*!90000 , SOURCE_AUTO_POSITION = 0 */", source.Port(), file,
			offset)),
		dialect.Replace("START REPLICA"))
	if err != nil {
		return err.Error()
	}
	file, offset, _ = strings.Cut(source.Position(), ":")
	reached, _ := replica.Value(dialect.Replace(fmt.Sprintf("SELECT SOURCE_POS_WAIT('%s', %s, 300) >= 0", file,
		offset)))
	if reached != "1" {
		return "a native replica stops:\n" + replica.LogTail()
	}
	// The test's context has ended by the time that it cleans up.
	report, err := compare.Servers(context.WithoutCancel(t.Context()), source.DB(), replica.DB(), compare.Options{})
	if err != nil {
		return err.Error()
	}
	return "against a native replica: " + report.String()
}
