package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// start is the value of Config.From.
type start struct {
	// With neither oldest nor a position, it is now.
	oldest bool
	// unloaded says that no standby stands there, so the source needs a snapshot.
	unloaded bool
	position stream.Position
}

func parseStart(text string) (start, error) {
	if text == "" || text == "oldest" || text == "now" {
		return start{oldest: text == "oldest", unloaded: text == ""}, nil
	}
	position, err := stream.ParseTyped(text)
	if err != nil {
		return start{}, fmt.Errorf("it takes oldest, now or a position: %w", err)
	}
	position.Epoch = 0 // That was another archive's. A new source begins in the log that its server has now.
	return start{position: position}, nil
}

// resolveStart turns oldest and now into a position, once.
func (a *agent) resolveStart(ctx context.Context) (at stream.Position, err error) {
	at = a.from.position
	switch {
	case !at.IsZero():
	case a.from.oldest:
		files, err := a.log.Survey(ctx)
		if err != nil {
			return at, err
		}
		at = files[0].End.At(0)
	case a.source != nil:
		at, err = a.source.Position(ctx) // A file's size can lie inside a transaction.
	default:
		at, err = a.lastTransactionEnd()
	}
	if err != nil {
		return stream.Position{}, err
	}
	a.from.position = at.At(max(at.Offset, binlog.FirstEvent))
	return a.from.position, nil
}

func (a *agent) lastTransactionEnd() (stream.Position, error) {
	view, err := a.log.View()
	if err != nil {
		return stream.Position{}, err
	}
	last := view.Files[len(view.Files)-1]
	file, err := last.Open()
	if err != nil {
		return last.Name, err
	}
	defer file.Close()
	scanner, err := scanTo(file, last.Name.At(math.MaxInt64))
	return scanner.Committed, err
}

// scanTo reads a file's transactions up to a position, or to the file's end.
func scanTo(file *capture.Opened, at stream.Position) (*binlog.Scanner, error) {
	scanner := new(binlog.Scanner)
	size, err := file.Size()
	if err != nil {
		return scanner, err
	}
	_, err = binlog.NewReader(file, size).Format()
	scanner.Seek(binlog.NewReader(file, min(at.Offset, size)), at.At(0))
	for err == nil {
		_, err = scanner.Next()
	}
	switch {
	case errors.Is(err, binlog.ErrEncrypted):
		return scanner, wire.Finalf("cannot read %s: %v; use --capture protocol, "+
			"over which the server sends it in the clear", file.Name(), err)
	case !errors.Is(err, binlog.ErrIncomplete):
		return scanner, wire.Finalf("cannot read %s: %v; start after the damage, from a fresh copy of the source",
			file.Name(), err)
	}
	return scanner, nil
}

// begin starts a new source.
func (s *shipment) begin(ctx context.Context) (resumption, error) {
	if s.source != nil && s.memory.Site.Server == "" {
		return resumption{}, fmt.Errorf("the source %s does not answer, and a new source begins only once it does",
			s.source.DSN)
	}
	at, err := s.resolveStart(ctx)
	if err != nil {
		return resumption{}, err
	}
	at.Epoch = 1
	if err := s.enter(ctx, at); err != nil {
		return resumption{}, err
	}
	if err := s.checkStart(ctx, at); err != nil {
		return resumption{}, errors.Join(err, s.memory.store(func() { s.memory.Needed = stream.Position{} }))
	}
	s.start = at
	return resumeAt(at.At(0)), s.link.Send(wire.Message{
		Begin: &archive.Begin{Start: at, Server: s.memory.Site.Server, Unloaded: s.from.unloaded},
	})
}

// checkStart refuses a position that is not between two transactions of this log.
func (s *shipment) checkStart(ctx context.Context, at stream.Position) error {
	file, err := s.open(at)
	if errors.Is(err, fs.ErrNotExist) {
		files, err := s.log.Survey(ctx)
		if err != nil {
			return err
		}
		oldest, newest := files[0].End, files[len(files)-1].End
		if at.Base == oldest.Base && at.File < oldest.File {
			return purgedError(at, oldest)
		}
		return wire.Finalf("cannot start at %s: the source has only the files %s to %s; correct --from", at,
			oldest.FileName(), newest.FileName())
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if size, err := file.Size(); err != nil {
		return err
	} else if at.Offset > max(size, binlog.FirstEvent) {
		return wire.Finalf("cannot start at %s: that file has only %d bytes; correct --from", at, size)
	}
	scanner, err := scanTo(file, at)
	if err == nil && scanner.Unfinished() {
		return wire.Finalf("cannot start at %s: it lies inside the transaction or event that begins at %s; "+
			"correct --from",
			at, scanner.Committed.At(max(scanner.Committed.Offset, binlog.FirstEvent)))
	}
	return err
}

func (s *shipment) open(at stream.Position) (*capture.Opened, error) {
	view, err := s.log.View()
	if err != nil {
		return nil, err
	}
	file, err := view.Open(at)
	if errors.Is(err, fs.ErrPermission) {
		return nil, wire.Finalf("cannot read the log: %v; "+
			"run the agent as a user who may (usually one in the group mysql)", err)
	}
	return file, err
}
