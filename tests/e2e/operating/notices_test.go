package operating

import (
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestASourceWithoutASnapshotSaysWhatItCannotDo(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	m := rig.StartMirror(t)
	p := m.Register("main", sandbox.Borrow(t, sandbox.MariaDB), nil)
	m.Must("user", "add", "dba", "--role", "operator")
	m.Must("user", "grant", "dba", "--for", "1h", "--reason", "before any log")
	m.Must("user", "ungrant", "dba")
	p.StartAgent("--from", p.Source.Position())
	p.Wait()
	pages := e2e.ConsoleOf(t, m.Client)
	shown := func() map[string]string {
		return map[string]string{
			"status": m.Must("status"), "its JSON": m.Must("status", "--json"), "doctor": m.Must("doctor"),
			"doctor's JSON": m.Must("doctor", "--json"), "the overview": pages.Send("GET", "/", "").Body,
			"the recovery page": pages.Send("GET", "/recovery", "").Body,
		}
	}
	for what, text := range shown() {
		e2e.WantMention(t, what, text, "started with .*--from.*no restore.*audit show.*DROP", "snapshot create main")
	}
	if status := p.Status(); status.State != rig.Streaming || len(status.Warnings) > 0 {
		t.Errorf("the source is %s, with the warnings %q", status.State, status.Warnings)
	}
	e2e.WantMention(t, "doctor, beforehand", m.Must("doctor", "--dsn", p.Source.DSN(), "--from", "now"),
		"--from gets no snapshot", "snapshot create")

	m.Must("snapshot", "create", "main")
	e2e.WantHidden(t, []string{"no snapshot"}, shown())
	m.Must("snapshot", "delete", "main", e2e.SnapshotIDs(t, p)[0], "--yes")
	e2e.WantMention(t, "status", m.Must("status"), "no snapshot from which the archive leads to the present")
}
