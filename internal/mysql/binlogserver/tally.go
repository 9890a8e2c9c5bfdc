package binlogserver

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// mostTallies is enough for the open file, and the ends and forks of many epochs.
const mostTallies = 64

// tally is what one file says of GTIDs, up to a position.
type tally struct {
	at stream.Position
	// listed says that it has come past the list with which the file begins.
	listed bool
	gtids  gtidSet
	// last is the type of the event that opened the last transaction, or zero.
	last binlog.Type
}

// tallies keeps the newest, so that no file is read from its start for each replica. Its zero value is ready.
type tallies struct {
	mu   sync.Mutex
	kept []tally
}

func (t *tallies) nearest(end stream.Position) tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	best := tally{at: end.At(binlog.FirstEvent)}
	for _, kept := range t.kept {
		if best.at.Before(kept.at) && !end.Before(kept.at) {
			best = kept
		}
	}
	best.gtids = best.gtids.plus(gtidSet{})
	return best
}

func (t *tallies) keep(added tally) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(slices.DeleteFunc(t.kept, func(kept tally) bool { return kept.at == added.at }), added)
	t.kept = t.kept[max(len(t.kept)-mostTallies, 0):]
}

// tallyUpTo reads a file as far as a position.
func (s *Source) tallyUpTo(ctx context.Context, end stream.Position) (tally, error) {
	t := s.tallies.nearest(end)
	if !t.at.Before(end) {
		return t, nil
	}
	err := s.count(&t, end, func() bool { return ctx.Err() == nil })
	if err == nil {
		s.tallies.keep(t)
	}
	return t, errors.Join(err, ctx.Err())
}

// count takes a tally on towards a position, for as long as it is wanted.
func (s *Source) count(t *tally, end stream.Position, wanted func() bool) error {
	events, err := s.open(end)
	if err == nil {
		defer events.close()
		events.seek(t.at.Offset, end.Offset)
	}
	for err == nil && events.more() && wanted() {
		err = t.take(events)
	}
	if errors.Is(err, binlog.ErrIncomplete) {
		return nil
	}
	return err
}

func (t *tally) take(events *events) error {
	header, err := events.peek()
	if err != nil {
		return err
	}
	found := engine.GTIDs{MariaDB: events.format.MariaDB}
	switch {
	case header.Type.IsGTID():
		t.last = header.Type
		found.Set, err = events.gtid(header)
	case header.Type == binlog.PreviousGTIDsEvent, header.Type == binlog.GTIDListEvent:
		t.listed = true
		found.Set, err = readList(events, header)
	}
	if err != nil {
		return err
	}
	events.skip(header)
	t.at = events.at
	return t.gtids.addAll(found)
}

func readList(events *events, header binlog.Header) (string, error) {
	event, _, err := events.hold(header)
	if err != nil {
		return "", err
	}
	if header.Type == binlog.GTIDListEvent {
		ids, err := event.GTIDList()
		return strings.Join(ids, ","), err
	}
	set, err := decodeGTIDs(event.Body)
	return set.String(), err
}

// inherited returns what the server of an epoch has, although its files may not list it.
func (s *Source) inherited(log history, epoch uint32) (all gtidSet, err error) {
	if begin := log.Epochs[epoch-1]; begin.Promoted {
		before, _ := s.Promotion(epoch)
		err = all.addAll(before)
	} else if !begin.Fork.IsZero() && !begin.Reset {
		all, err = s.inherited(log, begin.Fork.Epoch)
	}
	for _, unlogged := range log.Noted.Unlogged {
		if err == nil && unlogged.Epoch == epoch {
			err = all.addAll(engine.GTIDs{Set: unlogged.GTIDs})
		}
	}
	return all, err
}

// before returns what had been executed when the file began that ends at a position, if it says so yet.
func (s *Source) before(log history, end stream.Position) (_ gtidSet, listed bool, err error) {
	t := tally{at: end.At(binlog.FirstEvent)}
	if err := s.count(&t, end, func() bool { return !t.listed }); err != nil || !t.listed {
		return gtidSet{}, false, err
	}
	inherited, err := s.inherited(log, end.Epoch)
	return inherited.plus(t.gtids), true, err
}

// executed returns all that had been at a position.
func (s *Source) executed(ctx context.Context, log history, at stream.Position) (gtidSet, error) {
	inherited, err := s.inherited(log, at.Epoch)
	if err != nil {
		return inherited, err
	}
	for _, file := range slices.Backward(log.Files()) {
		end := file.End
		if end.Epoch != at.Epoch || end.File > at.File {
			continue
		}
		if at.Before(end) {
			end = at
		}
		if t, err := s.tallyUpTo(ctx, end); err != nil || t.listed {
			return inherited.plus(t.gtids), err
		}
	}
	return inherited, nil
}
