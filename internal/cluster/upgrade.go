package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// generation grows with each release whose entries, shared paths or stored formats an earlier one cannot follow.
const generation = 1

// upgraded goes by the last word of a node that is down, and is false if there has been none.
func (n *Node) upgraded() bool {
	reports := n.reports.Get()
	return !slices.ContainsFunc(n.Peers(), func(p Peer) bool { return reports[p.ID].Generation < generation })
}

// yieldAgainAfter keeps the lead from going back and forth between this node and one that cannot take it.
const yieldAgainAfter = time.Minute

// yieldToEarlier hands over to a node of an earlier release, if one can lead. This node can follow what that one
// writes, whereas what this one writes would stop it, and perhaps the majority.
func (n *Node) yieldToEarlier(ctx context.Context) bool {
	// This node may have been handed the lead as soon as it started.
	patient, cancel := context.WithTimeout(ctx, surveyEvery+electionAfter)
	defer cancel()
	peers := n.Peers()
	reports, _ := n.reports.Wait(patient, func(reports map[string]heard) bool { // The rest count as down.
		return !slices.ContainsFunc(peers, func(p Peer) bool {
			_, asked := reports[p.ID]
			return !asked
		})
	})
	// One that has just started is not fit until it has met a leader.
	for _, member := range earlierVoters(n.voters(), reports, time.Since(n.yielded) > yieldAgainAfter) {
		if n.raft.LeadershipTransferToServer(member.ID, member.Address).Error() == nil {
			n.Log.Info("a node of an earlier release leads until it is upgraded too", "node", member.ID)
			n.yielded = time.Now()
			return true
		}
	}
	return false
}

// earlierVoters returns those that are fit, and then, if asked, the others that have all files.
func earlierVoters(voters []raft.Server, reports map[string]heard, unfitToo bool) []raft.Server {
	var fit, unfit []raft.Server
	for _, voter := range voters {
		switch heard := reports[string(voter.ID)]; {
		case heard.Generation >= generation:
		case heard.fit():
			fit = append(fit, voter)
		case heard.reachable && heard.Whole && unfitToo:
			unfit = append(unfit, voter)
		}
	}
	return append(fit, unfit...)
}
