package scratch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/pack"
)

func open(t *testing.T) *Store {
	t.Helper()
	s, err := Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func TestSpacesAreSortedAndApart(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	s := open(t)
	a, b := s.NewSpace(), s.NewSpace()
	for _, key := range []string{"b", "\xff", "ab", "a", "gone"} {
		a.Set([]byte(key), pack.String(nil, "a"))
		b.Set([]byte(key), pack.String(nil, "b"))
	}
	a.Delete([]byte("gone"))
	if a.Get([]byte("gone")) != nil || b.Get([]byte("gone")).Text() != "b" {
		t.Error("a deletion has not kept to its space")
	}
	b.Clear()
	var keys []string
	for key := range a.Each([]byte("a")) {
		keys = append(keys, string(key))
	}
	for _, space := range []Space{a, b} {
		for key := range space.Backward() {
			keys = append(keys, string(key))
		}
	}
	if !slices.Equal(keys, []string{"a", "ab", "\xff", "b", "ab", "a"}) || s.Err() != nil {
		t.Errorf("the keys are %q (%v)", keys, s.Err())
	}
}

func TestOnlyAbandonedStoresAreSwept(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	live, dead := open(t).folder, filepath.Join(folder, "afterimage-rows-1")
	if err := os.CopyFS(dead, os.DirFS(live)); err != nil {
		t.Fatal(err)
	}
	for _, store := range []string{live, dead} {
		if err := os.Chtimes(filepath.Join(store, "LOCK"), time.Time{}, time.Now().Add(-time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	Sweep()
	if left, _ := filepath.Glob(filepath.Join(folder, "*")); !slices.Equal(left, []string{live}) {
		t.Errorf("%v are left, want %s", left, live)
	}
}

func TestAMissingFolderNamesItsRemedy(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	if _, err := Open(); err == nil || !strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("the error is %v", err)
	}
}
