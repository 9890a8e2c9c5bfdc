package trail_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

func TestAScrubLeavesNothingThatAViewHasHeldOnTo(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	files := vfs.NewMem()
	stored, err := trail.Open(trail.Config{Files: files, Folder: "/trail", Log: slog.New(slog.DiscardHandler)})
	check(err)
	write := func(value string) {
		check(stored.Replace(trail.TransactionKey(trail.Place{})))
		check(stored.Add(change.Record{Op: change.Insert, After: change.Row{{Name: "name", Value: value}}}))
		check(stored.End(nil))
		check(stored.Commit())
	}
	write("Xv93")
	view := stored.View()
	write("gone")
	check(stored.Reclaim(t.Context())) // Both are now in one file of the last level.
	ended, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := stored.Scrub(ended); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with a view open, a scrub gives %v", err)
	}
	view.Close()
	check(stored.Scrub(t.Context()))
	check(stored.Close())
	names, err := files.List("/trail")
	check(err)
	kept := false
	for _, name := range names {
		content, _ := disk.ReadFile(files, "/trail/"+name)
		kept = kept || bytes.Contains(content, []byte("gone"))
		if bytes.Contains(content, []byte("Xv93")) {
			t.Errorf("%s has the value", name)
		}
	}
	if !kept {
		t.Error("no file shows the value that stays")
	}
}
