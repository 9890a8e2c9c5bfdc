package bucket

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

const (
	// A recovery reads the commits since the last one that needed no pieces, so their number is bounded.
	mostCommitsWithPieces = 1200
	// With more changes than this, the catalog is written anew.
	mostChanges = 100
	// progressEvery is how often a long upload of many files is put on record, so that a restart goes on from there.
	progressEvery = 5 * time.Second
)

// pass is one cut on its way to the bucket.
type pass struct {
	*Copier
	cut  Cut
	time time.Time
	// whole has the items that the commit is to have in their last form, by its name. rest are those that grow.
	whole map[string]bool
	rest  []Item
	// unread is why a file is left out.
	unread error
}

func (c *Copier) pass(ctx context.Context, stopping bool) error {
	if c.last == nil {
		if err := c.attach(ctx); err != nil {
			return err
		}
	}
	p := &pass{Copier: c, time: time.Now().UTC(), whole: map[string]bool{}}
	var err error
	if p.cut, err = c.take(ctx); err != nil {
		return err
	}
	p.unread = p.cut.Lacks
	urgent := p.sort()
	c.countWaiting()
	if err := p.uploadFinals(ctx, urgent); err != nil {
		return err
	}
	if err := p.commitCut(ctx, stopping); err != nil {
		return err
	}
	c.countWaiting()
	if p.unread == nil {
		c.status.Update(func(s *Status) { s.Copied, s.Known = p.time, true })
		if p.cut.Copied != nil {
			p.cut.Copied()
		}
	}
	c.passed.Set(struct{}{})
	return cmp.Or(p.unread, c.anchor(ctx, p.cut.Seal))
}

func (c *Copier) countWaiting() {
	c.mu.Lock()
	waiting := slices.DeleteFunc(slices.Clone(c.finals), func(f final) bool { return c.current(c.files[f.name]) })
	c.mu.Unlock()
	var bytes int64
	for _, f := range waiting {
		if info, err := c.cache.Stat(c.pathOf(f.name)); err == nil {
			bytes += info.Size()
		}
	}
	c.status.Update(func(s *Status) { s.Waiting = bytes })
}

// sort returns the files that must be uploaded whole before the cut can be committed.
func (p *pass) sort() (urgent []final) {
	var finals []final
	for _, item := range p.cut.Items {
		if item.Final == "" {
			p.rest = append(p.rest, item)
			continue
		}
		f := final{p.nameOf(item.Final), item.Keep}
		finals = append(finals, f)
		switch {
		case item.Optional || p.uploaded(f.name) != nil || p.files[f.name] != nil && !p.isLost(p.files[f.name].Key):
		case p.nearlyHas(item): // Its last few bytes come first, and the other lane uploads it again as one object.
			p.rest = append(p.rest, item)
			continue
		default:
			urgent = append(urgent, f)
		}
		p.whole[f.name] = true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finals = finals
	return urgent
}

func (p *pass) nearlyHas(item Item) bool {
	g, has := p.last.Growing[p.nameOf(item.Path)]
	return has && item.Size > 4*mostPieceBytes && g.Sum.Size > item.Size/4*3
}

func (p *pass) uploadFinals(ctx context.Context, urgent []final) error {
	for len(urgent) > 0 {
		group, running := errgroup.WithContext(ctx)
		group.SetLimit(uploads)
		var unread sync.Once
		for began := time.Now(); len(urgent) > 0 && time.Since(began) < progressEvery && running.Err() == nil; {
			f := urgent[0]
			urgent = urgent[1:]
			group.Go(func() error {
				err := p.stage(running, f)
				// One file that is lost or damaged must not keep all else from the bucket.
				if errors.Is(err, errUnreadable) && !errors.Is(err, disk.ErrAway) {
					unread.Do(func() { p.unread = err })
					return nil
				}
				return err
			})
		}
		if err := cmp.Or(group.Wait(), ctx.Err()); err != nil || len(urgent) == 0 {
			return err
		}
		if err := p.commit(ctx, p.last.successor(), p.stagedAhead()); err != nil {
			return err
		}
		p.countWaiting()
	}
	return nil
}

// stagedAhead returns the staged files, for a commit that keeps the last cut.
func (p *pass) stagedAhead() catalog {
	p.mu.Lock()
	defer p.mu.Unlock()
	changes := catalog{}
	for name, f := range p.staged {
		changes[name] = f
		if earlier := p.files[name]; earlier != nil && !earlier.Ahead {
			changes[name] = f.inCut()
		}
	}
	return changes
}

func (f file) inCut() *file {
	f.Ahead = false
	return &f
}

// changes returns what the catalog needs, to be that of the cut.
func (p *pass) changes() catalog {
	p.mu.Lock()
	defer p.mu.Unlock()
	changes := catalog{}
	for name, f := range p.files {
		if !p.whole[name] && !p.isUnknown(name) || p.lost[f.Key] {
			changes[name] = nil
		} else if f.Ahead && p.whole[name] {
			changes[name] = f.inCut()
		}
	}
	listed := func(name string) bool {
		return slices.ContainsFunc(p.finals, func(f final) bool { return f.name == name })
	}
	for name, f := range p.staged {
		if p.whole[name] {
			changes[name] = f.inCut()
		} else if !listed(name) {
			delete(p.staged, name)
			p.litter = true
		}
	}
	return changes
}

func (p *pass) isUnknown(name string) bool {
	return slices.ContainsFunc(p.cut.Unknown, func(folder string) bool {
		return strings.HasPrefix(name, p.nameOf(folder)+"/")
	})
}

func (p *pass) commitCut(ctx context.Context, stopping bool) error {
	next := p.last.successor()
	next.Cut, next.Stopped = p.time, stopping
	if err := p.grow(ctx, next); err != nil {
		return err
	}
	changes := p.changes()
	same := func(a, b growing) bool {
		return a.Edition == b.Edition && a.Sum == b.Sum &&
			slices.EqualFunc(a.Parts, b.Parts, func(a, b part) bool { return a.Key == b.Key })
	}
	if len(changes) > 0 || stopping || !maps.EqualFunc(next.Growing, p.last.Growing, same) || p.last.Cut.IsZero() ||
		next.Since != p.last.Since {
		return p.commit(ctx, next, changes)
	}
	p.mu.Lock()
	due := p.wanted || time.Since(p.last.begun) > heartbeat
	p.mu.Unlock()
	if !due {
		return nil
	}
	// The bucket lacks nothing, whatever becomes of this commit.
	p.status.Update(func(s *Status) { s.Copied = p.time })
	return p.commit(ctx, next, changes)
}

// commit writes the next one, unless another mirror has written since the last.
func (c *Copier) commit(ctx context.Context, next *commit, changes catalog) error {
	c.mu.Lock()
	next.begun, c.wanted = time.Now(), false
	next.Owner, next.Keys, next.Swept = c.owner, c.keys, c.swept
	stale := next.Catalog.Key != "" && !c.sound(next.Catalog)
	c.mu.Unlock()
	maps.Copy(next.Changed, changes)
	if len(next.Changed) > mostChanges || stale {
		release, err := c.writeCatalog(ctx, next)
		defer release()
		if err != nil {
			return err
		}
	}
	// A free number is not enough: the commit that had it may have been swept.
	newest, err := c.newest(ctx, true)
	if err != nil {
		return err
	}
	number := commitNumber(newest.Key) // Under a lock, one that has been deleted is still there.
	if number > c.last.Number || number < c.last.Number && c.last.ref.Version == "" {
		c.detach()
		return fmt.Errorf("%s has changed since this mirror last wrote it, and is being read again",
			c.Objects.Address())
	}
	if err := c.put(ctx, next); err != nil { // If it has arrived all the same, the next try finds it.
		return err
	}
	c.adopt(next, changes)
	return nil
}

func (c *Copier) writeCatalog(ctx context.Context, next *commit) (release func(), err error) {
	key, k, release := c.hold("catalog")
	files := maps.Clone(c.files)
	files.apply(next.Changed)
	text, err := json.Marshal(files)
	if err == nil {
		next.Catalog, err = c.upload(ctx, k, key, bytes.NewReader(text), int64(len(text)), true)
	}
	next.Changed = nil
	return release, err
}

// adopt takes in a commit that the bucket has.
func (c *Copier) adopt(next *commit, changes catalog) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.litter = c.litter || next.Since != c.last.Since || next.Catalog.Key != c.last.Catalog.Key
	for name, g := range c.last.Growing {
		_, stays := next.Growing[name]
		c.litter = c.litter || !stays && len(g.Parts) > 0
	}
	for name, f := range changes {
		c.litter = c.litter || c.files[name] != nil && (f == nil || f.Key != c.files[name].Key)
		if staged := c.staged[name]; f != nil && staged != nil && staged.Key == f.Key {
			delete(c.staged, name)
		}
	}
	if next.Since != c.last.Since {
		delete(c.lost, commitsFolder)
	}
	if next.Cut != c.last.Cut {
		clear(c.stagedParts)
	}
	next.Pieces = nil
	c.last = next
	c.files.apply(changes)
	c.committed.Set(next.Number)
}
