package disk

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/time/rate"

	"github.com/afterimage-db/afterimage/internal/base/retry"
)

const (
	// With less than a twentieth of a disk free, or this, no more log is taken in.
	largestMargin = 256 << 20
	lookEvery     = 250 * time.Millisecond
)

// Volume is the disk that a folder lies on. The margin keeps the mirror from filling it,
// and the reserve serves when something else has.
type Volume struct {
	// Stores is for Pebble, which cannot go on after a failed write. A write that finds no room waits for it.
	Stores  vfs.FS
	files   vfs.FS
	folder  string
	log     *slog.Logger
	reserve reserve
	waiting atomic.Int64
	warning rate.Sometimes

	mu       sync.Mutex
	urgently []*urgency
}

// urgency is a wait for the stores in a folder.
type urgency struct {
	folder  string
	closing bool
}

// NewVolume returns that of a folder, which must exist.
func NewVolume(folder string, log *slog.Logger) *Volume { return NewVolumeOn(vfs.Default, folder, log) }

// NewVolumeOn is NewVolume for a disk that is seen through a layer, such as one that encrypts.
func NewVolumeOn(files vfs.FS, folder string, log *slog.Logger) *Volume {
	v := &Volume{files: files, folder: folder, log: log, warning: rate.Sometimes{Interval: time.Minute}}
	v.reserve.path, v.reserve.size = filepath.Join(folder, "reserve"), min(int64(v.usage().TotalBytes)/10,
		largestReserve)
	v.Stores = roomyFS{v.files, v.writeStore}
	return v
}

// KeepReserve takes the reserve, and takes it again whenever there is room, until stop is called.
func (v *Volume) KeepReserve() (stop func()) {
	refill := func() error { return v.reserve.refill(int64(v.usage().AvailBytes)) }
	if err := refill(); err != nil && !Full(err) {
		v.log.Warn("cannot keep room in reserve, so a full disk would hold up a failover", "folder", v.folder, "cause",
			err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var keeping sync.WaitGroup
	keeping.Go(func() {
		for more := true; more; {
			more = retry.Pause(ctx, lookEvery)
			_ = refill() // Something else has taken the room first.
		}
	})
	return func() {
		cancel()
		keeping.Wait()
	}
}

// Files returns the disk for writes that fail once the share for their path is spent.
func (v *Volume) Files(shareOf func(path string) Share) vfs.FS {
	return roomyFS{v.files, func(op operation, write func() error) error {
		if op.bytes == 0 { // A deletion may begin with a rename.
			return v.Spend(WholeShare, 0, write)
		}
		return v.Spend(shareOf(op.path), op.bytes, write)
	}}
}

// Spend runs a write of some bytes, and runs it again with room from the reserve for as long as it finds none.
func (v *Volume) Spend(share Share, bytes int, write func() error) error {
	return v.reserve.spend(share, bytes, write)
}

// Favor lets the stores in a folder use most of the reserve, until done is called.
func (v *Volume) Favor(folder string) (done func()) { return v.urge(&urgency{folder: folder}) }

// FavorClosing is Favor for stores that are about to close. One that still finds no room is left as by a crash.
func (v *Volume) FavorClosing(folder string) (done func()) {
	return v.urge(&urgency{folder: folder, closing: true})
}

func (v *Volume) urge(u *urgency) (done func()) {
	u.folder = filepath.Clean(u.folder) + "/"
	v.mu.Lock()
	defer v.mu.Unlock()
	v.urgently = append(v.urgently, u)
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.urgently = slices.DeleteFunc(v.urgently, func(other *urgency) bool { return other == u })
	}
}

func (v *Volume) urgencyOf(path string) (favored, closing bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, u := range v.urgently {
		if u.folder == "./" || strings.HasPrefix(path+"/", u.folder) {
			favored, closing = true, closing || u.closing
		}
	}
	return favored, closing
}

func (v *Volume) writeStore(op operation, write func() error) error {
	err := write()
	if !Full(err) {
		return err
	}
	compacts := op.category == "pebble-compaction" || op.category == "pebble-blob-file-rewrite"
	for waits := false; ; {
		favored, closing := v.urgencyOf(op.path)
		switch {
		case closing && waits:
			return err
		case favored && !compacts:
			err = v.Spend(LargeShare, op.bytes, write)
		case !waits && !compacts:
			err = v.Spend(QuarterShare, op.bytes, write)
		case v.checkMargin() == nil:
			err = write()
		}
		if !Full(err) {
			return err
		}
		if !waits {
			waits = true
			v.waiting.Add(1)
			defer v.waiting.Add(-1)
			v.warning.Do(func() { v.log.Error("the disk is full; waiting for room", "folder", v.folder) })
		}
		time.Sleep(lookEvery)
	}
}

// Waiting reports whether a write is.
func (v *Volume) Waiting() bool { return v.waiting.Load() > 0 }

// Room returns an error if no more should be taken in.
func (v *Volume) Room() error {
	if err := v.checkMargin(); err != nil || !v.Waiting() {
		return err
	}
	return FullError(fmt.Sprintf("the disk of %s was full a moment ago", v.folder))
}

// Lends reports whether a share of the reserve, with what is free, has room for some bytes.
func (v *Volume) Lends(share Share, bytes int) bool {
	return int64(v.usage().AvailBytes)+max(v.reserve.left(share), 0) > int64(bytes)
}

// Spare returns the bytes that work which can wait may take, without bringing the disk near to full.
func (v *Volume) Spare() int64 {
	usage := v.usage()
	return int64(usage.AvailBytes) - 2*int64(marginOf(usage))
}

func (v *Volume) usage() vfs.DiskUsage {
	usage, _ := vfs.Default.GetDiskUsage(v.folder) // If it cannot tell, nothing is spare, and a write will say more.
	return usage
}

func marginOf(usage vfs.DiskUsage) uint64 { return min(usage.TotalBytes/20, largestMargin) }

func (v *Volume) checkMargin() error {
	usage := v.usage()
	if margin := marginOf(usage); usage.AvailBytes < margin {
		return FullError(fmt.Sprintf("the disk of %s is full, with less than %.1f MB free, so nothing is acknowledged "+
			"and the source must keep its log; make room, or lower --retain-size, and the mirror goes on by itself",
			v.folder, float64(margin)/1e6))
	}
	return nil
}

// FullError refuses a write before the disk does.
type FullError string

func (e FullError) Error() string { return string(e) }
func (e FullError) Unwrap() error { return syscall.ENOSPC }

// FolderSize returns the bytes of the files in and below a folder, as far as they can be seen.
func FolderSize(files vfs.FS, folder string) (size int64) {
	names, _ := files.List(folder) // A folder that cannot be read has none.
	for _, name := range names {
		path := files.PathJoin(folder, name)
		if info, err := files.Stat(path); err == nil && info.IsDir() {
			size += FolderSize(files, path)
		} else if err == nil {
			size += info.Size()
		}
	}
	return size
}
