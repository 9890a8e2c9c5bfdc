package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/afterimage-db/afterimage/internal/base/retry"
)

const surveyEvery = 250 * time.Millisecond

// Status is a cluster as one of its nodes sees it.
type Status struct {
	// Leader is empty if the node knows of none.
	Leader  string   `json:"leader"`
	Members []Member `json:"members"`
}

// Member is one node. What it says of itself is as of when it last answered.
type Member struct {
	ID string `json:"id"`
	// Address is the one for its peers.
	Address   string `json:"address"`
	Voter     bool   `json:"voter"`
	Reachable bool   `json:"reachable"`
	Report
}

// Report is what a node says of itself.
type Report struct {
	Agents string `json:"agents"`
	HTTP   string `json:"http"`
	// Whole says that it has the files up to Applied, the index of an entry.
	Whole   bool   `json:"whole"`
	Applied uint64 `json:"applied"`
	// Fetching says that it lacks only a file which is on its way.
	Fetching bool `json:"fetching,omitempty"`
	// Generation tells which entries its release can follow.
	Generation int `json:"generation,omitempty"`
	// Problem says why it is not fit to lead.
	Problem string `json:"problem"`
	// FailoverHook says whether it has one. A node of an earlier release does not say.
	FailoverHook *bool `json:"failover_hook,omitempty"`
	// DataKey is the public half of its data key, if it has one.
	DataKey string `json:"data_key,omitempty"`
	// Full says that its disk has no room for more log.
	Full     bool     `json:"full,omitempty"`
	LogBytes int64    `json:"log_bytes"`
	Scrub    Scrubbed `json:"scrub"`
}

// heard is the outcome of asking a peer.
type heard struct {
	Report
	// Removed is a leader's word that the asker is no member.
	Removed bool `json:"removed,omitempty"`

	reachable bool
}

func (h heard) fit() bool { return h.reachable && h.Whole && h.Problem == "" }

func (n *Node) report() Report {
	r := Report{
		Agents: n.Agents, HTTP: n.HTTP, Whole: n.role.Get().whole, Applied: n.machine.applied(),
		Scrub: n.scrubbed.Get(), DataKey: n.DataKey, Generation: generation,
	}
	if info, err := os.Stat(n.own("log")); err == nil {
		r.LogBytes = info.Size()
	}
	r.Full, r.FailoverHook = n.Volume.Room() != nil, &n.FailoverHook
	if !r.Whole {
		r.Problem, r.Fetching = n.machine.lack(), n.machine.fetching()
	} else if err := cmp.Or(n.trouble.Get(), n.mirror.Problem(), n.store.failure.Get()); err != nil {
		r.Problem = err.Error()
	}
	return r
}

func (n *Node) reportTo(_ context.Context, asker Joiner) (heard, error) {
	answer := heard{Report: n.report()}
	if n.term.Get() == nil {
		return answer, nil
	}
	locked := n.reforming.TryLock()
	if !locked {
		return answer, nil
	}
	defer n.reforming.Unlock()
	if member, isMember := n.member(asker.ID); !isMember {
		_, err := n.confirmedIndex()
		answer.Removed = err == nil
	} else if string(member.Address) != asker.Address && !n.reports.Get()[asker.ID].reachable {
		n.move(member, asker.Address)
	}
	return answer, nil
}

// survey asks each peer on its own, so that one that hangs delays no word of another.
func (n *Node) survey(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	var asking sync.WaitGroup
	var busy sync.Map
	for retry.Pause(ctx, surveyEvery) {
		for _, peer := range n.Peers() {
			if _, isBusy := busy.LoadOrStore(peer.ID, true); !isBusy {
				asking.Go(func() {
					defer busy.Delete(peer.ID)
					if n.ask(ctx, peer).Removed {
						stop(errRemoved)
					}
				})
			}
		}
	}
	stop(nil)
	asking.Wait()
	if errors.Is(context.Cause(ctx), errRemoved) {
		return fmt.Errorf("the node %s: %w; to bring it back, %s", n.ID, errRemoved, n.rejoinRemedy())
	}
	return nil
}

var errRemoved = errors.New("it has been removed from its cluster")

func (n *Node) ask(ctx context.Context, peer Peer) heard {
	patient, cancel := context.WithTimeout(ctx, 4*electionAfter)
	defer cancel()
	answer, err := call[heard](patient, peer, "/report", Joiner{ID: n.ID, Address: n.Advertise})
	if ctx.Err() != nil {
		return heard{}
	}
	n.reports.Update(func(reports *map[string]heard) {
		last, known := (*reports)[peer.ID]
		answer.reachable = err == nil
		if err != nil {
			answer.Report, answer.Problem = last.Report, err.Error()
		}
		if err != nil && (last.reachable || !known) {
			n.Log.Warn("a node cannot be reached", "cause", err)
		} else if err == nil && !last.reachable {
			n.Log.Info("reached a node", "node", peer.ID)
		}
		*reports = without(*reports, peer.ID)
		(*reports)[peer.ID] = answer
	})
	return answer
}

func without(reports map[string]heard, id string) map[string]heard {
	rest := map[string]heard{}
	maps.Copy(rest, reports)
	delete(rest, id)
	return rest
}

func (n *Node) wholePeers() (peers []Peer) {
	for _, peer := range n.Peers() {
		if heard := n.reports.Get()[peer.ID]; heard.reachable && heard.Whole {
			peers = append(peers, peer)
		}
	}
	return peers
}

// Status needs no leader.
func (n *Node) Status() Status {
	_, leader := n.raft.LeaderWithID()
	status, reports := Status{Leader: string(leader), Members: []Member{}}, n.reports.Get()
	for _, server := range n.members() {
		heard := reports[string(server.ID)]
		if string(server.ID) == n.ID {
			heard.Report, heard.reachable = n.report(), true
		}
		status.Members = append(status.Members, Member{
			string(server.ID), string(server.Address), server.Suffrage == raft.Voter, heard.reachable, heard.Report,
		})
	}
	return status
}

// AgentAddresses returns where the members take agents, as far as that is known.
func (n *Node) AgentAddresses() []string {
	addresses := []string{n.Agents}
	for _, peer := range n.Peers() {
		if address := n.reports.Get()[peer.ID].Agents; address != "" {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
