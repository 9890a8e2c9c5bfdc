package bucket

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/afterimage-db/afterimage/internal/store/object"
)

const (
	// sweepEvery is how often the bucket is looked through though nothing has been let go.
	sweepEvery = time.Hour
	// After a sweep comes a rest of this for each object that it has listed.
	restPerObject = 10 * time.Millisecond
	// commitsPerSweep is how many are deleted at once.
	commitsPerSweep = 5000
)

// sweepIfDue deletes the objects that the copy no longer needs, and finds those that have gone missing.
func (u *upkeep) sweepIfDue(ctx context.Context) error {
	u.mu.Lock()
	due := u.last != nil && time.Now().After(u.nextSweep) && (u.litter || time.Since(u.lastSweep) > sweepEvery)
	u.litter = u.litter && !due
	u.mu.Unlock()
	if !due {
		return nil
	}
	err := u.sweepFiles(ctx)
	if err == nil {
		err = errors.Join(u.sweepCommits(ctx), u.sweepAnchors(ctx), u.Objects.AbortUploads(ctx, filesFolder,
			func() (func(string) bool, error) {
				needed, err := u.neededAfterCommit(ctx)
				return func(key string) bool { return needed[key] }, err
			}))
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.litter, u.lastSweep = u.litter || err != nil, time.Now()
	return err
}

// committedKeys returns those that the last commit names. The caller holds mu.
func (c *Copier) committedKeys() map[string]bool {
	named := map[string]bool{}
	if c.last == nil {
		return named
	}
	if c.last.Catalog.Key != "" {
		named[c.last.Catalog.Key] = true
	}
	for _, f := range c.files {
		named[f.Key] = true
	}
	addParts(named, c.last.Growing)
	return named
}

func addParts(named map[string]bool, files map[string]growing) {
	for _, g := range files {
		for _, p := range g.Parts {
			named[p.Key] = true
		}
	}
}

// neededAfterCommit waits for a commit that was begun after the call. That proves the prefix to have been this mirror's
// until then, so that whatever was listed before is no successor's.
func (c *Copier) neededAfterCommit(ctx context.Context) (map[string]bool, error) {
	called := time.Now()
	patient, cancel := context.WithTimeout(ctx, 4*heartbeat)
	defer cancel()
	for {
		_, committed := c.committed.Watch()
		c.mu.Lock()
		if c.last != nil && c.last.Number == c.committed.Get() && c.last.begun.After(called) {
			defer c.mu.Unlock()
			needed := c.committedKeys()
			maps.Copy(needed, c.uploading)
			addParts(needed, c.stagedParts)
			for _, f := range c.staged {
				needed[f.Key] = true
			}
			return needed, nil
		}
		c.wanted = true
		c.mu.Unlock()
		select {
		case <-committed:
		case <-patient.Done():
			return nil, errors.New("what the bucket no longer needs is not being deleted, as nothing can be committed")
		}
	}
}

func (u *upkeep) sweepFiles(ctx context.Context) error {
	u.mu.Lock()
	unseen := u.committedKeys()
	u.mu.Unlock()
	var spare []object.Ref
	count := 0
	for listed, err := range u.Objects.List(ctx, object.Listing{Folder: filesFolder}) {
		if err != nil {
			return err
		}
		if _, named := unseen[listed.Key]; named {
			unseen[listed.Key] = false
		} else if u.unlocked(listed) && ownKey.MatchString(listed.Key) {
			spare = append(spare, listed.Ref)
		}
		count++
	}
	u.nextSweep = time.Now().Add(time.Duration(count) * restPerObject)
	for key, missing := range unseen {
		if missing {
			u.lose(key)
		}
	}
	if len(spare) == 0 {
		return nil
	}
	needed, err := u.neededAfterCommit(ctx)
	for i := 0; i < len(spare) && err == nil; i++ {
		if !needed[spare[i].Key] {
			err = u.removeFile(ctx, spare[i])
		}
	}
	return err
}

// removeFile leaves no stub that leads nowhere: one whose file has been uploaded again is first pointed there.
func (u *upkeep) removeFile(ctx context.Context, ref object.Ref) error {
	name := nameIn(ref.Key)
	if stub, err := u.cache.stub(u.pathOf(name)); err == nil && stub.Key == ref.Key {
		u.mu.Lock()
		now := u.files[name]
		u.mu.Unlock()
		if now == nil {
			return nil
		}
		if err := u.cache.evict(u.pathOf(name), now.Object); err != nil {
			return err
		}
	}
	return u.remove(ctx, ref)
}

func (u *upkeep) unlocked(listed object.Listed) bool {
	return u.Objects.Lock() == 0 || time.Since(listed.Written) > u.Objects.Lock()+2*time.Second
}

// remove passes over a version that an earlier, longer lock still holds.
func (u *upkeep) remove(ctx context.Context, ref object.Ref) error {
	if err := u.Objects.Remove(ctx, ref); !errors.Is(err, object.ErrLocked) {
		return err
	}
	return nil
}

// sweepCommits deletes the oldest. No later commit can need them, whoever writes that.
func (u *upkeep) sweepCommits(ctx context.Context) error {
	u.mu.Lock()
	if u.last == nil {
		u.mu.Unlock()
		return nil
	}
	since, newest, upTo := u.last.Since, u.last.Number, min(u.last.Since, u.swept+commitsPerSweep)
	u.mu.Unlock()
	if err := u.findLostCommits(ctx, since, newest); err != nil {
		return err
	}
	left := upTo
	for listed, err := range u.Objects.List(ctx, object.Listing{Folder: commitsFolder, After: commitKey(upTo)}) {
		switch number := commitNumber(listed.Key); {
		case err != nil:
			return err
		case number == 0:
		case !u.unlocked(listed):
			left = number
		default:
			if err := u.Objects.Remove(ctx, listed.Ref); errors.Is(err, object.ErrLocked) {
				left = number
			} else if err != nil {
				return err
			}
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.swept, u.litter = left, u.litter || left == upTo && upTo < since
	return nil
}

// findLostCommits has the next commit do without the earlier ones, if one that a recovery would read has gone.
func (u *upkeep) findLostCommits(ctx context.Context, since, newest int64) error {
	found := map[int64]bool{}
	for listed, err := range u.Objects.List(ctx, object.Listing{Folder: commitsFolder, After: commitKey(newest + 1)}) {
		if err != nil {
			return err
		}
		if number := commitNumber(listed.Key); number >= since {
			found[number] = true
		} else if number > 0 {
			break
		}
	}
	if since > 0 && int64(len(found)) <= newest-since {
		u.lose(commitsFolder)
	}
	return nil
}
