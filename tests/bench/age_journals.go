package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/audit/attribution"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/fact"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/queue"
	"github.com/afterimage-db/afterimage/tests/rig"
)

const (
	searchesPerDay  = 200
	findingsPerSeal = 20
)

// journals are those of a stopped mirror with one source, opened by the product's own packages.
type journals struct {
	t       rig.T
	folders control.Folders
	seals   *seal.Sealer
	access  *access.Log
	archive *archive.Archive
	queue   *queue.Queue
	facts   *attribution.Store
	// reached is a position before whose file all is sealed.
	reached stream.Position
}

// addJournals adds to a stopped mirror the seals, facts, searches and notes of some days.
func addJournals(t rig.T, data string, days, sealsPerDay int) {
	j := openJournals(t, data)
	drills, err := j.archive.Notes(func(note archive.Note) bool { return note.Drill != nil })
	check(t, err)
	drill := drills[len(drills)-1]
	dropped := archive.Note{
		At: drill.At, Time: time.Now().UTC(),
		Text: "retention dropped the archive's files before " + drill.At.FileName(),
	}
	for range days {
		for _, note := range append(slices.Repeat([]archive.Note{dropped}, hoursPerDay), drill) {
			check(t, j.archive.Apply(archive.Command{Note: &note}))
		}
		for range searchesPerDay {
			j.search()
		}
		for range sealsPerDay {
			j.seal()
		}
	}
	// A start reads the last segment, which at any age is half full on average. A drill reads the seals of the one
	// before it too, which steady writes fill within two hours.
	halfFull := func(end journal.Place) bool { return end.Offset()*20/journal.SegmentBytes == 10 }
	for !halfFull(j.access.End()) {
		j.search()
	}
	for end := journal.Place(0); end.Segment() == 0 || !halfFull(end); end = j.seals.End() {
		j.seal()
	}
	check(t, errors.Join(j.seals.Stop(), j.facts.Close(), j.queue.Close(), j.archive.Close()))
}

func openJournals(t rig.T, data string) *journals {
	files, log := unsyncedFS{vfs.Default}, slog.New(slog.DiscardHandler)
	state, err := control.Read(files, control.Path(data))
	check(t, err)
	j := &journals{t: t, folders: state.SortedSources()[0].Folders(data)}
	j.seals, err = seal.Open(seal.Config{
		Files: files, Folder: data, KeyPath: filepath.Join(data, "seal.key"), Alone: true,
	})
	check(t, err)
	check(t, j.seals.Resume())
	j.access, err = access.OpenLog(files, data)
	check(t, err)
	j.archive, err = archive.Open(files, j.folders.Archive, binlog.LogFormat{})
	check(t, err)
	j.queue, err = queue.Open(files, j.folders.Queue, j.archive, log)
	check(t, err)
	j.facts, err = attribution.Open(attribution.Config{
		Files: files, Facts: j.folders.Facts, Index: j.folders.FactsIndex, Archive: j.archive, Queue: j.queue, Log: log,
	})
	check(t, err)
	j.reached = j.archive.State().Received
	return j
}

func (j *journals) search() {
	check(j.t, j.access.Add(access.Caller{User: access.User{Name: "auditor"}, Via: "token", Address: "127.0.0.1"}, "",
		fmt.Sprintf("searched the trail with --table sbtest.t1 --key id=%d", j.access.End())))
}

// seal stores some findings, and seals them with all else that is new.
func (j *journals) seal() {
	findings := make([]fact.Finding, findingsPerSeal)
	for i := range findings {
		findings[i] = fact.Finding{File: 1, Begin: int64(i), Last: int64(i), Mark: uint32(j.facts.End()) * uint32(i),
			Actor: change.Actor{Account: "app@10.0.0.1"}}
	}
	check(j.t, j.facts.Accept(fact.Append(nil, findings), stream.Position{}))
	extents, err := j.archive.Extents(j.reached, j.reached)
	check(j.t, err)
	others := slices.Concat(j.access.Series.Extents(j.access.End()), j.facts.Series.Extents(j.facts.End()))
	unread, err := j.seals.Round(seal.Batch{
		Extents: append(extents, others...), Reached: map[string]stream.Position{j.folders.All: j.reached},
	})
	check(j.t, errors.Join(append(slices.Collect(maps.Values(unread)), err)...))
	if len(others) > 2 { // A segment has closed.
		check(j.t, j.access.Series.Compress(j.access.Series.Extents(j.access.End()), j.t.Context().Err))
		check(j.t, j.facts.Series.Compress(j.facts.Series.Extents(j.facts.End()), j.t.Context().Err))
	}
	if end := j.seals.End(); end.Offset() < journal.SegmentBytes/100 {
		check(j.t, j.seals.Series.Compress(j.seals.Series.Extents(end), j.t.Context().Err))
	}
}

// unsyncedFS spares a simulation the wait for the disk.
type unsyncedFS struct{ vfs.FS }

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error     { return nil }
func (unsyncedFile) SyncData() error { return nil }

func unsynced(file vfs.File, err error) (vfs.File, error) { return unsyncedFile{file}, err }

func (f unsyncedFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return unsynced(f.FS.Create(path, category))
}

func (f unsyncedFS) OpenReadWrite(path string, category vfs.DiskWriteCategory, o ...vfs.OpenOption) (vfs.File, error) {
	return unsynced(f.FS.OpenReadWrite(path, category, o...))
}

func (f unsyncedFS) OpenDir(path string) (vfs.File, error) { return unsynced(f.FS.OpenDir(path)) }
