package trail

import (
	"maps"
	"slices"
	"sync"
)

// views keeps track of those that are open. Its zero value has none.
type views struct {
	mu sync.Mutex
	// closing has a channel for each, which is closed with it.
	closing map[chan struct{}]bool
}

func (v *views) add() (remove func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closing == nil {
		v.closing = map[chan struct{}]bool{}
	}
	closed := make(chan struct{})
	v.closing[closed] = true
	return sync.OnceFunc(func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.closing, closed)
		close(closed)
	})
}

func (v *views) open() []chan struct{} {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Collect(maps.Keys(v.closing))
}
