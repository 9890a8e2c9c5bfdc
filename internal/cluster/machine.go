package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/cluster/replica"
	"github.com/afterimage-db/afterimage/internal/core/progress"
)

var snapshotFormat = disk.NewFormat("cluster-snapshot", 1)

// An entry is the number of its term, and then what package replica has made. With a term of zero, it only asks for
// the term.
const termBytes = 8

// mostOwed bounds the list of entries that wait while files are copied. The next pass of the copy covers those that
// are dropped.
const mostOwed = 1 << 16

// machine implements raft.FSM. Raft must not be kept waiting, so a node that cannot apply an
// entry only notes that it owes it, and keepWhole catches up beside Raft.
type machine struct {
	node *Node

	mu sync.Mutex
	// seen is the last entry that Raft has committed, as far as this node knows.
	seen uint64
	// The folder must get to floor by a copy, and can then apply what is owed from the log.
	floor uint64
	owed  []uint64
	// whole says that nothing is owed, so entries are applied as they come.
	whole bool
	// setback is why the node is behind. It is read without mu, whose holder may be waiting for that reader to end.
	setback watch.Value[error]
	// fetched is when it last got a chunk of a file that an entry waits for.
	fetched watch.Value[time.Time]
	growth
}

func newMachine(n *Node) *machine {
	m := &machine{node: n}
	m.setWhole(n.Folder.Known())
	return m
}

func (m *machine) setWhole(whole bool) {
	if m.whole != whole {
		m.whole = whole
		m.node.role.Update(func(r *role) { r.whole, r.turn = whole, r.turn+1 })
	}
}

func (m *machine) applied() uint64 {
	index, _ := m.node.Folder.Watch()
	return index
}

// outcome is what an entry's proposer learns.
type outcome struct {
	term uint64
	err  error
}

// Apply implements raft.FSM.
func (m *machine) Apply(entry *raft.Log) any {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen = entry.Index
	m.grow(entry)
	if m.whole {
		err := m.enter(entry)
		if err == nil || errors.Is(err, errDeposed) {
			return outcome{entry.Term, err}
		}
		m.fail(err)
		m.setWhole(false)
		m.floor = max(m.floor, m.applied()) // What it has applied is not owed, so a copy must not end before that.
	}
	m.owed = append(m.owed, entry.Index)
	if len(m.owed) > mostOwed {
		m.floor, m.owed = m.owed[mostOwed/2], slices.Clone(m.owed[mostOwed/2:])
	}
	return outcome{err: errors.New("this node lacks some of the cluster's files")}
}

// enter passes over an entry that a term left for a later term, as some before it may have been lost.
func (m *machine) enter(entry *raft.Log) error {
	if len(entry.Data) < termBytes {
		return fmt.Errorf("entry %d of the cluster's log is cut short", entry.Index)
	}
	if term := binary.BigEndian.Uint64(entry.Data); term != 0 && term != entry.Term {
		if err := m.node.Folder.Apply(entry.Index, nil); err != nil {
			return err
		}
		return errDeposed
	}
	return m.node.Folder.Apply(entry.Index, entry.Data[termBytes:])
}

func (m *machine) fail(err error) {
	if last := m.setback.Get(); last == nil || last.Error() != err.Error() {
		m.node.Log.Warn("this node is behind its cluster; will keep trying", "cause", err)
	}
	m.setback.Set(err)
}

// Snapshot implements raft.FSM.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.whole && m.node.votes() {
		return nil, errors.New("entries that count toward a majority have not been applied")
	}
	return snapshot(m.seen), m.node.Folder.Checkpoint()
}

// snapshot is the last entry that a node's files must have had applied.
type snapshot uint64

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	_, err := fmt.Fprintf(sink, "%s%d", snapshotFormat.Header(), s)
	return err
}

func (snapshot) Release() {}

// Restore implements raft.FSM. Raft calls it at each start too.
func (m *machine) Restore(in io.ReadCloser) error {
	content, err := io.ReadAll(in)
	if err == nil {
		content, err = snapshotFormat.Strip("the cluster's snapshot", content)
	}
	if err != nil {
		return err
	}
	index, err := strconv.ParseUint(string(content), 10, 64)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen, m.floor, m.owed, m.growth = index, index, nil, growth{}
	m.setWhole(m.whole && m.applied() >= index)
	return nil
}

// keepWhole catches up whenever the node has fallen behind.
func (m *machine) keepWhole(ctx context.Context) error {
	for turn := 0; ; turn++ {
		if _, err := m.node.role.Wait(ctx, func(r role) bool { return !r.whole }); err != nil {
			return nil //nolint:nilerr // Only ctx has ended.
		}
		copyHelps, err := m.payAndFetch(ctx)
		if copyHelps {
			err = m.copyFrom(ctx, turn)
			if err == nil {
				_, err = m.payAndFetch(ctx)
			}
		}
		if errors.Is(err, disk.ErrNewer) {
			return err
		}
		if err != nil && retry.Pause(ctx, surveyEvery) && !errors.Is(err, errMustCopy) {
			m.fail(err)
		}
	}
}

var (
	errMustCopy    = errors.New("the log no longer reaches back to the files")
	errNoWholePeer = errors.New("no peer that has the files can be reached")
)

func (m *machine) payOwed() error {
	known := m.node.Folder.Known()
	for paid := false; !paid; {
		var err error
		if paid, err = m.payNext(known); err != nil {
			return err
		}
	}
	m.node.Log.Info("this node has all of the cluster's files")
	return nil
}

func (m *machine) payNext(known bool) (paid bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	first, _ := slices.BinarySearch(m.owed, m.applied()+1)
	if !known || m.applied() < m.floor {
		return false, errMustCopy
	}
	if first == len(m.owed) {
		m.owed = nil
		m.setback.Set(nil)
		m.setWhole(true)
		return true, nil
	}
	var entry raft.Log
	if err := m.node.store.GetLog(m.owed[first], &entry); err != nil {
		return false, errMustCopy
	}
	if err := m.enter(&entry); !errors.Is(err, errDeposed) {
		return false, err
	}
	return false, nil
}

// copyFrom takes the peers in turn, so that one's damaged file does not stop it.
func (m *machine) copyFrom(ctx context.Context, turn int) error {
	peers := m.node.wholePeers()
	if len(m.node.reports.Get()) == 0 {
		return errMustCopy // The peers have yet to be asked.
	}
	if len(peers) == 0 {
		return errNoWholePeer
	}
	peer := peers[turn%len(peers)]
	goal, err := call[replica.Manifest](ctx, peer, "/manifest", struct{}{})
	if err != nil {
		return err
	}
	m.mu.Lock()
	floor := m.floor
	m.mu.Unlock()
	if goal.Index < floor {
		return fmt.Errorf("the node %s is behind too", peer.ID) // Its files could replace newer ones.
	}
	task := m.node.tasks.Start("copy")
	defer task.End()
	return m.node.Folder.Copy(ctx, goal, peer.read, task)
}

// lack words what the node is doing about being behind.
func (m *machine) lack() string {
	if copies := m.node.tasks.Reports(); len(copies) > 0 {
		return describeCopy(copies[0])
	}
	if setback := m.setback.Get(); setback != nil {
		return "it is behind: " + setback.Error()
	}
	return "it is behind"
}

func describeCopy(r progress.Report) string {
	return fmt.Sprintf("it is copying files: %d of %d MB, %s left", r.Done/1e6, r.Total/1e6,
		time.Duration(r.SecondsLeft)*time.Second)
}
