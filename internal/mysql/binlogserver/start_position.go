package binlogserver

import (
	"errors"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// aheadError is a refusal that may no longer hold once more of the log has come.
type aheadError struct{ error }

func (e aheadError) Unwrap() error { return e.error }

func aheadf(format string, args ...any) error { return aheadError{stopf(format, args...)} }

// startByPosition finds the place that a replica has named. One that was last served in the first epoch means that;
// another may mean a later primary's file of the same name.
func (s *Source) startByPosition(log history, r request, inFirstEpoch bool) (stream.Position, error) {
	if r.file == "" {
		oldest := log.Files()[0].End
		for end := range log.backward() {
			oldest = end
		}
		return oldest.At(binlog.FirstEvent), nil
	}
	named, err := stream.ParseFileName(r.file)
	if err != nil {
		return named, stopf("%.200v", err)
	}
	named.Offset = max(r.offset, binlog.FirstEvent)
	at, ours := log.place(named)
	err = stopf("the archive has no file %.200s; SHOW BINARY LOGS lists those that it has", r.file)
	if ours {
		err = s.checkPlace(log, at)
	}
	// No backup is taken at the very start of a file, so that is a name from SHOW BINARY LOGS here.
	if (inFirstEpoch || named.Offset == binlog.FirstEvent) && err == nil || ours && at.File != named.File {
		return at, err
	}
	for _, begin := range log.Epochs[1:] {
		later := named
		later.Epoch = begin.Start.Epoch
		if later.Base != begin.Start.Base || later.Before(begin.Start) ||
			later != begin.Start && s.checkPlace(log, later) != nil {
			continue
		}
		hint := fmt.Sprintf("if it is a position of epoch %d's primary, ask for %s", later.Epoch, log.name(later))
		if err != nil {
			return at, stopf("%s; otherwise %s", hint, messageOf(err))
		}
		return at, stopf("%s names two places, since a failover: %s, and if of the first primary, for %s",
			named.Short(), hint, log.plainName(at))
	}
	return at, err
}

// checkPlace fails unless an event begins at a position that leads on.
func (s *Source) checkPlace(log history, at stream.Position) error {
	if err := s.checkKept(log, at); err != nil {
		return err
	}
	if log.committed.Before(at) {
		return aheadf("the archive ends at %s, before %s; see `afterimage status`, and start the replica again once "+
			"the mirror has caught up", log.spell(log.committed), log.spell(at))
	}
	file := log.FileFrom(at).End
	if !file.SameFile(at) {
		return log.errDropped(at)
	}
	from, err := s.boundaryBy(at)
	if err != nil {
		return err
	}
	t := tally{at: from}
	if err := s.count(&t, file, func() bool { return t.at.Before(at) }); err != nil {
		return err
	}
	if t.at != at {
		return stopf("no event begins at %s; check the file and the position", log.spell(at))
	}
	return nil
}

// checkKept fails if a replica that has all before a position has anything that the source has not kept.
func (s *Source) checkKept(log history, at stream.Position) error {
	exit, left := log.exit(at)
	if !left || !exit.at.Before(at) {
		return nil
	}
	if exit.broken {
		return log.errBroken(exit)
	}
	abandoned := log.errAbandoned(exit, "up to "+log.spell(at))
	if exit.at.Epoch != at.Epoch || log.Epochs[at.Epoch].Ends.Before(at) || log.Dropped(exit.at) {
		return abandoned
	}
	// It may have had only the events with which files end and begin.
	for _, file := range log.Closed {
		if file.End.Before(exit.at) || at.Before(file.End.At(0)) {
			continue
		}
		t := tally{at: file.End.At(binlog.FirstEvent)}
		if t.at.Before(exit.at) {
			t.at = exit.at
		}
		err := s.count(&t, file.End, func() bool { return t.last == 0 && t.at.Before(at) })
		if _, torn := errors.AsType[*binlog.DamageError](err); t.last != 0 || torn {
			return abandoned
		}
		if err != nil {
			return err
		}
	}
	return nil
}
