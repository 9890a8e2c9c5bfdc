package replica

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"maps"
	"path"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// Manifest describes a folder as the log's entries up to Index have left it. Its paths are relative.
type Manifest struct {
	Index   uint64              `json:"index"`
	Files   map[string]disk.Sum `json:"files"`
	Folders map[string]bool     `json:"folders"`
	// Marks are small values that change often. They have paths, and lie only here.
	Marks map[string][]byte `json:"marks"`
}

func newManifest() Manifest {
	return Manifest{Files: map[string]disk.Sum{}, Folders: map[string]bool{}, Marks: map[string][]byte{}}
}

func (m Manifest) clone() Manifest {
	copied := newManifest()
	copied.take(m)
	return copied
}

func (m *Manifest) take(other Manifest) {
	m.Index = other.Index
	maps.Copy(m.Files, other.Files)
	maps.Copy(m.Folders, other.Folders)
	maps.Copy(m.Marks, other.Marks)
}

func (m Manifest) has(name string) bool {
	_, isFile := m.Files[name]
	return isFile || m.Folders[name]
}

// names yields each path that has an entry.
func (m Manifest) names(yield func(string) bool) {
	for _, names := range []iter.Seq[string]{maps.Keys(m.Files), maps.Keys(m.Folders), maps.Keys(m.Marks)} {
		for name := range names {
			if !yield(name) {
				return
			}
		}
	}
}

func (m Manifest) drop(name string) {
	delete(m.Files, name)
	delete(m.Folders, name)
	delete(m.Marks, name)
}

func (m *Manifest) amend(a amendment) error {
	if a.Index > m.Index {
		for _, name := range a.Paths {
			m.drop(name)
		}
		m.take(a.Manifest)
	}
	return nil
}

// checkpoint makes the files durable, and then the manifest.
func (f *Folder) checkpoint() error {
	for name := range f.dirty {
		file, err := f.Files.Open(f.place(name))
		if err == nil {
			err = errors.Join(file.Sync(), file.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	f.dirty = map[string]bool{} // One that had once been large would stay slow to go through.
	return f.stored.save(f.manifest)
}

// walk visits what is shared below a folder, and enters the folders for which visit says so.
func (f *Folder) walk(folder string, visit func(name string, info fs.FileInfo) (enter bool, err error)) error {
	names, err := f.Files.List(f.place(folder))
	if err != nil {
		return err
	}
	for _, name := range names {
		name = path.Join(folder, name)
		if !f.Shared(name) {
			continue
		}
		info, err := f.Files.Stat(f.place(name))
		if err != nil {
			return err
		}
		enter, err := visit(name, info)
		if err == nil && enter && info.IsDir() {
			err = f.walk(name, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Found takes what the folder holds for the state before the log's first entry.
func (f *Folder) Found(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.stored.forget(); err != nil {
		return err
	}
	found := newManifest()
	err := f.walk(".", func(name string, info fs.FileInfo) (_ bool, err error) {
		f.dirty[name] = true
		if info.IsDir() {
			found.Folders[name] = true
		} else {
			found.Files[name], err = f.sumOf(name, info.Size(), ctx.Err)
		}
		return true, err
	})
	if err == nil {
		f.manifest = newLedger(found)
		err = f.checkpoint()
	}
	f.known = err == nil
	return err
}

// chunkBytes is how much of a file is read or fetched at once.
const chunkBytes = 4 << 20

// sumOf reads a file up to a size, or to its end. It calls between, if there is one, after each chunk.
func (f *Folder) sumOf(name string, size int64, between func() error) (disk.Sum, error) {
	return f.sumOn(name, disk.Sum{}, size, between)
}

// sumOn is sumOf for a file whose beginning is known to have a sum.
func (f *Folder) sumOn(name string, sum disk.Sum, size int64, between func() error) (disk.Sum, error) {
	file, err := f.Files.Open(f.place(name))
	if err != nil {
		return sum, err
	}
	defer file.Close()
	for n := int64(chunkBytes); n == chunkBytes && err == nil; {
		n, err = io.Copy(&sum, io.NewSectionReader(file, sum.Size, min(chunkBytes, size-sum.Size)))
		if err == nil && between != nil {
			err = between()
		}
	}
	return sum, err
}
