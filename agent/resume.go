package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// resumption is where a link takes up the log.
type resumption struct {
	next stream.Position
	// boundary is the last end of a transaction, from which a filter must read.
	boundary stream.Position
}

func resumeAt(at stream.Position) resumption { return resumption{next: at, boundary: at} }

func (s *shipment) findStart(ctx context.Context) (resumption, error) {
	if s.welcome.Received.IsZero() {
		return s.begin(ctx)
	}
	s.start = s.welcome.Epoch.Start
	if err := s.enter(ctx, s.welcome.Received); err != nil {
		return resumption{}, err
	}
	return s.resume(ctx)
}

// enter makes the log readable at a position that the mirror has accepted.
func (s *shipment) enter(ctx context.Context, at stream.Position) error {
	// What the spool holds of another epoch, or of an earlier source of this name, has the same names.
	earlier := s.memory.Needed
	if s.resting || s.memory.standsBy() || !earlier.IsZero() &&
		(earlier.Epoch != at.Epoch || s.welcome.Received.IsZero() && earlier != at.At(0)) {
		if err := s.keepAnew(at); err != nil {
			return err
		}
	}
	if err := s.setNeeded(at); err != nil {
		return err
	}
	if err := s.memory.settleWithheld(s.rules.Withhold, at.Epoch); err != nil {
		return err
	}
	if folder, ok := s.log.(*capture.Folder); ok {
		folder.Base = at.Base
	}
	return s.log.Reach(ctx, at)
}

// keepAnew empties the spool, and keeps the files from a position on.
func (a *agent) keepAnew(at stream.Position) error {
	a.resting = false
	a.memory.note(func() { a.memory.Needed, a.memory.Standby = at.At(0), "" })
	a.publishNeed(true)
	return a.startKeeping(true)
}

// resume checks that the log continues the archive.
func (s *shipment) resume(ctx context.Context) (resumption, error) {
	w := s.welcome
	file, err := s.open(w.Received)
	if errors.Is(err, fs.ErrNotExist) {
		return resumption{}, s.bridge(ctx, w.Ack, nil)
	}
	if err != nil {
		return resumption{}, err
	}
	defer file.Close()
	// An epoch with no bytes yet has nothing to be known by, except that no reset has followed the survey.
	resets, counted := s.countResets(ctx)
	if counted && w.Received == w.Epoch.Start.At(0) && w.Epoch.Reset && s.memory.resetsSince(resets) != 0 {
		return resumption{}, s.bridge(ctx, w.Ack, nil)
	}
	sameFilter := w.Filter.String() == s.filter().String()
	if same, err := holds(file, w.Received, w.ReceivedMark); err != nil ||
		same && (sameFilter || w.Received == w.Committed) {
		return resumption{next: w.Received, boundary: w.Committed}, err
	}
	if same, err := holds(file, w.Committed, w.CommittedMark); err != nil {
		return resumption{}, err
	} else if !same {
		return resumption{}, s.bridge(ctx, w.Ack, nil)
	}
	s.Log.Info("taking back an unfinished transaction", "at", w.Committed)
	return resumeAt(w.Committed), s.link.Send(wire.Message{TakeBack: true})
}

func holds(file *capture.Opened, end stream.Position, mark wire.Fingerprint) (bool, error) {
	if size, err := file.Size(); err != nil || size < end.Offset {
		return false, err
	}
	digest, err := binlog.Digest(file, mark.Ranges)
	return digest == mark.Digest, err
}

// errBridged ends a link, so that the next can start from the mirror's new position.
var errBridged = errors.New("going on with the next file")

// bridge deals with a log that does not go on from where the archive ends. Last is
// the archive's last file, if the agent has read it to its end. It returns only with an error.
func (s *shipment) bridge(ctx context.Context, ack wire.Ack, last *capture.Opened) error {
	at := ack.Received
	files, err := s.log.Survey(ctx)
	if err != nil {
		return err
	}
	if err := s.checkSite(ctx); err != nil {
		return err
	}
	survey := archive.Survey{Server: s.memory.Site.Server, Files: files}
	resets, counted := s.countResets(ctx)
	if counted && s.memory.resetsSince(resets) == 1 && s.wasReset(last) && ack.Committed == at {
		survey.ResetAt = at
	}
	oldest := files[0].End
	knownServer := s.welcome.Epoch.Server == "" || s.welcome.Epoch.Server == survey.Server || s.source == nil
	purged := knownServer && (ack.FileEnded || survey.ResetAt.IsZero()) && oldest.Base == at.Base &&
		oldest.File > at.File
	switch {
	case purged && ack.FileEnded && oldest.File == at.File+1:
		return errors.Join(errBridged, s.link.Send(wire.Message{Rotate: &archive.Rotate{End: at, Next: oldest.File}}))
	case s.source == nil:
		return fmt.Errorf("gap in the log: %s is missing from %s, or is not yet as long as the archive's %d bytes, "+
			"or is another server's; waiting for it",
			at.FileName(), s.Dir, at.Offset)
	case purged:
		return purgedError(at, oldest)
	}
	if err := s.memory.noteResets(resets); err != nil {
		return err
	}
	if err := s.link.Send(wire.Message{Survey: &survey}); err != nil {
		return err
	}
	<-ctx.Done() // The mirror hangs up, with its verdict.
	return context.Cause(ctx)
}

// wasReset reports whether the server closed the file in good order, and began its oldest at that moment.
func (s *shipment) wasReset(last *capture.Opened) bool {
	files, direct := s.log.(*capture.Files)
	if last == nil || !direct {
		return false
	}
	info, statErr := last.Stat()
	inUse, err := binlog.InUse(last)
	return errors.Join(statErr, err) == nil && !inUse && files.BegunBy(info.ModTime())
}

func purgedError(needed, oldest stream.Position) error {
	return wire.Finalf("the log at %s has been purged from the source, whose oldest file is %s, "+
		"and nothing may be skipped; "+
		"ship the missing files from a backup with --dir, or start anew from a fresh copy of the source", needed,
		oldest.FileName())
}
