package binlogserver

import (
	"slices"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

const (
	// mostConnections bounds the memory of one source's replicas, each of which has a few buffers.
	mostConnections = 256
	// refusalLife is how long the status shows a replica that was stopped, and has not come back.
	refusalLife = time.Hour
)

// replicas lists those that are reading a source, and the last that have been. Its zero value is ready.
type replicas struct {
	mu      sync.Mutex
	entries []*entry
}

// entry is guarded by its list's lock.
type entry struct {
	list *replicas
	engine.Replica
	sent stream.Position
	left time.Time
	// inFirstEpoch says where this replica was last served, over this connection or the one before, and not refused.
	inFirstEpoch bool
}

func (r *replicas) enter(replica engine.Replica) *entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	replica.Since = time.Now().UTC().Truncate(time.Second)
	added := &entry{list: r, Replica: replica}
	surplus := len(r.entries) - 2*mostConnections
	r.entries = slices.DeleteFunc(r.entries, func(e *entry) bool {
		same := e.User == replica.User && e.Host == replica.Host && e.ServerID == replica.ServerID
		if same && e.ServerID != 0 {
			added.inFirstEpoch = e.inFirstEpoch && e.Refused == ""
		}
		if !e.left.IsZero() {
			surplus--
		}
		return !e.left.IsZero() && (same || surplus >= 0)
	})
	r.entries = append(r.entries, added)
	return added
}

func (e *entry) advance(sent stream.Position) {
	e.list.mu.Lock()
	defer e.list.mu.Unlock()
	e.sent, e.inFirstEpoch = sent, sent.Epoch == 1
}

// leave takes the reason for which it was refused, if it was.
func (e *entry) leave(refusal string) {
	e.list.mu.Lock()
	defer e.list.mu.Unlock()
	e.left, e.Refused = time.Now(), refusal
}

// Replicas returns those that are reading, and those that have been stopped within an hour and have not come back.
func (s *Source) Replicas() (all []engine.Replica) {
	log, _ := s.watch()
	s.replicas.mu.Lock()
	defer s.replicas.mu.Unlock()
	for _, e := range s.replicas.entries {
		// One without an id is someone's mysqlbinlog, who has seen the error.
		if !e.left.IsZero() && (e.Refused == "" || e.ServerID == 0 || time.Since(e.left) > refusalLife) {
			continue
		}
		replica := e.Replica
		if !e.sent.IsZero() {
			replica.Sent, replica.BehindBytes = log.spell(e.sent), log.BytesBetween(e.sent, log.committed)
		}
		all = append(all, replica)
	}
	return all
}
