package recorder

import (
	"context"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// expiryPause gathers the records that expire one after another.
const expiryPause = time.Second

// upkeep is the state of removing what is no longer wanted.
type upkeep struct {
	backfilling   *progress.Task
	backfillClock *archive.Clock

	// nextExpiry holds only if expiryKnown does.
	nextExpiry, lastExpiry time.Time
	expiryKnown            bool
	// expiredBytes have gone since the disk space was last freed.
	expiredBytes int64

	reclaiming reclaiming
}

// reclaiming runs beside the recorder, as it rewrites the whole trail.
type reclaiming struct {
	done   chan struct{}
	cancel context.CancelFunc
	err    error
	// revision is that of the rules whose purge it frees, and erasures counts those that it does.
	revision, erasures int
}

// noteKept is told of each record that is written. One that is newer than the oldest can expire sooner, at a lower age.
func (r *recorder) noteKept(readAt time.Time) {
	for _, age := range r.ages {
		if due := readAt.Add(age); r.nextExpiry.IsZero() || due.Before(r.nextExpiry) {
			r.nextExpiry = due
		}
	}
}

func (r *recorder) expiryDue() <-chan time.Time {
	if r.nextExpiry.IsZero() {
		return nil
	}
	return time.After(max(time.Until(r.nextExpiry), time.Until(r.lastExpiry.Add(expiryPause))))
}

// expire looks at each record once for each age at which some rule lets records go.
func (r *recorder) expire(context.Context) (did bool, err error) {
	now := time.Now()
	if r.expiryKnown && (r.nextExpiry.IsZero() || now.Before(r.nextExpiry) || now.Sub(r.lastExpiry) < expiryPause) {
		return false, nil
	}
	cursors := map[time.Duration]trail.Cursor{}
	r.nextExpiry, r.lastExpiry, r.expiryKnown = time.Time{}, now, true
	for _, age := range r.ages {
		sifted, err := r.Trail.Sift(r.bookmark.Expired[age], now.Add(-age), r.judge(now))
		if err == nil {
			err = r.Trail.Commit() // The next age may meet the same chunks.
		}
		if err != nil {
			return false, err
		}
		due := sifted.Oldest.Add(age)
		if sifted.More {
			due, r.expiryKnown = now.Add(-age), false
		}
		if (sifted.More || !sifted.Oldest.IsZero()) && (r.nextExpiry.IsZero() || due.Before(r.nextExpiry)) {
			r.nextExpiry = due
		}
		did = did || !slices.Equal(sifted.Next, r.bookmark.Expired[age])
		cursors[age], r.expiredBytes = sifted.Next, r.expiredBytes+sifted.Freed
	}
	r.bookmark.Expired = cursors
	// The store frees space by itself as it is written. One that is not written needs telling.
	if did && r.expiryKnown && r.expiredBytes > r.Trail.Stored()/2 {
		r.bookmark.Reclaim = true
	}
	return did, nil
}

func (r *recorder) reclaim(ctx context.Context) (bool, error) {
	job := &r.reclaiming
	if job.done == nil {
		if !r.bookmark.Reclaim || r.bookmark.Revising() {
			return false, nil
		}
		if err := r.Trail.Tidy(); err != nil {
			return false, err
		}
		r.expiredBytes, job.done, job.revision = 0, make(chan struct{}), r.bookmark.Revision
		job.erasures = r.bookmark.Erasures
		ctx, job.cancel = context.WithCancel(ctx)
		free := r.Trail.Reclaim
		if r.bookmark.Scrub {
			free = r.Trail.Scrub
		}
		go func() {
			defer close(job.done)
			job.err = free(ctx)
		}()
	}
	select {
	case <-job.done:
		job.cancel()
		b := &r.bookmark
		b.Scrub = job.erasures != b.Erasures
		job.done, b.Reclaim = nil, job.revision != b.Revision || b.Scrub
		return true, job.err
	default:
		return false, nil
	}
}

func (r *recorder) stopUpkeep() {
	r.endBackfillTask()
	if r.reclaiming.done != nil {
		r.reclaiming.cancel()
		<-r.reclaiming.done
	}
}
