package binlogserver

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/queue"
)

// Source is one source's log, with the replicas that are reading it. It is safe for concurrent use.
type Source struct {
	// ID gives the mirror its server_id and server_uuid, which so stay the same on every node and in every epoch.
	Name, ID string
	Archive  *archive.Archive
	Queue    *queue.Queue
	// Promotion returns the GTIDs that the old primary had at the fork of an epoch, and those that the new one began
	// with. They are zero unless a failover began it.
	Promotion func(epoch uint32) (history, inherited engine.GTIDs)
	// Settings asks the agent for those of the server.
	Settings func(context.Context) (engine.ServerSettings, error)

	connections atomic.Int64
	replicas    replicas
	tallies     tallies
	settings    atomic.Pointer[knownSettings]
	newest      atomic.Pointer[fileFormat]
}

// serverID is a high one, as people give their servers low ones. Some clients take it for a signed number.
func (s *Source) serverID() uint32 {
	sum := sha256.Sum256([]byte(s.ID))
	return binary.LittleEndian.Uint32(sum[:])>>2 | 1<<30
}

func (s *Source) serverUUID() string { return uuid.NewSHA1(uuid.NameSpaceOID, []byte(s.ID)).String() }

// watch returns the log as it is, and a channel that is closed when more of it may be committed.
func (s *Source) watch() (history, <-chan struct{}) {
	progress, changed := s.Queue.Watch() // First, so that the state has all that it names.
	return history{s.Archive.State(), progress.Committed}, changed
}

type fileFormat struct {
	file stream.Position
	*binlog.Format
}

// format returns that of the newest file that says, or nil.
func (s *Source) format() *binlog.Format {
	log, _ := s.watch()
	for file := range log.backward() {
		if known := s.newest.Load(); known != nil && known.file.SameFile(file) {
			return known.Format
		}
		if events, err := s.open(file); err == nil {
			events.close()
			s.newest.Store(&fileFormat{file, events.format})
			return events.format
		}
	}
	return nil
}

// reach returns how far the file that a position lies in may be served, and whether that is final.
func (s *Source) reach(log history, at stream.Position) (end int64, final bool, err error) {
	if log.Dropped(at) {
		return 0, false, log.errDropped(at)
	}
	last := log.FileFrom(at).End
	if exit, left := log.exit(at); left && exit.at.Before(last) {
		last = exit.at
	}
	switch {
	case last.Before(at.At(0)):
		return 0, true, nil
	case log.committed.Before(at.At(0)):
		return 0, false, nil
	case log.committed.SameFile(at):
		return min(log.committed.Offset, last.Offset), false, nil
	}
	end, err = s.lastWhole(last)
	return end, true, err
}

// lastWhole returns where a closed file ends without the transaction that a crash may have torn.
func (s *Source) lastWhole(end stream.Position) (int64, error) {
	from, err := s.boundaryBy(end)
	if err != nil || end.Offset <= from.Offset {
		return end.Offset, err
	}
	file, err := s.Archive.Open(end)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var scanner binlog.Scanner
	scanner.Seek(binlog.NewReader(file, end.Offset), from)
	for err == nil {
		_, err = scanner.Next()
	}
	if !errors.Is(err, binlog.ErrIncomplete) {
		return 0, err
	}
	return scanner.Committed.Offset, nil
}

// boundaryBy returns a place in a position's file, and not after it, that is known to lie between transactions.
func (s *Source) boundaryBy(at stream.Position) (stream.Position, error) {
	last, err := s.Queue.LastBy(at)
	if last.End().SameFile(at) {
		return last.End(), err
	}
	return at.At(binlog.FirstEvent), err
}
