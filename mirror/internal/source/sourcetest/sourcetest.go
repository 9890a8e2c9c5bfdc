// Package sourcetest opens sources on a temporary folder, so that a part can be tested without the others.
package sourcetest

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// Check ends a test at an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// NewShared returns that of a single mirror with no sources.
func NewShared(t testing.TB) source.Shared {
	t.Helper()
	data, log := t.TempDir(), slog.New(slog.DiscardHandler)
	volume := disk.NewVolume(data, log)
	files := source.DataFiles(volume, data)
	store, err := control.Open(files, control.Path(data))
	Check(t, err)
	accesses, err := access.OpenLog(files, data)
	Check(t, err)
	gate := &access.Gate{Log: accesses, Users: func() (map[string]access.User, <-chan struct{}) {
		state, changed := store.Watch()
		return state.Users, changed
	}}
	return source.Shared{
		Data: data, Files: files, Volume: volume, Control: store, Gate: gate, Engine: mysql.Engine{},
		Role: source.Alone{}, Log: log,
	}
}

// Add puts a source on the record, and leaves its stores closed.
func Add(t testing.TB, shared source.Shared, settings control.Source) *source.Source {
	t.Helper()
	settings.ID = strings.ToLower(rand.Text())
	Check(t, shared.Control.Apply(control.Command{Time: time.Now().UTC(), Add: &settings, Note: "added"}))
	return source.New(shared, settings)
}

// Open returns the only source of a mirror, called shop, with its stores open.
func Open(t testing.TB) *source.Source {
	t.Helper()
	s := Add(t, NewShared(t), control.Source{Name: "shop"})
	Check(t, s.OpenStores())
	t.Cleanup(func() {
		s.Finish(context.Canceled)
		Check(t, s.CloseStores())
	})
	return s
}

// At returns a position in the first file of the first epoch.
func At(offset int64) stream.Position {
	return stream.Position{Epoch: 1, Base: "binlog", File: 1, Offset: offset}
}

// Ship does an agent's work: it adds to the open file what the archive lacks of a log, and has the queue read it.
func Ship(t testing.TB, s *source.Source, log *binlogtest.Log) {
	t.Helper()
	if s.Archive.State().Received.IsZero() {
		Check(t, s.Archive.Apply(archive.Command{Begin: &archive.Begin{Start: At(binlog.FirstEvent)}}))
		Check(t, s.Archive.Sync())
	}
	at := s.Archive.State().Received
	block := archive.Block{At: at, Data: slices.Clone(log.Bytes[at.Offset:]), ReadAt: time.Now()}
	Check(t, s.Archive.Apply(archive.Command{Block: &block}))
	Check(t, s.Archive.Sync())
	Check(t, s.Queue.CatchUp(t.Context()))
	Check(t, s.Facts.Accept(nil, s.Progress().Committed))
}

// As returns the context of a request by a user, whom it puts on the record.
func As(t testing.TB, shared source.Shared, user access.User) context.Context {
	t.Helper()
	Check(t, shared.Control.Apply(control.Command{Time: time.Now().UTC(), User: &user, Note: "added"}))
	ctx, release := shared.Gate.Attend(t.Context(), access.Caller{User: user})
	t.Cleanup(release)
	return ctx
}

// SetOf returns a Set of one part of one source.
func SetOf[Part any](s *source.Source, part Part) source.Set[Part] {
	return func() []source.Entry[Part] { return []source.Entry[Part]{{Source: s, Part: part}} }
}

// SetStandby puts one on the record.
func SetStandby(t testing.TB, s *source.Source, standby control.Standby) {
	t.Helper()
	Check(t, s.Commands.UpdateSettings(t.Context(), func(settings *control.Source) { settings.SetStandby(standby) }))
}
