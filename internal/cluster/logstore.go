package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/watch"
)

// bulkBytes tells entries with log or rows from those with a setting, a step of a failover or a seal.
const bulkBytes = 16 << 10

// logStore is Raft's log. A transaction that finds no room is rolled back, so it can be tried again.
// Bolt has no checksums, so each entry is stored with one: a changed entry would reach peers as if it were sound.
type logStore struct {
	*raftbolt.BoltStore
	volume *disk.Volume
	// ring, if there is one, encrypts the data of entries, which serves as their checksum too.
	ring *crypt.Ring
	// failure is that of the last entries. The leader may take some seconds to send them again.
	failure watch.Value[error]
	// damage is set for good by a read that meets any.
	damage watch.Value[error]
}

func openLogStore(volume *disk.Volume, path string, ring *crypt.Ring) (*logStore, error) {
	store := &logStore{volume: volume, ring: ring}
	open := func() (err error) {
		store.BoltStore, err = raftbolt.NewBoltStore(path)
		return err
	}
	err := volume.Spend(disk.WholeShare, 0, func() error { return survive(open) })
	if err != nil {
		return nil, err
	}
	return store, nil
}

// survive turns Bolt's and Raft's answer to a damaged log, which is a panic or a fault, into an error.
func survive(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return read()
}

// encryptedMark takes the place of the checksum in an entry that is encrypted.
var encryptedMark = []byte("encrypted")

func heading(entry *raft.Log) []byte {
	return fmt.Appendln(nil, entry.Index, entry.Term, uint8(entry.Type))
}

func checksum(entry *raft.Log) []byte {
	var sum disk.Sum
	_, _ = sum.Write(heading(entry)) // It never fails.
	_, _ = sum.Write(entry.Data)
	return binary.BigEndian.AppendUint32(nil, sum.CRC)
}

// pack returns an entry as it is stored.
func (s *logStore) pack(entry raft.Log) (_ *raft.Log, err error) {
	if s.ring == nil {
		entry.Extensions = checksum(&entry)
		return &entry, nil
	}
	entry.Extensions = encryptedMark
	entry.Data, err = s.ring.Encrypt(entry.Data, heading(&entry))
	return &entry, err
}

// unpack takes an entry without a checksum for one that an earlier release has stored.
func (s *logStore) unpack(index uint64, entry *raft.Log) (err error) {
	switch {
	case entry.Index != index:
	case s.ring != nil && bytes.Equal(entry.Extensions, encryptedMark):
		entry.Data, err = s.ring.Decrypt(entry.Data, heading(entry))
		return err
	case len(entry.Extensions) == 0 || bytes.Equal(entry.Extensions, checksum(entry)):
		return nil
	}
	return errors.New("it fails its checksum")
}

func (s *logStore) GetLog(index uint64, entry *raft.Log) error {
	err := survive(func() error { return s.BoltStore.GetLog(index, entry) })
	if err == nil {
		err = s.unpack(index, entry)
	}
	entry.Extensions = nil
	if err != nil && !errors.Is(err, raft.ErrLogNotFound) {
		err = fmt.Errorf("entry %d is damaged: %w", index, err)
		s.damage.Set(err)
	}
	return err
}

func (s *logStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

func (s *logStore) StoreLogs(entries []*raft.Log) (err error) {
	share, size, packed := disk.LargeShare, 0, make([]*raft.Log, len(entries))
	for i, entry := range entries {
		size += len(entry.Data)
		if packed[i], err = s.pack(*entry); err != nil {
			return err
		}
	}
	if size > bulkBytes {
		share = disk.HalfShare
	}
	err = s.volume.Spend(share, size, func() error { return s.BoltStore.StoreLogs(packed) })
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
