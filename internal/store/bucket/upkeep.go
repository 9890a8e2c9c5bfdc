package bucket

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/store/object"
)

// upkeep is the lane that nothing waits for.
type upkeep struct {
	*Copier
	// away says of each object that has been looked at whether its file has left the disk.
	away map[string]bool
	// nextSweep is the earliest time for one, and lastSweep when one last ended.
	nextSweep, lastSweep time.Time
}

func (c *Copier) keepUp(ctx context.Context) {
	u := &upkeep{Copier: c, away: map[string]bool{}}
	for _, passed := c.passed.Watch(); ; {
		select {
		case <-passed:
		case <-ctx.Done():
			return
		}
		_, passed = c.passed.Watch()
		err := u.round(ctx)
		if ctx.Err() == nil {
			c.status.Update(func(s *Status) { s.Trouble = err })
		}
	}
}

// uploadFor is how long uploads go on before the disk gets its turn.
const uploadFor = 10 * time.Second

func (u *upkeep) round(ctx context.Context) error {
	waiting, err := u.makeRoom(ctx)
	var unread error
	for began := time.Now(); len(waiting) > 0 && time.Since(began) < uploadFor; waiting = waiting[1:] {
		failure := u.stage(ctx, waiting[0])
		if failure != nil && !errors.Is(failure, errUnreadable) {
			return errors.Join(err, failure)
		}
		if _, gone := u.cache.Stat(u.pathOf(waiting[0].name)); gone == nil { // Else it has been deleted meanwhile.
			unread = cmp.Or(unread, failure)
		}
	}
	return errors.Join(err, unread, u.sweepIfDue(ctx))
}

// cached is a file that is both on the disk and in the bucket.
type cached struct {
	final
	*file
}

// stock is what the files take, and where.
type stock struct {
	cached         []cached
	waiting        []final
	Stored, Cached int64
	err            error
}

func (u *upkeep) takeStock() (s stock) {
	u.mu.Lock()
	if u.last != nil {
		for _, g := range u.last.Growing {
			s.Cached, s.Stored = s.Cached+g.Sum.Size, s.Stored+g.Sum.Size
		}
	}
	var others []final
	for _, f := range u.finals {
		if committed := u.files[f.name]; !u.current(committed) || committed.Ahead {
			others = append(others, f)
		} else if s.Stored += committed.Stored; !u.away[committed.Key] {
			s.cached = append(s.cached, cached{f, committed})
		}
	}
	maps.DeleteFunc(u.away, func(key string, _ bool) bool {
		f := u.files[nameIn(key)]
		return f == nil || f.Key != key
	})
	u.mu.Unlock()
	for _, f := range others {
		info, err := u.cache.Stat(u.pathOf(f.name))
		if err != nil {
			continue // It has been deleted since the cut.
		}
		if u.cache.isLocal(u.pathOf(f.name)) {
			s.Cached += info.Size()
		}
		if u.uploaded(f.name) == nil {
			s.waiting = append(s.waiting, f)
		}
	}
	s.cached = slices.DeleteFunc(s.cached, func(c cached) bool {
		if _, asked := u.away[c.Key]; asked {
			return false
		}
		if u.cache.isLocal(u.pathOf(c.name)) {
			u.away[c.Key] = false
			return false
		}
		s.err = cmp.Or(s.err, u.follow(c))
		return true
	})
	for _, c := range s.cached {
		s.Cached += c.Size
	}
	return s
}

// follow points the stub of a file at its object, which may have been uploaded anew.
func (u *upkeep) follow(c cached) error {
	if s, err := u.cache.stub(u.pathOf(c.name)); err != nil || s.Key != c.Key || s.Address != u.Objects.Address() {
		if err := u.cache.evict(u.pathOf(c.name), c.Object); err != nil {
			return err
		}
	}
	u.away[c.Key] = true
	return nil
}

// makeRoom takes files off the disk until they fit the cache. It returns those that have yet to be uploaded.
func (u *upkeep) makeRoom(ctx context.Context) (waiting []final, err error) {
	s := u.takeStock()
	if s.Cached > u.cacheSize {
		slices.SortStableFunc(s.cached, func(a, b cached) int {
			return cmp.Or(cmp.Compare(a.keep, b.keep), a.Uploaded.Compare(b.Uploaded))
		})
	}
	for i := 0; i < len(s.cached) && s.cached[i].keep < ForNow && s.Cached > u.cacheSize && err == nil; i++ {
		c := s.cached[i]
		if err = u.Objects.Confirm(ctx, c.Ref); errors.Is(err, object.ErrMissing) {
			u.lose(c.Key)
			err = nil
		} else if err == nil {
			if err = u.cache.evict(u.pathOf(c.name), c.Object); err == nil {
				u.away[c.Key], s.Cached = true, s.Cached-c.Size
			}
		}
	}
	u.status.Update(func(status *Status) {
		status.Stored, status.Cached, status.Counted = s.Stored, s.Cached, true
	})
	return s.waiting, cmp.Or(err, s.err)
}

// lose has what an object held uploaded again.
func (c *Copier) lose(key string) {
	c.log.Warn("an object has gone from the bucket, and is uploaded again if this disk has its file",
		"object", c.Objects.Place(key))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lost[key] = true
}
