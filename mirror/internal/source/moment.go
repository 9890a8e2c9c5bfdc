package source

import (
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Locate turns a position or a time into a position. With neither, it is the end of the archive.
func (l Timeline) Locate(at string) (stream.Position, error) {
	at = strings.TrimSpace(at)
	if at == "" {
		return l.End, nil
	}
	if period, err := when.ParsePeriod(at, time.Now()); err == nil {
		return l.lastDefinitionBefore(period.Start)
	}
	typed, err := stream.ParseTyped(at)
	if err != nil {
		return typed,
			fmt.Errorf("--at %q is neither a position, such as binlog.000007:4711 or epoch-3/binlog.000007:4711, "+
				"nor a time, such as 2026-03-01 14:00 or 2h", at)
	}
	position, err := l.Place(typed)
	if err != nil {
		return position, fmt.Errorf("--at: %w", err)
	}
	return position, nil
}

// lastDefinitionBefore returns a position at which tables were as they were at the moment.
func (l Timeline) lastDefinitionBefore(moment time.Time) (stream.Position, error) {
	start, at := l.epochAt(moment).Start, l.End
	if start.Epoch < at.Epoch {
		at = l.Epochs[start.Epoch].Ends
	}
	clock := l.Archive.NewClock()
	err := EachOf(l.Queue.Definitions, start.At(l.Engine.Format().FirstEvent()),
		func(txn stream.Transaction) (bool, error) {
			later, err := l.mayBeLater(txn, moment, clock)
			if later && txn.Begin.Before(at) {
				at = txn.Begin
			}
			return txn.Begin.Before(at), err
		})
	return at, err
}

const TimeLayout = "2006-01-02 15:04:05.999999 UTC"

// Named returns the place that a position or a GTID names. Either may have an epoch in front.
// The flag is the one that it was given with.
func (l Timeline) Named(flag, text string) (stream.Position, error) {
	epoch, rest, err := stream.CutEpoch(text)
	if err != nil {
		return stream.Position{}, refusal.Invalid.Wrap(err)
	}
	if gtid, is := l.Engine.ParseGTID(rest); is {
		return l.afterGTID(gtid, epoch)
	}
	typed, err := stream.ParseTyped(text)
	if err != nil {
		return typed, refusal.Invalid.Errorf("%s %q is not a time (2026-03-01 14:00, in UTC), "+
			"a position (binlog.000007:4711, or epoch-3/binlog.000007:4711) or a GTID", flag, text)
	}
	return l.Place(typed)
}
