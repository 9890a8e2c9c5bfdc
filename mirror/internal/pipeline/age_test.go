package pipeline_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline/pipelinetest"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

func TestRoutineWorkOpensNoFileThatMayHaveLeft(t *testing.T) {
	t.Parallel()
	old, check := pipelinetest.Start(t), sourcetest.Check
	for _, log := range []*binlogtest.Log{
		binlogtest.New(true).GTID().Query("CREATE TABLE t (a INT)"),
		binlogtest.New(true).GTID().Query("ALTER TABLE t RENAME COLUMN a TO b"),
		binlogtest.New(true).GTID().Query("ALTER TABLE t RENAME COLUMN b TO c"),
		binlogtest.New(true).Insert(1),
	} {
		pipelinetest.Record(t, old, log)
		end := old.Source.Archive.State().Received
		check(t, old.Source.Archive.Apply(archive.Command{Rotate: &archive.Rotate{End: end, Next: end.File + 1}}))
	}
	state, changed := old.Source.Archive.Watch()
	for ; len(state.Unsettled()) > 0; state, changed = old.Source.Archive.Watch() {
		<-changed
	}
	mayLeave, err := old.Source.MayLeave()
	check(t, err)
	gone := slices.DeleteFunc(slices.Clone(state.Closed), func(f archive.File) bool { return !mayLeave(f) })
	if len(gone) != 3 {
		t.Fatalf("these may leave: %v", gone)
	}
	old.Close()

	var opened watch.Value[string]
	shared := old.Source.Shared
	shared.Files = errorfs.Wrap(shared.Files, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpOpen && slices.ContainsFunc(gone, func(f archive.File) bool {
			return strings.Contains(op.Path, f.End.FileName())
		}) {
			opened.Set(op.Path)
			return errors.New("the bucket is down")
		}
		return nil
	}))
	s := source.New(shared, old.Source.Settings.Get())
	p := pipeline.New(ingest.New(s), old.Sealer, pipeline.NoPeers)
	p.Snapshotter.Init("snapshots", s.Log, func(context.Context) error { return nil })
	p.Open()
	check(t, s.OpenErr)
	p.Start()
	defer p.Close()

	pipelinetest.Record(t, p, binlogtest.New(true).Insert(2))
	wantColumn(t, p, "c")
	p.Lag()
	_, crashErr := s.Archive.CrashedSince(state.Start())
	_, locateErr := p.Timeline().Locate(time.Now().Add(time.Hour).UTC().Format(time.DateTime))
	_, heldErr := s.Archive.HoldsWhole(engine.LogFile{End: gone[0].End, Digest: "other"})
	check(t, errors.Join(crashErr, locateErr, heldErr, p.Retention.Drop(time.Hour, 0)))
	if id := s.ServerIDAt(gone[1].End); id != 1 {
		t.Errorf("the server's id is %d", id)
	}
	check(t, p.Retention.Drop(time.Nanosecond, 0))
	if dropped := s.Archive.State().Trimmed.Definitions; len(dropped) != 3 || opened.Get() != "" {
		t.Errorf("retention has kept the DDL %v, and %q has been opened", dropped, opened.Get())
	}
	wantColumn(t, p, "c")
	if err := s.Archive.Export(gone[0], io.Discard); err == nil || opened.Get() == "" {
		t.Errorf("an export gives %v, so the file system would not have shown an open", err)
	}
}

// wantColumn asks the recorder's dictionary, and a new one, for the only column of shop.t.
func wantColumn(t *testing.T, p *pipeline.Pipeline, name string) {
	t.Helper()
	reader, err := p.Source.Read(t.Context())
	sourcetest.Check(t, err)
	defer reader.Close()
	end := p.Source.Progress().Committed
	for _, tables := range []engine.Dictionary{p.Recorder.Status.Get().Dictionary, reader.Dictionary(end)} {
		found := tables.Describe(change.TableName{Database: "shop", Table: "t"}, end)
		if found.Table == nil || found.Table.Columns[0].Name != name {
			t.Errorf("the table is %+v", found)
		}
	}
}
