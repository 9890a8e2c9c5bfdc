package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/afterimage-db/afterimage/internal/base/retry"
)

// voteGrace is how long a voter may be behind, since a short copy is over before a change of the members would be.
const voteGrace = 2 * time.Second

// Admit makes an applicant a member without a vote. One that has a member's id takes its place, as after the loss of
// a disk.
func (n *Node) Admit(ctx context.Context, a Joiner) error {
	n.reforming.Lock()
	defer n.reforming.Unlock()
	for _, member := range n.members() {
		id, address := string(member.ID), string(member.Address)
		// An applicant holds its port, so nothing else of its name can be answering at its own address.
		if id == a.ID && (id == n.ID || address != a.Address && n.ask(ctx, n.peer(id, address)).reachable) {
			return fmt.Errorf("the node %s is running, at %s; choose another name with --node", id, address)
		}
		if id != a.ID && address == a.Address {
			return fmt.Errorf("%s is the address of the node %s; choose another with --raft, "+
				"or run `afterimage cluster remove %[2]s`", address, id)
		}
	}
	if _, returns := n.member(a.ID); returns {
		if err := n.raft.RemoveServer(raft.ServerID(a.ID), 0, 0).Error(); err != nil {
			return err
		}
	}
	n.reports.Update(func(reports *map[string]heard) { *reports = without(*reports, a.ID) })
	return n.raft.AddNonvoter(raft.ServerID(a.ID), raft.ServerAddress(a.Address), 0, 0).Error()
}

// CheckRemoval refuses a removal that would leave the cluster unable to work.
func (n *Node) CheckRemoval(id string) error {
	if _, isMember := n.member(id); !isMember {
		return fmt.Errorf("there is no node %q; `afterimage cluster status` shows those that there are", id)
	}
	voters, up := 0, 0
	for _, member := range n.Status().Members {
		if member.ID != id && member.Voter {
			voters++
			if member.Reachable && member.Whole {
				up++
			}
		}
	}
	if 2*up <= voters {
		return fmt.Errorf("without %s, %d of %d voting nodes would be up, which is no majority; first add a node, "+
			"or remove those that are down", id, up, voters)
	}
	return nil
}

// Remove takes a node out of the cluster. If it is running, it stops.
func (n *Node) Remove(id string) error {
	n.reforming.Lock()
	defer n.reforming.Unlock()
	if err := n.CheckRemoval(id); err != nil {
		return err
	}
	return n.raft.RemoveServer(raft.ServerID(id), 0, 0).Error()
}

// move gives a member the address that it now advertises.
func (n *Node) move(member raft.Server, address string) {
	// For a voter, this changes only the address.
	n.logChange("a node has a new address", member.ID, n.raft.AddNonvoter(member.ID, raft.ServerAddress(address), 0, 0))
}

// logChange waits for one. If it fails, the next leader makes it.
func (n *Node) logChange(what string, id raft.ServerID, change raft.Future) {
	if change.Error() == nil {
		n.Log.Info(what, "node", id)
	}
}

// steward gives each node its vote once it has caught up, and takes it from one that has to copy files.
func (n *Node) steward(ctx context.Context) error {
	wholeAt := map[raft.ServerID]time.Time{}
	// A report is as old as the last survey, and so must be what it is held against.
	for recent := []uint64{n.machine.applied()}; retry.Pause(ctx,
		surveyEvery); recent = append(recent[max(len(recent)-4, 0):], n.machine.applied()) {
		if n.term.Get() == nil {
			clear(wholeAt)
			continue
		}
		n.reforming.Lock()
		for _, member := range n.members() {
			heard := n.reports.Get()[string(member.ID)]
			if heard.Whole || heard.Fetching || !heard.reachable || wholeAt[member.ID].IsZero() {
				wholeAt[member.ID] = time.Now()
			}
			switch {
			case string(member.ID) == n.ID && string(member.Address) != n.Advertise:
				n.move(member, n.Advertise)
			case member.Suffrage == raft.Nonvoter && heard.fit() && heard.Applied >= recent[0]:
				n.logChange("a node has got its vote", member.ID, n.raft.AddVoter(member.ID, member.Address, 0, 0))
			// With an even number of voters, one fewer would mean fewer copies of each block.
			case member.Suffrage == raft.Voter && time.Since(wholeAt[member.ID]) > voteGrace && len(n.voters())%2 == 1:
				n.logChange("a node has no vote while it copies files", member.ID, n.raft.DemoteVoter(member.ID, 0, 0))
			}
		}
		n.reforming.Unlock()
	}
	return nil
}

func (n *Node) voters() []raft.Server {
	return slices.DeleteFunc(n.members(), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
}

// Majority returns how many nodes make one.
func (n *Node) Majority() int { return len(n.voters())/2 + 1 }
