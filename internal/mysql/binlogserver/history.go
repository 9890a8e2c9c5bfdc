package binlogserver

import (
	"iter"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// epochStride sets the numbers of each epoch's files apart.
const epochStride = 1_000_000

// history is an archive at one moment, as the one log that replicas see.
type history struct {
	archive.State
	committed stream.Position
}

// exit is where the way to the present leaves an epoch.
type exit struct {
	// at lies in an earlier epoch, if all of this one has been abandoned.
	at   stream.Position
	next archive.Begin
	// broken says that next is not known to go on from there. After a reset it does, but with GTIDs that a replica
	// would pass over as done.
	broken bool
}

// exit returns that of a position's epoch, unless that is the newest.
func (h history) exit(at stream.Position) (e exit, left bool) {
	for epoch := uint32(len(h.Epochs)); epoch > at.Epoch; epoch = e.at.Epoch {
		next := h.Epochs[epoch-1]
		e, left = exit{at: next.Fork, next: next}, true
		if next.Fork.IsZero() || next.Reset {
			e.at, e.broken = next.Ends, true
		}
	}
	return e, left
}

// after returns the start of the file that a replica gets after one that is closed.
func (h history) after(file stream.Position) (stream.Position, error) {
	next := file.At(0)
	next.File++
	if exit, left := h.exit(file); left && exit.at.Before(next) {
		if exit.broken {
			return next, h.errBroken(exit)
		}
		next = exit.next.Start.At(0)
	}
	if h.Dropped(next) {
		return next, h.errDropped(next)
	}
	return h.FileFrom(next).End.At(0), nil
}

// backward yields the committed end of each file that leads to the present without a break, newest first.
func (h history) backward() iter.Seq[stream.Position] {
	return func(yield func(stream.Position) bool) {
		for _, file := range slices.Backward(h.Files()) {
			end := file.End
			exit, left := h.exit(end)
			if exit.broken {
				return
			}
			if left && exit.at.Before(end) {
				end = exit.at
			}
			if h.committed.Before(end) {
				end = h.committed
			}
			if end.SameFile(file.End) && !yield(end) {
				return
			}
		}
	}
}

// shift returns what is added to the numbers of an epoch's files: 3,000,000 in epoch 3, or more if the files before
// it have come that far.
func (h history) shift(epoch uint32) (shift uint32) {
	for e := uint32(2); e <= epoch; e++ {
		shift = max(e, (shift+h.Epochs[e-1].Ends.File)/epochStride+1) * epochStride
	}
	return shift
}

// name returns what replicas call a position's file. In the first epoch that is the source's own name.
func (h history) name(at stream.Position) string {
	return stream.Position{Base: h.Epochs[0].Start.Base, File: at.File + h.shift(at.Epoch)}.FileName()
}

// plainName is name, but never one that a later primary may have used too.
func (h history) plainName(at stream.Position) string {
	if at.Epoch == 1 && h.hasAlias(at.File) {
		at.File += epochStride
	}
	return h.name(at)
}

// hasAlias reports whether a file of the first epoch also goes by its number plus epochStride.
func (h history) hasAlias(file uint32) bool {
	return len(h.Epochs) > 1 && h.Epochs[1].Ends.File < epochStride && file < epochStride
}

func (h history) spell(at stream.Position) string {
	at.Base, at.File = h.Epochs[0].Start.Base, at.File+h.shift(at.Epoch)
	return at.Short()
}

// place is the reverse of name and of plainName.
func (h history) place(named stream.Position) (at stream.Position, ours bool) {
	at = named
	at.Epoch = uint32(len(h.Epochs))
	for h.shift(at.Epoch) > named.File {
		at.Epoch--
	}
	at.Base, at.File = h.Epochs[at.Epoch-1].Start.Base, named.File-h.shift(at.Epoch)
	if at.Epoch == 1 && at.File >= epochStride && h.hasAlias(at.File-epochStride) {
		at.File -= epochStride
	}
	return at, named.Base == h.Epochs[0].Start.Base
}

// checkUnfiltered fails where the agent has left something out. A replica would get the rest as if it were all.
func (h history) checkUnfiltered(at stream.Position) error {
	var filter archive.Filter
	for i, change := range h.Noted.Filters {
		// An agent that begins with a filter also blanks what its first file has before the start.
		if !at.Before(change.At) || i == 0 && !h.Epochs[0].Start.Before(change.At) {
			filter = change.Filter
		}
	}
	if flags := filter.String(); flags != "" {
		return stopf("the archive is not whole at %s, as the agent ran with %.120s, and a replica would silently "+
			"lack rows; run the agent without a filter, FLUSH BINARY LOGS, and load the replica from a later backup",
			h.spell(at), flags)
	}
	return nil
}

const reload = "load the replica anew from a backup of the primary"

func (h history) errDropped(at stream.Position) error {
	return stopf("the archive does not have %s, as retention has dropped it or it began later; its oldest file is %s; "+
		"%s, and mind --retain", h.name(at), h.name(h.Files()[0].End), reload)
}

func (h history) errBroken(e exit) error {
	what := "was replaced, and changes may be missing,"
	if e.next.Reset {
		what = "was reset, and its GTIDs began anew,"
	}
	return stopf("the source's log %s after %s; %s, or go on by position from %s if you know that it lacks nothing",
		what, h.spell(e.at), reload, h.spell(e.next.Start))
}

// errAbandoned takes what shows it: a position, or GTIDs.
func (h history) errAbandoned(e exit, has string) error {
	what := "the source lost when it went back to"
	if e.next.Promoted {
		what = "a failover abandoned, when the standby took over at"
	}
	return stopf("the replica has transactions that %s %s (it has %.100s); %s", what, h.spell(e.at), has, reload)
}
