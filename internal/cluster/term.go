package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/cluster/replica"
)

var errDeposed = errors.New("this node no longer leads its cluster")

// Term is one node's time as the leader. Once any of its entries has failed, it has ended for good.
type Term struct {
	// Files is the data folder.
	Files *replica.Writer
	// Number is greater than that of any other node's earlier term.
	Number uint64

	node *Node
	life context.Context
	end  context.CancelCauseFunc

	mu sync.Mutex
	// confirmed is when the last entry was proposed that a majority has taken.
	confirmed time.Time
}

// beginTerm returns once all entries of earlier terms have been applied.
func (n *Node) beginTerm() (*Term, error) {
	t := &Term{node: n}
	t.life, t.end = context.WithCancelCause(context.Background())
	first := n.raft.Apply(make([]byte, termBytes), 0)
	err := first.Error()
	if result, applied := first.Response().(outcome); err == nil && applied {
		t.Number, err = result.term, result.err
	}
	t.Files = n.Folder.Writer(t.propose)
	t.Files.Followers = followers{n, t}
	return t, err
}

// propose implements replica.Propose.
func (t *Term) propose(changes []byte) (wait func() error) {
	if err := t.Ended(); err != nil {
		return func() error { return err }
	}
	proposed := time.Now()
	future := t.node.raft.Apply(append(binary.BigEndian.AppendUint64(make([]byte, 0, termBytes+len(changes)), t.Number),
		changes...), 0)
	return sync.OnceValue(func() error {
		err := future.Error()
		if err == nil {
			err = future.Response().(outcome).err
		}
		future = nil
		if err != nil { // Which lets go of the entry.
			t.end(fmt.Errorf("%w (%w), so the outcome is not known; look, and try again", errDeposed, err))
			return t.Ended()
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		if proposed.After(t.confirmed) {
			t.confirmed = proposed
		}
		return nil
	})
}

// Ended returns why the term has, or nil.
func (t *Term) Ended() error { return context.Cause(t.life) }

// Confirm returns nil only if no other node can be leading. Raft's VerifyLeader would count nodes that have no vote.
func (t *Term) Confirm() error {
	// An answer that is older than the lease may have waited out a pause. On a slow disk, all are.
	for attempt := 0; attempt < 2 && !t.leased() && t.propose(nil)() == nil; attempt++ {
	}
	return t.Ended()
}

func (t *Term) leased() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.confirmed) < lease
}
