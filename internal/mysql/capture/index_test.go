package capture

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func linesOf(base string, numbers ...uint32) (lines []string) {
	for _, number := range numbers {
		name := named(number)
		name.Base = base
		lines = append(lines, "./"+name.FileName()+"\n")
	}
	return lines
}

func TestAnIndexThatRemembersAgreesWithOneThatReadsAll(t *testing.T) {
	site := Site{Index: filepath.Join(t.TempDir(), "binlog.index")}
	random := rand.New(rand.NewPCG(1, 2))
	var remembering index
	var earlier, copied []File
	lines, base, next := []string{}, "binlog", uint32(999_990)
	for step := range 3000 {
		for range 1 + random.IntN(4) { // It does not see every change.
			switch random.IntN(16) {
			case 0, 1: // a purge
				lines = lines[random.IntN(len(lines)+1)/2:]
			case 2: // a reset
				lines, next = nil, 1
			case 3: // a crash that skips a number
				next++
			case 4: // an admin's edit
				if len(lines) > 2 {
					lines = slices.Delete(lines, len(lines)/2, len(lines)/2+1)
				}
			case 5:
				base = []string{"binlog", "binlog", "mysqld"}[random.IntN(3)]
			default:
				lines, next = append(lines, linesOf(base, next)...), next+1
			}
		}
		content := strings.Join(lines, "") + []string{"", "./binlog.00"}[random.IntN(2)]
		must(t, os.WriteFile(site.Index, []byte(content), 0o600))
		got, err := remembering.read(site)
		must(t, err)
		want, err := new(index).read(site)
		must(t, err)
		if !slices.Equal(got, want) || len(got) != len(lines) || !slices.Equal(earlier, copied) {
			t.Fatalf("at step %d it lists %v for\n%s", step, got, content)
		}
		earlier, copied = got, slices.Clone(got)
	}
}

func TestAnIndexIsNotParsedAgainAfterARotationOrAPurge(t *testing.T) {
	site := Site{Index: filepath.Join(t.TempDir(), "binlog.index")}
	var lines []string
	for number := range uint32(2000) {
		lines = append(lines, linesOf("binlog", number+1)...)
	}
	var x index
	rotations := 0
	allocations := testing.AllocsPerRun(20, func() {
		rotations++
		must(t, os.WriteFile(site.Index, []byte(strings.Join(lines[rotations/2:1900+rotations], "")), 0o600))
		_, err := x.read(site)
		must(t, err)
	})
	if allocations > 100 {
		t.Errorf("a reading takes %v allocations", allocations)
	}
}
