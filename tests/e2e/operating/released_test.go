package operating

import (
	"archive/zip"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

var keepFolder = flag.String("keep-folder", "", "write a data folder of this release to testdata/released/`NAME`.zip")

// releasedQuestions have the answers that are kept beside each folder.
var releasedQuestions = map[string][]string{
	"items":   {"audit", "search", "--format", "csv", "--table", "shop.*"},
	"history": {"audit", "history", "--format", "csv", "--table", "shop.items", "--key", "id=1"},
	"profile": {"profile", "show", "forever"},
	"undo":    {"audit", "undo", "--table", "shop.items", "--op", "update"},
}

// Never change or remove a folder in testdata/released: every later release must open them all.
func TestFoldersOfEarlierReleasesOpenWhole(t *testing.T) {
	if *keepFolder != "" {
		writeReleasedFolder(t, filepath.Join("testdata/released", *keepFolder+".zip"))
	}
	t.Parallel()
	paths, err := filepath.Glob("testdata/released/*.zip")
	e2e.Check(t, err)
	if len(paths) == 0 {
		t.Fatal("there is no folder to open")
	}
	for _, path := range paths {
		packed, err := zip.OpenReader(path)
		e2e.Check(t, err)
		folder := t.TempDir()
		e2e.Check(t, errors.Join(os.CopyFS(folder, packed), packed.Close()))
		data, seal := filepath.Join(folder, "data"), filepath.Join(folder, "seal")
		if result := e2e.VerifyFolder(t, data, "--seal", seal); result.Status != 0 {
			t.Errorf("%s: %s", path, result)
		}
		web := rig.FreeAddr(t)
		rig.Start(t, rig.Command{Args: []string{"mirror", "--data", data, "--listen", rig.FreeAddr(t), "--http", web}}).
			AwaitHealthy("http://" + web)
		auditor := rig.NewClient(t, "http://"+web, string(e2e.ReadFile(t, folder, "auditor")))
		for name, args := range releasedQuestions {
			got, want := withoutComments(auditor.Must(args...)), withoutComments(string(e2e.ReadFile(t, folder, name)))
			if name != "undo" && !saysAll(got, want) { // A script is judged by what it does.
				t.Errorf("%s gives\n%s\nin place of\n%s", path, got, want)
			}
		}
		auditor.Must("audit", "verify", "--seal", seal)
		server := sandbox.Borrow(t, sandbox.MariaDB)
		rig.NewClient(t, "http://"+web, rig.AdminToken(t, data)).Must("restore", "main", "--to", server.DSN())
		e2e.WantList(t, "the restored items", slices.Concat(server.Rows("SELECT * FROM shop.items ORDER BY id")...),
			"1", "renamed", "NULL", "3", "item 3", "NULL")
		wantTheEffectOf(t, server, string(e2e.ReadFile(t, folder, "undo")), auditor.Must(releasedQuestions["undo"]...))
	}
}

// wantTheEffectOf runs an earlier release's undo and today's, on a server that has been restored from the folder.
func wantTheEffectOf(t *testing.T, server *sandbox.Server, released, current string) {
	t.Helper()
	const session = "SELECT @@sql_mode, @@time_zone, @@autocommit, @@foreign_key_checks, @@character_set_client;\n"
	effect := func(script string) (seen []string) {
		// It must commit over the first name, and change nothing over the second.
		for _, name := range []string{"renamed", "Renamed"} {
			server.Exec("DELETE FROM shop.items", "INSERT INTO shop.items VALUES (1, '"+name+
				"', NULL), (3, 'item 3', NULL)")
			output, _ := e2e.Pipe(t, server, script+session, "--force", "--skip-column-names")
			lines := strings.Split(strings.TrimSpace(output), "\n")
			settings := slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, "\t") })
			seen = append(seen, fmt.Sprint(server.Rows("SELECT * FROM shop.items ORDER BY id"), settings,
				strings.Count(output, "ERROR "), strings.Contains(output, "undo rolled back: step 1 ")))
		}
		return seen
	}
	want := effect(released)
	e2e.WantMention(t, "the effect of the earlier undo", strings.Join(want, "\n"), `item 1.* 0 false`,
		`Renamed.* 1 true`)
	e2e.WantList(t, "the effect of the undo", effect(current), want...)
}

// saysAll reports whether an answer is that of an earlier release, but for the columns that a CSV has gained since.
func saysAll(got, want string) bool {
	return got == want ||
		strings.NewReplacer(",epoch,copy_of,reviews,erased\r\n", "\r\n", ",1,,,\r\n", "\r\n").Replace(got) == want
}

func withoutComments(answer string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(answer, "\n"), func(line string) bool {
		return strings.HasPrefix(line, "--")
	}), "\n")
}

func writeReleasedFolder(t *testing.T, path string) {
	p := rig.StartMirror(t).Register("main", sandbox.Start(t, sandbox.MariaDB), nil)
	p.Mirror.Must("profile", "apply",
		e2e.TempFile(t, "name: forever\nrules:\n  - tables: shop.*\n    since: 2000-01-01\n"))
	auditor := e2e.AddUser(t, p.Mirror, "eve", "auditor")
	e2e.CreateShop(p.Source)
	e2e.AddItems(p.Source, "1")
	p.StartAgent()
	p.Wait()
	e2e.AddItems(p.Source, "2", "3")
	closed := e2e.LogFile(p.Source.Position())
	p.Source.Exec("ALTER TABLE shop.items ADD note JSON", "FLUSH BINARY LOGS", "DO SLEEP(0.5)",
		"UPDATE shop.items SET name = 'renamed' WHERE id = 1",
		"DO SLEEP(0.5)", "DELETE FROM shop.items WHERE id = 2") // The pauses let polling name the account.
	p.Wait()
	e2e.AwaitCompressed(t, p.Mirror, closed)

	folder := t.TempDir()
	keep := func(name, content string) {
		e2e.Check(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	for name, args := range releasedQuestions {
		keep(name, auditor.Must(args...))
	}
	keep("auditor", auditor.Token)
	keep("seal", auditor.Must("audit", "seal"))
	p.Agent.Stop()
	p.Mirror.Stop()
	e2e.Check(t, errors.Join(os.CopyFS(filepath.Join(folder, "data"), os.DirFS(p.Mirror.DataDir)),
		os.MkdirAll(filepath.Dir(path), 0o755)))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	e2e.Check(t, err)
	packed := zip.NewWriter(file)
	e2e.Check(t, errors.Join(packed.AddFS(os.DirFS(folder)), packed.Close(), file.Close()))
}
