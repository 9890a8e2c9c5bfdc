package charset

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/sandbox"
)

var update = flag.Bool("update", false, "rewrite collations.txt and corrections.txt from real servers")

const generated = "# Generated from real servers by: go test ./internal/charset -run TestUpdate -update\n"

func TestUpdate(t *testing.T) {
	if !*update {
		t.Skip("needs -update")
	}
	mysql, mariaDB := startConverter(t, sandbox.MySQL96), startConverter(t, sandbox.MariaDB)
	files := map[string]string{
		"collations.txt":  collationsFile(t, mysql, mariaDB),
		"corrections.txt": correctionsFile(t, mysql),
	}
	for name, text := range files {
		if err := os.WriteFile(name, []byte(generated+text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func collationsFile(t *testing.T, mysql, mariaDB *sandbox.Server) string {
	names, families := map[uint16]string{}, map[uint16]string{}
	for _, c := range listCollations(t, mysql) {
		names[c.id], families[c.id] = c.name, "mysql"
	}
	for _, c := range listCollations(t, mariaDB) {
		switch {
		case c.id >= firstUCA1400:
		case names[c.id] == "":
			names[c.id], families[c.id] = c.name, "mariadb"
		case names[c.id] == c.name:
			families[c.id] = "both"
		default:
			t.Fatalf("collation %d is %s on MySQL and %s on MariaDB", c.id, names[c.id], c.name)
		}
	}
	var file strings.Builder
	file.WriteString("# id, name, and the family that has it\n")
	for _, id := range slices.Sorted(maps.Keys(names)) {
		fmt.Fprintln(&file, id, names[id], families[id])
	}
	return file.String()
}

func correctionsFile(t *testing.T, server *sandbox.Server) string {
	var file strings.Builder
	file.WriteString("# character set, first code, last code, and either none or the first of consecutive characters\n")
	for _, charset := range slices.Sorted(maps.Keys(legacySets)) {
		nearest := legacySets[charset].nearestTable()
		want := slices.Repeat(table{invalid}, len(nearest))
		for _, s := range spacesOf(charset) {
			for raw, text := range converted(t, server, charset, s) {
				if runes, slot := []rune(text), slotOf([]byte(raw)); len(runes) == 1 && slot < len(want) {
					want[slot] = runes[0]
				}
			}
		}
		writeRuns(&file, charset, nearest, want)
	}
	return file.String()
}

func writeRuns(file *strings.Builder, charset string, have, want table) {
	for first := 0; first < len(want); first++ {
		if have[first] == want[first] {
			continue
		}
		step, start := rune(1), fmt.Sprintf("%04X", want[first])
		if want[first] == invalid {
			step, start = 0, "none"
		}
		last := first
		for next := first + 1; next < len(want) && want[next] == want[next-1]+step; next++ {
			if have[next] != want[next] {
				last = next
			}
		}
		fmt.Fprintf(file, "%s %X %X %s\n", charset, code(first), code(last), start)
		first = last
	}
}
