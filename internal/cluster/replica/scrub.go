package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
)

// errDamaged means that a file on this node is not what the log has made it.
var errDamaged = errors.New("it is damaged on this node, and will be mended from a peer")

// Doubt asks for a scrub, after a failure that damage could explain.
func (f *Folder) Doubt() {
	select {
	case f.suspect <- struct{}{}:
	default:
	}
}

func (f *Folder) damaged(name string) error {
	f.Doubt()
	return fmt.Errorf("%s: %w", f.place(name), errDamaged)
}

// CheckSize returns an error if a file that only grows is shorter on this node than the log has made it.
func (f *Folder) CheckSize(place string) error {
	name, _ := f.nameOf(place)
	want := f.wanted(name)
	if info, err := f.Files.Stat(place); err == nil && info.Size() < want.Size {
		return f.damaged(name)
	}
	return nil
}

// Suspect yields when a reader has come upon damage, so that it is time to Scrub.
func (f *Folder) Suspect() <-chan struct{} { return f.suspect }

func (f *Folder) wanted(name string) disk.Sum {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.manifest.Files[name]
}

// reading is a look at a file while entries are applied. The sum holds for the file's beginning, unless the file has
// been rewritten, which is any change but an append.
type reading struct {
	name string
	want disk.Sum
	// rewritten is guarded by the folder's mu.
	rewritten bool
}

func (f *Folder) beginReading(name string) (_ *reading, end func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	r := &reading{name: name, want: f.manifest.Files[name]}
	f.readings[r] = true
	return r, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.readings, r)
	}
}

// rewritten tells those who read at or below a path.
func (f *Folder) rewritten(name string) {
	for r := range f.readings {
		r.rewritten = r.rewritten || name == "." || strings.HasPrefix(r.name+"/", name+"/")
	}
}

// Scrub reads every file, small ones first, and reports those that are damaged. It calls between after each
// chunk, and stops if that fails. All entries that had reached the disk before a crash must have been applied again.
func (f *Folder) Scrub(between func() error, report func(name string)) error {
	manifest, _ := f.Manifest()
	for name := range manifest.Folders {
		if err := f.locked(func() error {
			if !f.known || !f.manifest.Folders[name] {
				return nil
			}
			return disk.MakeFolder(f.Files, f.place(name))
		}); err != nil {
			return err
		}
	}
	bySize := func(a, b string) int { return int(manifest.Files[a].Size - manifest.Files[b].Size) }
	for _, name := range slices.SortedFunc(maps.Keys(manifest.Files), bySize) {
		r, end := f.beginReading(name)
		var stopped error
		sum, err := f.sumOf(name, r.want.Size, func() error {
			stopped = between()
			return stopped
		})
		damaged := f.isDamaged(r, err == nil && sum == r.want)
		end()
		if stopped != nil {
			return stopped
		}
		if damaged {
			report(name)
		}
	}
	return nil
}

// isDamaged takes a file's size into account too, and gives the benefit of the doubt to one that may just have been
// replaced.
func (f *Folder) isDamaged(r *reading, sound bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	want, kept := f.manifest.Files[r.name]
	if !kept || !f.known {
		return false
	}
	if info, err := f.Files.Stat(f.place(r.name)); err != nil || info.Size() != want.Size {
		return true
	}
	return !sound && !r.rewritten
}

// Mend fetches a file from a peer, checks it, and only then writes what differs. It does so in place, for those who
// have the file open.
func (f *Folder) Mend(ctx context.Context, name string, peer Peer) error {
	r, end := f.beginReading(name)
	defer end()
	want := r.want
	fetched, err := scratch.NewFile()
	if err != nil {
		return err
	}
	defer fetched.Close()
	var have disk.Sum
	for have.Size < want.Size {
		data, err := peer(ctx, name, have.Size, min(chunkBytes, want.Size-have.Size))
		if err == nil {
			_, err = io.MultiWriter(fetched, &have).Write(data)
		}
		if err != nil {
			return err
		}
	}
	if have != want {
		return errUnlike
	}
	defer f.takeBack()()
	for offset := int64(0); offset == 0 || offset < want.Size; offset += chunkBytes {
		sound := make([]byte, min(chunkBytes, want.Size-offset))
		if _, err := fetched.ReadAt(sound, offset); err != nil {
			return err
		}
		if err := f.locked(func() error { return f.mendChunk(r, sound, offset) }); err != nil {
			return err
		}
	}
	return f.locked(func() error {
		if size := f.manifest.Files[name].Size; f.known && !r.rewritten {
			if err := disk.Truncate(f.Files, f.place(name), size); err != nil {
				return err
			}
			return f.checkpoint()
		}
		return nil
	})
}

func (f *Folder) mendChunk(r *reading, sound []byte, offset int64) error {
	name := r.name
	if _, kept := f.manifest.Files[name]; !kept || r.rewritten {
		return errors.New("it may have been replaced meanwhile")
	}
	found, err := f.Read(name, offset, int64(len(sound)))
	if err == nil && bytes.Equal(found, sound) {
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		if err := f.create(name); err != nil {
			return err
		}
	}
	return f.writeAt(name, sound, offset)
}
