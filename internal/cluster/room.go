package cluster

import (
	"fmt"
	"strings"

	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"

	"github.com/afterimage-db/afterimage/internal/disk"
	"github.com/afterimage-db/afterimage/internal/watch"
)

// bulkBytes tells entries with log or rows from those with a setting, a step of a failover or a seal.
const bulkBytes = 16 << 10

// logStore is Raft's log. A transaction that finds no room is rolled back, so it can be tried again.
type logStore struct {
	*raftbolt.BoltStore
	volume *disk.Volume
	// failure is that of the last entries. The leader may take some seconds to send them again.
	failure watch.Value[error]
}

func openLogStore(volume *disk.Volume, path string) (*logStore, error) {
	store := &logStore{volume: volume}
	err := volume.Spend(disk.WholeShare, 0, func() (err error) {
		store.BoltStore, err = raftbolt.NewBoltStore(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	return store, nil
}

func (s *logStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *logStore) StoreLogs(entries []*raft.Log) error {
	share, bytes := disk.LargeShare, 0
	for _, entry := range entries {
		bytes += len(entry.Data)
	}
	if bytes > bulkBytes {
		share = disk.HalfShare
	}
	err := s.volume.Spend(share, bytes, func() error { return s.BoltStore.StoreLogs(entries) })
	s.failure.Set(err)
	return err
}

func (s *logStore) DeleteRange(first, last uint64) error {
	return s.volume.Spend(disk.WholeShare, 0, func() error { return s.BoltStore.DeleteRange(first, last) })
}

func (s *logStore) Set(key, value []byte) error {
	return s.volume.Spend(disk.WholeShare, 0, func() error { return s.BoltStore.Set(key, value) })
}

func (s *logStore) SetUint64(key []byte, value uint64) error {
	return s.volume.Spend(disk.WholeShare, 0, func() error { return s.BoltStore.SetUint64(key, value) })
}

// Room returns an error if no majority of the voters has room. More log would then use up their reserves.
func (n *Node) Room() error {
	var full []string
	reports, voters := n.reports.Get(), n.voters()
	without := 0
	for _, voter := range voters {
		heard, asked := reports[string(voter.ID)]
		if heard.reachable && heard.Full {
			full = append(full, string(voter.ID))
		} else if asked && !heard.reachable {
			without++
		}
	}
	if len(full) == 0 || 2*(len(voters)-len(full)-without) > len(voters) {
		return nil
	}
	return disk.FullError(fmt.Sprintf("the disk of the node %s is full, and no majority has room, so nothing is "+
		"acknowledged and the source must keep its log; make room, or lower --retain-size, and the mirror goes on by itself",
		strings.Join(full, " and of ")))
}
