package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/cluster/replica"
)

const sweepEvery = time.Second

// followers implements replica.Followers.
type followers struct {
	node *Node
	term *Term
}

func (f followers) IDs() (ids []string) {
	for _, peer := range f.node.Peers() {
		ids = append(ids, peer.ID)
	}
	return ids
}

func (f followers) Upgraded() bool { return f.node.upgraded() }

func (f followers) Stage(ctx context.Context, id string, file replica.Staged) (replica.Held, error) {
	member, isMember := f.node.member(id)
	if !isMember || !f.node.reports.Get()[id].reachable {
		return replica.Held{}, fmt.Errorf("node %s cannot be reached", id)
	}
	return call[replica.Held](ctx, f.node.peer(id, string(member.Address)), "/stage", offer{f.node.ID, file})
}

func (f followers) Majority(has func(id string) bool) bool {
	voters, count := f.node.voters(), 0
	for _, voter := range voters {
		if id := string(voter.ID); id == f.node.ID || has(id) {
			count++
		}
	}
	return 2*count > len(voters)
}

func (f followers) Check() error {
	if err := f.node.Room(); err != nil {
		return err
	}
	return f.term.Confirm()
}

// offer asks a follower to fetch more of a file.
type offer struct {
	Leader string         `json:"leader"`
	File   replica.Staged `json:"file"`
}

func (n *Node) stage(ctx context.Context, o offer) (replica.Held, error) {
	if err := n.Volume.Room(); err != nil {
		return replica.Held{}, err
	}
	leader, isMember := n.member(o.Leader)
	if !isMember {
		return replica.Held{}, fmt.Errorf("%s is not a member of its cluster", o.Leader)
	}
	return n.Folder.Stage(ctx, o.File, n.peer(o.Leader, string(leader.Address)).read)
}

func (n *Node) inUse() (replica.InUse, error) {
	t := n.term.Get()
	if t == nil {
		return replica.InUse{}, errDeposed
	}
	used := t.Files.InUse()
	return used, t.Confirm()
}

// keepSweeping removes what an interrupted snapshot or compression has left.
func (n *Node) keepSweeping(ctx context.Context) error {
	for retry.Pause(ctx, sweepEvery) {
		patient, cancel := context.WithTimeout(ctx, sweepEvery)
		err := n.Folder.Sweep(patient, func() (replica.InUse, error) {
			address, id := n.raft.LeaderWithID()
			if id == "" || string(id) == n.ID {
				return n.inUse()
			}
			return call[replica.InUse](ctx, n.peer(string(id), string(address)), "/in-use", struct{}{})
		})
		cancel()
		if err != nil {
			n.Log.Debug("cannot sweep the staged files yet", "cause", err)
		}
	}
	return nil
}

// fetch asks peers that are behind too, since each may have the file that the other lacks. The error is errMustCopy
// if later entries have removed the file from those that had it.
func (m *machine) fetch(ctx context.Context, lack *replica.LackError) error {
	task := m.node.tasks.Start("copy")
	defer task.End()
	failure, gone, located := errNoWholePeer, false, false
	for _, peer := range m.node.Peers() {
		heard := m.node.reports.Get()[peer.ID]
		if !heard.reachable {
			continue
		}
		name, err := call[string](ctx, peer, "/locate", lack.File)
		if err == nil && name == "" {
			gone = gone || heard.Whole && heard.Applied >= lack.Index
			continue
		}
		if err == nil {
			var done int64
			task.Begin("copying files", lack.File.Size)
			located, err = true, m.node.Folder.Fetch(ctx, lack.File, peer.read, name, func(bytes int64) {
				task.Add(bytes - done)
				done = bytes
				m.fetched.Set(time.Now())
			})
		}
		if err == nil || disk.Full(err) {
			return err
		}
		failure = err
	}
	if gone && !located {
		return errMustCopy
	}
	return fmt.Errorf("%s: %w", lack.Error(), failure)
}

// payAndFetch is payOwed with the files that the entries need. It reports whether a copy could help after an error.
func (m *machine) payAndFetch(ctx context.Context) (copyHelps bool, err error) {
	for {
		err := m.payOwed()
		lack, lacks := errors.AsType[*replica.LackError](err)
		if !lacks {
			return err != nil && !disk.Full(err) && !errors.Is(err, disk.ErrNewer), err
		}
		if err := m.fetch(ctx, lack); err != nil {
			return errors.Is(err, errMustCopy), err
		}
	}
}

// fetching reports whether the node is behind only by a file that is on its way.
func (m *machine) fetching() bool {
	return time.Since(m.fetched.Get()) < callTimeout && m.node.Folder.Known()
}
