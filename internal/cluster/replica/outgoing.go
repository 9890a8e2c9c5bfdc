package replica

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/watch"
)

const (
	// aheadBytes is how far a staged file may be written beyond what a majority has.
	aheadBytes = 32 << 20
	// giveUpAfter is how long a majority may get no further.
	giveUpAfter = 30 * time.Second
	// stragglersGrace is how long the rest are waited for, since a node stops serving while it lacks a file.
	stragglersGrace = 5 * time.Second
	askAgainAfter   = 250 * time.Millisecond
)

// Followers are the other members, as a leader sees them.
type Followers interface {
	IDs() []string
	// Upgraded reports whether each is known to run this release, or a later one.
	Upgraded() bool
	// Stage calls Folder.Stage on one.
	Stage(ctx context.Context, id string, file Staged) (Held, error)
	// Majority reports whether the leader, and the followers for which has is true, make one.
	Majority(has func(id string) bool) bool
	// Check returns an error if it is no use waiting for them.
	Check() error
}

// Upgrading serves disk.Upgrading.
func (w *Writer) Upgrading() bool { return w.Followers != nil && !w.Followers.Upgraded() }

// CreateImmutable implements disk.ImmutableCreator. An earlier release would stop at the entry that places the file,
// so the log carries it for as long as a member may run one.
func (w *Writer) CreateImmutable(place string) (disk.Immutable, error) {
	name, shared := w.folder.nameOf(place)
	if !shared || w.Followers == nil || w.Upgrading() {
		return disk.Create(w, place)
	}
	o := &outgoing{writer: w, name: name, file: Staged{ID: rand.Text()}, hash: sha256.New(), fed: map[string]bool{}}
	w.outgoing.Store(o.file.ID, true)
	var err error
	if o.part, err = w.folder.staging.create(o.file.ID); err != nil {
		w.outgoing.Delete(o.file.ID)
		return nil, err
	}
	o.life, o.end = context.WithCancel(context.Background())
	return o, nil
}

// InUse is for Folder.Sweep. It holds only if the node is found to lead afterwards.
func (w *Writer) InUse() (used InUse) {
	for id := range w.outgoing.Range {
		used.IDs = append(used.IDs, id.(string))
	}
	used.Index = w.folder.applied.Get()
	return used
}

// outgoing is a file that the leader stages, and that its followers fetch meanwhile.
type outgoing struct {
	writer *Writer
	name   string
	file   Staged
	hash   hash.Hash
	// part is nil once it has been closed.
	part vfs.File

	// offered is as much as the followers may fetch.
	offered watch.Value[Staged]
	// answers has the last of each follower. The map is replaced, and never changed.
	answers watch.Value[map[string]answer]
	fed     map[string]bool
	feeding sync.WaitGroup
	life    context.Context
	end     context.CancelFunc
}

type answer struct {
	Held
	err error
}

func (o *outgoing) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		unsynced := int(o.file.Size - o.offered.Get().Size)
		piece := data[written:min(len(data), written+syncBytes-unsynced)]
		if _, err := o.part.WriteAt(piece, o.file.Size); err != nil {
			return written, err
		}
		_, _ = o.file.Write(piece) // Neither ever fails.
		_, _ = o.hash.Write(piece)
		written += len(piece)
		if unsynced+len(piece) == syncBytes {
			err = o.SyncData()
		}
	}
	return written, err
}

func (o *outgoing) SyncData() error {
	if err := o.part.SyncData(); err != nil {
		return err
	}
	o.offered.Set(o.file)
	return o.awaitMajority(func(h Held) bool { return h.Bytes >= o.file.Size-aheadBytes })
}

// Sync puts the file in place on all nodes.
func (o *outgoing) Sync() error {
	part := o.part
	o.part = nil
	if err := errors.Join(part.Sync(), part.Close()); err != nil {
		return err
	}
	if err := o.writer.folder.staging.complete(o.file.ID); err != nil {
		return err
	}
	o.file.SHA256 = o.hash.Sum(nil)
	o.offered.Set(o.file)
	whole := func(h Held) bool { return h.Whole }
	if err := o.awaitMajority(whole); err != nil {
		return err
	}
	grace, cancel := context.WithTimeout(o.life, stragglersGrace)
	defer cancel()
	_, _ = o.answers.Wait(grace, func(answers map[string]answer) bool { // They can fetch it later.
		return !slices.ContainsFunc(o.writer.Followers.IDs(), func(id string) bool {
			return !answers[id].Whole && answers[id].err == nil
		})
	})
	if err := o.awaitMajority(whole); err != nil { // The voters may be others by now.
		return err
	}
	return o.writer.commit(change{kind: removing, path: o.name}, placingOf(o.name, o.file))
}

// Close leaves what is staged to Sweep, but for a part: its room may be needed at once.
func (o *outgoing) Close() (err error) {
	o.end()
	o.feeding.Wait()
	if o.part != nil {
		err = errors.Join(o.part.Close(), o.writer.folder.staging.drop(o.file.ID+partSuffix))
		o.part = nil
	}
	o.writer.outgoing.Delete(o.file.ID)
	return err
}

func (o *outgoing) awaitMajority(enough func(Held) bool) error {
	followers := o.writer.Followers
	// A follower that begins again and again gets no further.
	furthest, advanced := map[string]int64{}, time.Now()
	for {
		for _, id := range followers.IDs() {
			if !o.fed[id] {
				o.fed[id] = true
				o.feeding.Go(func() { o.feed(id) })
			}
		}
		answers, changed := o.answers.Watch()
		if followers.Majority(func(id string) bool { return enough(answers[id].Held) }) {
			return nil
		}
		for id, last := range answers {
			if last.Bytes > furthest[id] {
				furthest[id], advanced = last.Bytes, time.Now()
			}
		}
		if time.Since(advanced) > giveUpAfter {
			return o.notTaken(answers)
		}
		select {
		case <-changed:
		case <-time.After(askAgainAfter):
		}
		if err := followers.Check(); err != nil {
			return err
		}
	}
}

func (o *outgoing) notTaken(answers map[string]answer) error {
	causes := ""
	for _, id := range slices.Sorted(maps.Keys(answers)) {
		if err := answers[id].err; err != nil {
			causes += fmt.Sprintf(" (%v)", err)
		}
	}
	return fmt.Errorf("no majority of the nodes has taken more of %s for %s%s; see `afterimage cluster status`",
		o.writer.folder.place(o.name), giveUpAfter, causes)
}

// feed has one follower fetch what is offered.
func (o *outgoing) feed(id string) {
	for last := (answer{}); !last.Whole; {
		file, err := o.offered.Wait(o.life, func(file Staged) bool {
			return file.SHA256 != nil || file.Size > last.Bytes
		})
		if err != nil || o.life.Err() != nil {
			return
		}
		last.Held, last.err = o.writer.Followers.Stage(o.life, id, file)
		o.answers.Update(func(answers *map[string]answer) {
			next := map[string]answer{}
			maps.Copy(next, *answers)
			next[id], *answers = last, next
		})
		if last.err != nil {
			retry.Pause(o.life, askAgainAfter)
		}
	}
}
