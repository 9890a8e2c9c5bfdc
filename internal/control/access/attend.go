package access

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// ErrGrantEnded ends a request that was let through by a grant.
var ErrGrantEnded = refusal.Forbidden.Errorf("the grant has expired or been ended; " +
	"to go on, ask an admin or an auditor for another, with `afterimage user grant`")

// reliance has the sources that a request reads under a grant. The rest of an operator's work, such as a failover,
// relies on none, and so does not end with one.
type reliance = watch.Value[[]string]

type relianceKey struct{}

// Attend returns a context that works for a caller. It ends when the caller is revoked, or a grant ends on which it
// has relied, so that no stream outlasts its right.
func (g *Gate) Attend(ctx context.Context, caller Caller) (_ context.Context, release func()) {
	relied := &reliance{}
	ctx = context.WithValue(context.WithValue(ctx, callerKey{}, caller), relianceKey{}, relied)
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ctx.Err() == nil {
			users, changed := g.Users()
			sources, widened := relied.Watch()
			signIns, vouched := g.SignIns.Watch()
			if !g.Holds(caller) {
				cancel(ErrRevoked)
			}
			var expiry, lapse <-chan time.Time
			if s, open := signIns[caller.SignIn()]; open {
				lapse = time.After(min(time.Until(s.Voucher.Until), time.Minute))
			}
			if len(sources) > 0 {
				left := time.Until(firstEnd(users[caller.Name].Grants, sources))
				if left <= 0 {
					cancel(ErrGrantEnded)
				}
				expiry = time.After(min(left, time.Minute)) // A timer does not follow a clock that is set.
			}
			select {
			case <-changed:
			case <-widened:
			case <-expiry:
			case <-vouched:
			case <-lapse:
			case <-ctx.Done():
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// firstEnd returns when the first of some sources is no longer open.
func firstEnd(grants Grants, sources []string) time.Time {
	ends := make([]time.Time, len(sources))
	for i, source := range sources {
		ends[i] = grants.until(source)
	}
	return slices.MinFunc(ends, time.Time.Compare)
}

// rely has a context from Attend end with the grants for a source.
func rely(ctx context.Context, source string) {
	if relied, attended := ctx.Value(relianceKey{}).(*reliance); attended && !slices.Contains(relied.Get(), source) {
		relied.Update(func(sources *[]string) { *sources = append(slices.Clip(*sources), source) })
	}
}

// reliesOn reports whether a request has been let through to a source by a grant.
func reliesOn(ctx context.Context, source string) bool {
	relied, attended := ctx.Value(relianceKey{}).(*reliance)
	return attended && slices.Contains(relied.Get(), source)
}

// Revoked returns ErrRevoked or ErrGrantEnded once a context from Attend has ended for that reason.
func Revoked(ctx context.Context) error {
	for _, reason := range []error{ErrRevoked, ErrGrantEnded} {
		if errors.Is(context.Cause(ctx), reason) {
			return reason
		}
	}
	return nil
}
