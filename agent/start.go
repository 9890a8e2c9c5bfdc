package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/afterimage-db/afterimage/internal/archive"
	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/wire"
)

// start is the value of Config.From.
type start struct {
	oldest, now bool
	position    binlog.Position
}

func parseStart(text string) (start, error) {
	if text == "" || text == "oldest" || text == "now" {
		return start{oldest: text == "oldest", now: text == "now"}, nil
	}
	position, err := binlog.ParsePosition(text)
	if err != nil {
		return start{}, fmt.Errorf("--from takes oldest, now or a position: %w", err)
	}
	return start{position: position}, nil
}

// begin starts a new source, and returns the first byte to send.
func (s *shipment) begin(ctx context.Context) (binlog.Position, error) {
	files, err := s.folder.list()
	if err != nil {
		return binlog.Position{}, err
	}
	at := s.from.position
	switch {
	case s.from.oldest:
		at = files[0]
	case s.from.now:
		if at, err = s.currentPosition(ctx); err != nil {
			return at, err
		}
	case at.IsZero():
		return at, wire.Finalf("the source %s is new, so the agent must be told where its standby stands: "+
			"pass --from with a position, oldest or now", s.token.Source)
	}
	at.Offset = max(at.Offset, binlog.FirstEvent)
	if err := s.checkStart(at, files); err != nil {
		return at, err
	}
	at.Epoch = 1
	return at.At(0), s.conn.Send(wire.Message{Begin: &archive.Begin{Start: at, Server: s.folder.Server}})
}

// checkStart refuses a position that is not between two transactions of this log.
func (s *shipment) checkStart(at binlog.Position, files []binlog.Position) error {
	file, err := s.folder.open(at)
	if errors.Is(err, fs.ErrNotExist) {
		if at.Base == files[0].Base && at.File < files[0].File {
			return purgedError(at, files[0])
		}
		return wire.Finalf("cannot start at %s: the source has only the files %s to %s; correct --from",
			at, files[0].FileName(), files[len(files)-1].FileName())
	} else if err != nil {
		return err
	}
	defer file.Close()
	size, err := sizeOf(file)
	if err != nil {
		return err
	}
	if at.Offset > size {
		return wire.Finalf("cannot start at %s: that file has only %d bytes; correct --from", at, size)
	}
	_, err = binlog.NewReader(file, size).Format()
	var scanner binlog.Scanner
	scanner.Seek(binlog.NewReader(file, at.Offset), at.At(0))
	for err == nil {
		_, err = scanner.Next()
	}
	switch {
	case errors.Is(err, binlog.ErrEncrypted):
		return wire.Finalf("cannot read %s: %v; turn the source's log encryption off", s.folder.path(at), err)
	case !errors.Is(err, binlog.ErrIncomplete):
		return wire.Finalf("cannot read %s: %v; start after the damage, from a fresh copy of the source", s.folder.path(at), err)
	case scanner.Unfinished():
		return wire.Finalf("cannot start at %s: it lies inside the transaction or event that begins at %s; correct --from",
			at, scanner.Committed.At(max(scanner.Committed.Offset, binlog.FirstEvent)))
	}
	return nil
}

// resume checks that the log continues the archive, and returns the next byte to send.
func (s *shipment) resume(welcome wire.Welcome) (binlog.Position, error) {
	at := welcome.Received
	file, err := s.folder.open(at)
	if errors.Is(err, fs.ErrNotExist) {
		return s.resumeAfterPurge(welcome)
	} else if err != nil {
		return at, err
	}
	defer file.Close()
	size, err := sizeOf(file)
	if err != nil {
		return at, err
	}
	holds := func(end binlog.Position, digest string) (bool, error) {
		if end.Offset > size {
			return false, nil
		}
		ours, err := binlog.Digest(file, end.Offset)
		return ours == digest, err
	}
	if same, err := holds(at, welcome.ReceivedDigest); err != nil || same {
		return at, err
	}
	if same, err := holds(welcome.Committed, welcome.CommittedDigest); err != nil {
		return at, err
	} else if !same {
		return at, divergedError(welcome.Committed)
	}
	s.Log.Info("the source has dropped an unfinished transaction", "at", welcome.Committed)
	return welcome.Committed, s.conn.Send(wire.Message{TakeBack: true})
}

func (s *shipment) resumeAfterPurge(welcome wire.Welcome) (binlog.Position, error) {
	at := welcome.Received
	files, err := s.folder.list()
	if err != nil {
		return at, err
	}
	if files[0].Base != at.Base || files[0].File <= at.File {
		return at, divergedError(at)
	}
	next, found := successor(files, at)
	if !found || !welcome.FileEnded {
		return at, purgedError(at, files[0])
	}
	return next, s.conn.Send(wire.Message{Rotate: &archive.Rotate{End: at, Next: next.File}})
}

func divergedError(at binlog.Position) error {
	return wire.Finalf("the source's log does not continue the archive at %s: it was reset, lost its tail in a crash, or belongs "+
		"to another server; check --dsn, or else add the source anew and start from a fresh copy of it", at)
}

func sizeOf(file *os.File) (int64, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
