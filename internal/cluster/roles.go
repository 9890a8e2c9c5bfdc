package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/retry"
)

// role is what decides whether the mirror leads, follows or rests.
type role struct {
	elected, whole bool
	// turn grows with each change, and whenever the mirror has to open its files anew.
	turn int
}

func (n *Node) playRoles(ctx context.Context) error {
	for ctx.Err() == nil {
		now := n.role.Get()
		turn, endTurn := context.WithCancel(ctx)
		go func() {
			_, _ = n.role.Wait(turn, func(r role) bool { return r.turn != now.turn })
			endTurn()
		}()
		var err error
		switch {
		case !now.whole:
			for now.elected && retry.Pause(turn, surveyEvery) && !n.handOver() {
			}
			<-turn.Done()
		case now.elected && n.yieldToEarlier(turn):
			retry.Pause(turn, electionAfter)
		case now.elected:
			err = n.lead(turn)
		default:
			n.trouble.Set(nil)
			err = n.mirror.Follow(turn)
		}
		if errors.Is(err, disk.ErrNewer) || err != nil && now.elected && len(n.members()) == 1 {
			endTurn()
			return err
		}
		if err != nil && turn.Err() == nil {
			n.Log.Error("cannot open the mirror's data; will keep trying", "cause", err)
			n.trouble.Set(err)
			n.Folder.Doubt()
			retry.Pause(turn, time.Second)
		}
		endTurn()
	}
	return nil
}

// lead returns an error only if the mirror could not work though the node was the leader.
func (n *Node) lead(turn context.Context) error {
	n.succeeding.Lock()
	t, err := n.beginTerm()
	if err == nil {
		n.term.Set(t)
	}
	n.succeeding.Unlock()
	if err != nil {
		retry.Pause(turn, surveyEvery)
		return nil //nolint:nilerr // The node has lost the lead or fallen behind, and its role says which.
	}
	n.caughtUp.Set(true)
	n.Log.Info("this node leads the cluster", "term", t.Number)
	ctx, resign := context.WithCancel(turn)
	defer resign()
	defer context.AfterFunc(t.life, resign)()
	go func() {
		for retry.Pause(ctx, surveyEvery) {
			if _, exists := n.successor(); exists && n.mirror.Unfit() != nil {
				resign()
			}
		}
	}()
	n.trouble.Set(nil)
	err = n.mirror.Lead(ctx, t)
	if t.Ended() != nil {
		err = nil
	}
	t.end(errDeposed)
	n.term.Set(nil)
	n.trouble.Set(err)
	n.Log.Info("this node has stopped leading the cluster")
	if err != nil || n.mirror.Unfit() != nil {
		n.handOver()
	}
	return err
}

// closeTimeout is how long an unfit leader may take to close its mirror.
const closeTimeout = 3 * time.Second

// handOverIfStuck hands over for a node that is stuck in its last role, as when its stores cannot close on a full disk.
func (n *Node) handOverIfStuck(ctx context.Context) error {
	for fine := time.Now(); retry.Pause(ctx, surveyEvery); {
		if _, exists := n.successor(); !exists || n.raft.State() != raft.Leader || n.mirror.Unfit() == nil {
			fine = time.Now()
		} else if time.Since(fine) > closeTimeout {
			n.succeeding.Lock()
			if t := n.term.Get(); t != nil {
				t.end(errDeposed)
			}
			n.handOver()
			n.succeeding.Unlock()
		}
	}
	return nil
}

// successor returns the voter that is fit to lead and furthest ahead.
func (n *Node) successor() (best raft.Server, exists bool) {
	reports := n.reports.Get()
	for _, member := range n.members() {
		heard := reports[string(member.ID)]
		if member.Suffrage == raft.Voter && heard.fit() &&
			(!exists || heard.Applied > reports[string(best.ID)].Applied) {
			best, exists = member, true
		}
	}
	return best, exists
}

// handOver must not be called during a term: Raft refuses entries meanwhile, and takes later ones if it fails.
func (n *Node) handOver() bool {
	next, exists := n.successor()
	return exists && n.raft.State() == raft.Leader &&
		n.raft.LeadershipTransferToServer(next.ID, next.Address).Error() == nil
}
