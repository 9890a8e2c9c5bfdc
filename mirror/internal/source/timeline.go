package source

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/queue"
)

// Timeline finds the one place in a source's epochs that a position, a GTID or a time names.
type Timeline struct {
	archive.State
	Engine  Engine
	Archive *archive.Archive
	Queue   *queue.Queue
	Trail   *trail.Trail
	// End is the last position that can be named. An epoch has its start before it has any bytes.
	End stream.Position
	// Shipping says that an agent is there, so that the source's log does not go far beyond end.
	Shipping bool
}

// Place returns the one position that a typed one names. Retention may have dropped it.
func (l Timeline) Place(typed stream.Position) (stream.Position, error) {
	places := l.Places(typed, l.End)
	if len(places) == 1 && typed.Epoch == 0 && l.mayBeUnshipped(places[0]) {
		places = append(places, typed)
		places[1].Epoch = l.End.Epoch
	}
	switch {
	case int(typed.Epoch) > len(l.Epochs):
		return typed, fmt.Errorf("%s lies outside the archive, which has only %s and ends at %s",
			typed.Long(), english.Plural(len(l.Epochs), "epoch", ""), l.Spell(l.End))
	case len(places) == 0:
		return typed, fmt.Errorf("%s lies outside the archive, which runs from %s to %s", typed.Long(),
			l.Spell(l.Start()), l.Spell(l.End))
	case len(places) > 1:
		return typed, l.ambiguity(typed.Short(), "give the one that you mean", places)
	}
	return places[0], nil
}

// Confirm checks that a position, if one has been typed, names one place and no other.
func (l Timeline) Confirm(text string, at stream.Position) error {
	if text == "" {
		return nil
	}
	typed, err := stream.ParseTyped(text)
	if err != nil {
		return err
	}
	if typed.Short() != at.Short() || typed.Epoch != 0 && typed.Epoch != at.Epoch {
		return fmt.Errorf("not at %s", typed.Long())
	}
	if places := l.Places(typed, l.End); len(places) > 1 {
		return l.ambiguity(typed.Short(), "give the one that you mean", places)
	}
	return nil
}

// mayBeUnshipped reports whether a place in an earlier epoch, at which no transaction begins or
// ends, is more likely the source's own word for a part of its log that has yet to arrive.
func (l Timeline) mayBeUnshipped(at stream.Position) bool {
	ahead := at
	ahead.Epoch = l.End.Epoch
	if l.Shipping || at.Epoch == l.End.Epoch || at.Base != l.End.Base || !l.End.Before(ahead) {
		return false
	}
	around, err := l.Queue.Transactions(at.At(at.Offset-1), 1)
	return err != nil || len(around) > 0 && around[0].Begin.Before(at) && at != around[0].End()
}

func (l Timeline) ambiguity(text, remedy string, places []stream.Position) error {
	names := make([]string, len(places))
	for i, at := range places {
		names[i] = at.Long()
		last, _ := l.Queue.LastBy(at) // Its time is only a hint.
		if next, _ := l.Queue.Transactions(at, 1); last.End().Epoch != at.Epoch && len(next) > 0 {
			last = next[0]
		}
		switch {
		case l.Dropped(at):
			names[i] += " (which retention has dropped)"
		case l.End.Before(at):
			names[i] += " (which the archive has yet to reach)"
		case last.End().Epoch == at.Epoch:
			names[i] += " (" + last.Time.UTC().Format(TimeLayout) + ")"
		}
	}
	return fmt.Errorf("%s is ambiguous, as it names %d places in the source's log; %s: %s",
		text, len(places), remedy, strings.Join(names, " or "))
}

// afterGTID returns the end of the one transaction with a GTID, in an epoch or, with zero, in any.
func (l Timeline) afterGTID(gtid string, epoch uint32) (stream.Position, error) {
	ends, err := l.droppedWithGTID(gtid, epoch)
	if err != nil {
		return stream.Position{}, err
	}
	err = EachOf(l.Queue.Transactions, stream.Position{Epoch: epoch}, func(txn stream.Transaction) (bool, error) {
		within := epoch == 0 || txn.Begin.Epoch == epoch
		if within && txn.GTID == gtid && !l.Dropped(txn.Begin) {
			ends = append(ends, txn.End())
		}
		return within, nil
	})
	switch {
	case err != nil:
		return stream.Position{}, err
	case len(ends) == 0:
		return stream.Position{}, fmt.Errorf("no transaction in the archive has the GTID %s; `afterimage audit "+
			"search` shows them", gtid)
	case len(ends) > 1:
		return stream.Position{}, l.ambiguity("the GTID "+gtid, "give the position after the transaction that you mean",
			ends)
	}
	return ends[0], nil
}

// droppedWithGTID returns where the transactions with a GTID began that only the trail still shows, in
// earlier epochs. A reset gives the same GTIDs out again.
func (l Timeline) droppedWithGTID(gtid string, epoch uint32) (begins []stream.Position, err error) {
	if epoch != 0 || l.Trimmed.Before.IsZero() {
		return nil, nil
	}
	end := stream.Position{Epoch: l.End.Epoch}
	if l.Trimmed.Before.Before(end) {
		end = l.Trimmed.Before
	}
	view := l.Trail.View()
	defer view.Close()
	err = view.Visit(context.Background(), trail.All().Within(trail.Place{}, recorder.PlaceOf(end)),
		func(hit trail.Hit) error {
			if hit.GTID != gtid {
				return nil
			}
			at, err := stream.ParseTyped(hit.LongPosition())
			if len(begins) == 0 || begins[len(begins)-1] != at {
				begins = append(begins, at)
			}
			return err
		})
	return begins, err
}

// AtTime returns the place before the first transaction that may be later than t. None up to from is.
func (l Timeline) AtTime(t time.Time, from stream.Position) (stream.Position, error) {
	at, clock := from, l.Archive.NewClock()
	err := EachOf(l.Queue.Transactions, at, func(txn stream.Transaction) (bool, error) {
		later, err := l.mayBeLater(txn, t, clock)
		if err == nil && !later {
			at = txn.End()
		}
		return !later, err
	})
	// From a fork on, the source is without what lay after it, even before it has logged anything new.
	return Latest(at, l.epochAt(t).Start), err
}

// mayBeLater goes by the agent's reading where that bounds a commit better than a logged whole second: within that
// second, if the clock was set ahead, or if the log was seen without it afterwards. MariaDB logs when a lone statement
// began, and any session can set the time.
func (l Timeline) mayBeLater(txn stream.Transaction, t time.Time, clock *archive.Clock) (bool, error) {
	if txn.Time.Nanosecond() != 0 || l.Dropped(txn.Begin) {
		return txn.Time.After(t), nil
	}
	if closed := l.FileFrom(txn.Begin).Summary.ReadAt; !closed.IsZero() && !closed.After(t) {
		return false, nil // Its file need not be read, and may be far away.
	}
	read, err := clock.ReadAt(txn.End(), l.End)
	second := txn.Time.Add(time.Second)
	return read.After(t) && (second.After(t) || clock.QuietBefore(txn.Begin).After(second)), err
}

// epochAt returns the epoch that the source was in at a time, or else the first.
func (l Timeline) epochAt(t time.Time) archive.Begin {
	for i := len(l.Epochs) - 1; i > 0; i-- {
		if l.hadBegun(l.Epochs[i], t) {
			return l.Epochs[i]
		}
	}
	return l.Epoch(stream.Position{Epoch: 1})
}

// hadBegun goes by the epoch's first file too, as the agent may have been away when that was opened.
func (l Timeline) hadBegun(epoch archive.Begin, t time.Time) bool {
	if noticed := !l.Noticed(epoch).After(t); noticed || epoch.Promoted {
		return noticed
	}
	last, err := l.Queue.LastBy(epoch.Ends)
	if err != nil || last.Time.After(t) {
		return false
	}
	header, err := l.Archive.Header(epoch.Start)
	return err == nil && !header.Opened.IsZero() && !header.Opened.Add(time.Second).After(t)
}

// LastKept returns the last transaction that the source had at a position. It passes over what a fork has left out.
func (l Timeline) LastKept(at stream.Position) (stream.Transaction, error) {
	for {
		last, err := l.Queue.LastBy(at)
		fork := l.Epoch(at).Fork
		if err != nil || last.End().Epoch == at.Epoch || fork.IsZero() {
			return last, err
		}
		at = fork
	}
}
