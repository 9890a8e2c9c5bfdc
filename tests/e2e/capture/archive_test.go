package capture

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestExportEqualsTheSourcesFiles(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		// Starting in the middle of a file must still archive all of it.
		source := sandbox.Borrow(t, flavor)
		e2e.CreateShop(source)
		e2e.AddItems(source, "1")
		p := rig.StartMirror(t).Attach("main", source, nil)

		// The first file is shipped while in use, and the second only once it is closed.
		source.Exec("CREATE TABLE shop.noise (v BLOB)")
		for range 20 { // Several blocks' worth.
			source.Exec("INSERT INTO shop.noise VALUES (REPEAT(UNHEX(SHA2(RAND(), 512)), 1000))")
		}
		p.Wait()
		p.Agent.Kill()
		source.Exec("FLUSH BINARY LOGS")
		e2e.AddItems(source, "2")
		source.Exec("FLUSH BINARY LOGS", "FLUSH BINARY LOGS")
		e2e.AddItems(source, "3")
		p.Agent.Restart()
		p.Wait()
		p.Mirror.Kill()
		p.Mirror.Restart()

		exported := filepath.Join(t.TempDir(), "export")
		p.Mirror.Must("archive", "export", p.Name, exported)
		for _, name := range []string{"binlog.000001", "binlog.000002", "binlog.000003"} {
			got, want := e2e.ReadFile(t, exported, name), e2e.ReadFile(t, source.DataDir(), name)
			if !bytes.Equal(got, want) {
				t.Errorf("the exported %s (%d bytes) is not the source's (%d bytes)", name, len(got), len(want))
			}
		}
		e2e.WantItemsAudited(t, p, "2", "3")
	})
}
