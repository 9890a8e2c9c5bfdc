package source

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/base/journal"
)

// FavorFailover lets a failover take in the last of the log, and write to the stores that it needs. The trail can wait.
func (s *Source) FavorFailover() (done func()) {
	s.FailingOver.Add(1)
	queue, facts := s.Volume.Favor(s.Folders.Queue), s.Volume.Favor(s.Folders.FactsIndex)
	return func() {
		queue()
		facts()
		s.FailingOver.Add(-1)
	}
}

// RoomForBlock is room, but for a failover's use of the reserve.
func (s *Source) RoomForBlock(bytes int) error {
	err := s.Room()
	if err != nil && s.FailingOver.Load() > 0 && s.Volume.Lends(disk.HalfShare, bytes) {
		return nil
	}
	return err
}

// DataFiles returns the disk for all of a data folder but its Pebble stores.
func DataFiles(volume *disk.Volume, data string) vfs.FS {
	return volume.Files(func(path string) disk.Share {
		name, _ := filepath.Rel(data, path) // What lies elsewhere is a key.
		return shareOf(name)
	})
}

// shareOf leaves the second half of the reserve to the journals.
func shareOf(name string) disk.Share {
	parts := strings.Split(name, "/")
	switch {
	case strings.HasSuffix(strings.TrimSuffix(name, ".new"), frames.Suffix):
		return disk.NoShare
	case name == "access" || parts[0] == "access"+journal.SegmentsSuffix:
		return disk.HalfShare
	case strings.HasPrefix(name, "cluster/staged/"): // These will be snapshots and compressed files.
		return disk.NoShare
	case parts[0] != "sources" || len(parts) < 5 || strings.HasSuffix(parts[3], journal.SegmentsSuffix):
		return disk.WholeShare
	case parts[2] == "snapshots":
		return disk.NoShare
	case strings.HasSuffix(name, ".receipts.new"): // It begins the new primary's epoch.
		return disk.WholeShare
	}
	return disk.HalfShare
}

// Room returns an error if the source can take in no more log.
func (s *Source) Room() error { return cmp.Or(s.Volume.Room(), s.Role.Room()) }

// TrailBytes does not ask a store that may be waiting for room.
func (s *Source) TrailBytes() int64 {
	if s.Volume.Room() == nil {
		return s.Trail.Size()
	}
	return disk.FolderSize(s.Files, s.Folders.Trail)
}
