// Package layout holds the direction of the project's imports, as docs/architecture.md draws it,
// and the manual to its links.
package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/afterimage-db/afterimage/"

// layers go from the top down. A folder may import itself, its own layer and those below.
var layers = [][]string{
	{"cmd"},
	{"agent", "mirror"},
	{"internal/mysql"},
	{"mirror/internal"},
	{"internal/web", "internal/cluster", "internal/link"},
	{"internal/control"},
	{"internal/audit", "applier", "snapshot"},
	{"queue"},
	{"internal/store"},
	{"internal/core", "configs"},
	{"internal/base"},
}

func within(folder, parent string) bool {
	return folder == parent || strings.HasPrefix(folder, parent+"/")
}

// depth returns the layer of the innermost folder that holds a package, or -1.
func depth(pkg string) int {
	found, longest := -1, 0
	for i, layer := range layers {
		for _, folder := range layer {
			if within(pkg, folder) && len(folder) > longest {
				found, longest = i, len(folder)
			}
		}
	}
	return found
}

// imports returns what each package of the product imports. The project's own lack the module's name.
func imports(t *testing.T) map[string][]string {
	t.Helper()
	root, all := os.DirFS("../.."), map[string][]string{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "tests" || strings.HasSuffix(name, "test") || entry.Name() == "testdata"):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		paths := all[path.Dir(name)]
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			paths = append(paths, strings.TrimPrefix(imported, module))
		}
		slices.Sort(paths)
		all[path.Dir(name)] = slices.Compact(paths)
		return nil
	})
	if err != nil || len(all["mirror"]) == 0 {
		t.Fatalf("read the imports: %v, and the mirror has %d", err, len(all["mirror"]))
	}
	return all
}

func TestImportsGoOneWay(t *testing.T) {
	all := imports(t)
	for _, pkg := range slices.Sorted(maps.Keys(all)) {
		if depth(pkg) < 0 {
			t.Errorf("%s is in no layer", pkg)
		}
		for _, imported := range all[pkg] {
			if _, ours := all[imported]; ours && depth(imported) < depth(pkg) {
				t.Errorf("%s imports %s, which is above it", pkg, imported)
			}
		}
	}
}

func TestOnlyOneFolderTalksToMySQL(t *testing.T) {
	for pkg, paths := range imports(t) {
		for _, imported := range paths {
			driver := within(imported, "github.com/go-sql-driver") || within(imported, "github.com/go-mysql-org")
			if driver && depth(pkg) > depth("internal/mysql") {
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
	}
}

func TestOnlyTheWebKnowsStatuses(t *testing.T) {
	for pkg := range imports(t) {
		if !within(pkg, "mirror") && !within(pkg, "internal/control") {
			continue
		}
		entries, err := os.ReadDir("../../" + pkg)
		if err != nil {
			t.Fatal(err)
		}
		for _, entry := range entries {
			if entry.IsDir() || strings.HasSuffix(entry.Name(), "_test.go") {
				continue
			}
			text, err := os.ReadFile(path.Join("../..", pkg, entry.Name()))
			if err != nil || strings.Contains(string(text), "http.Status") {
				t.Errorf("%s/%s names an HTTP status; return an error of some kind (%v)", pkg, entry.Name(), err)
			}
		}
	}
}

func TestTheAgentHasNothingOfTheMirror(t *testing.T) {
	all, via := imports(t), map[string]string{"agent": ""}
	for next := []string{"agent"}; len(next) > 0; next = next[1:] {
		for _, imported := range all[next[0]] {
			if _, seen := via[imported]; !seen {
				via[imported], next = next[0], append(next, imported)
			}
		}
	}
	for _, pkg := range []string{"applier", "queue", "snapshot", "internal/audit/trail", "internal/mysql/sink"} {
		if importer, linked := via[pkg]; linked {
			t.Errorf("the agent links %s, through %s", pkg, importer)
		}
	}
}
