package audit

import (
	"context"
	"errors"
	"time"
)

// Pinned returns the query with each time that depends on the present, such as 1h or today, as the instant that it means now.
// What is no time stays, for Compile to refuse.
func (q Query) Pinned(now time.Time) Query {
	now = now.Truncate(time.Microsecond)
	pin := func(text string, bound func(now time.Time) time.Time) string {
		const daysLater = 49 * time.Hour
		if at := bound(now); !at.Equal(bound(now.Add(daysLater))) {
			return at.UTC().Format(time.RFC3339Nano)
		}
		return text
	}
	q.Since = pin(q.Since, func(now time.Time) time.Time {
		f, _ := Query{Since: q.Since}.Compile(now)
		return f.since
	})
	q.Until = pin(q.Until, func(now time.Time) time.Time {
		f, _ := Query{Until: q.Until}.Compile(now)
		return f.until
	})
	return q
}

// End returns a place after all that the view holds, and before any transaction that follows.
func (v *View) End(ctx context.Context) (end Place, err error) {
	err = v.scanBack(ctx, All(), nil, func(group Key, _ func(func(Hit) error) error) error {
		if end = group.Place(); !group.IsNote() {
			end = end.withOffset(end.offset() + 1)
		}
		return ErrEnough
	})
	if errors.Is(err, ErrEnough) {
		return end, nil
	}
	return end, err
}
