package queue

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// Standby names the cursor of a source's default standby, whose key is the prefix alone, and begins the others' names.
const Standby = "standby"

// Cursor is how far one consumer has come, as last seen. It outlasts a restart, though a crash may
// set it back. The zero Cursor belongs to no queue, and is kept in memory.
type Cursor struct {
	store    *disk.Refilling
	key      []byte
	at       watch.Value[stream.Position]
	released atomic.Bool
}

// Position returns the end of the last transaction that the consumer has, or zero.
func (c *Cursor) Position() stream.Position { return c.at.Get() }

// Move sets the position, forwards or back.
func (c *Cursor) Move(to stream.Position) error {
	c.at.Set(to)
	if c.store == nil {
		return nil
	}
	return c.store.Use(c.save)
}

// Release takes the cursor out of Oldest, for as long as it has no consumer.
func (c *Cursor) Release() { c.released.Store(true) }

// Hold undoes Release.
func (c *Cursor) Hold() { c.released.Store(false) }

func (c *Cursor) save(store *disk.Store) error {
	stored, err := json.Marshal(c.Position())
	if err != nil {
		return err
	}
	return store.Set(c.key, stored)
}

// cursors are a queue's, by name.
type cursors struct {
	mu      sync.Mutex
	stored  map[string]*Cursor
	tracked map[string]func() stream.Position
}

// Cursor returns the cursor of a name. A new one is at zero, and so holds all of the log.
func (q *Queue) Cursor(name string) *Cursor {
	q.cursors.mu.Lock()
	defer q.cursors.mu.Unlock()
	c := q.cursors.stored[name]
	if c == nil {
		c = &Cursor{store: q.store, key: []byte{cursorPrefix}}
		if name != Standby {
			c.key = append(c.key, name...)
		}
		q.cursors.stored[name] = c
	}
	return c
}

// StandbyCursor returns the cursor of the standby with a name.
func (q *Queue) StandbyCursor(name string) *Cursor {
	return q.Cursor(path.Join(Standby, archive.StoredStandby(name)))
}

// ReleaseStandbys releases the cursors of all standbys, as some may have been removed since they were stored.
func (q *Queue) ReleaseStandbys() {
	q.cursors.mu.Lock()
	defer q.cursors.mu.Unlock()
	for name, c := range q.cursors.stored {
		if name == Standby || path.Dir(name) == Standby {
			c.Release()
		}
	}
}

// Track adds the cursor of a consumer that stores its own position, so that there is no second copy.
func (q *Queue) Track(name string, position func() stream.Position) {
	q.cursors.mu.Lock()
	defer q.cursors.mu.Unlock()
	q.cursors.tracked[name] = position
}

// Oldest returns the least of the cursors. Retention must keep what Needed says of it.
func (q *Queue) Oldest() stream.Position {
	positions := []stream.Position{q.progress.Get().Committed}
	stored, tracked := q.cursors.list()
	for _, c := range stored {
		if !c.released.Load() {
			positions = append(positions, c.Position())
		}
	}
	for _, position := range tracked {
		positions = append(positions, position())
	}
	return slices.MinFunc(positions, stream.Position.Compare)
}

func (c *cursors) list() (stored []*Cursor, tracked []func() stream.Position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.stored)), slices.Collect(maps.Values(c.tracked))
}

func (q *Queue) loadCursors(store *disk.Store) error {
	entries, err := store.Scan([]byte{cursorPrefix})
	if err != nil {
		return err
	}
	for more := entries.First(); more; more = entries.Next() {
		var at stream.Position
		if err := json.Unmarshal(entries.Value(), &at); err != nil {
			return cmp.Or(entries.Close(), store.Damaged(err))
		}
		q.Cursor(cmp.Or(string(entries.Key()[1:]), Standby)).at.Set(at)
	}
	return entries.Close()
}

func (q *Queue) saveCursors(store *disk.Store) error {
	stored, _ := q.cursors.list()
	for _, c := range stored {
		if err := c.save(store); err != nil {
			return err
		}
	}
	return nil
}
