package replica

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// Apply carries out an entry, unless the folder is past it. After an error, it can be given the same entry again.
func (f *Folder) Apply(index uint64, entry []byte) error {
	if index <= f.applied.Get() {
		return nil
	}
	changes, err := f.parse(entry)
	if err != nil {
		return fmt.Errorf("entry %d of the cluster's log: %w", index, err)
	}
	if slices.ContainsFunc(changes, f.disturbsReader) {
		defer f.takeBack()()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// What came before one of these could not be done again after it.
	if slices.ContainsFunc(changes, func(c change) bool {
		return c.moves() || c.kind == removing && f.manifest.Folders[c.path]
	}) {
		err = f.checkpoint()
	}
	carryOut := func(c change) error { return f.carryOut(index, c) }
	for _, step := range []func(change) error{carryOut, f.note} {
		for i := 0; i < len(changes) && err == nil; i++ {
			err = step(changes[i])
		}
	}
	if err != nil {
		return err
	}
	f.manifest.Index = index
	// And a move could not be done again after what follows it.
	if len(changes) > 0 && changes[0].moves() {
		if err := f.checkpoint(); err != nil {
			return err
		}
	}
	f.applied.Set(index)
	return nil
}

func (f *Folder) disturbsReader(c change) bool {
	if c.kind != removing {
		return c.kind == cutting
	}
	names, _ := f.Files.List(f.place(c.path)) // A file has none.
	return slices.ContainsFunc(names, func(name string) bool { return !f.Shared(path.Join(c.path, name)) })
}

// carryOut changes the disk.
func (f *Folder) carryOut(index uint64, c change) error {
	place := f.place(c.path)
	f.dirty[c.path] = true
	if c.kind != writing {
		f.rewritten(c.path)
		f.dirty[path.Dir(c.path)] = true
	}
	switch c.kind {
	case writing:
		return f.writeAt(c.path, c.data, c.offset)
	case creating:
		return f.create(c.path)
	case cutting:
		return disk.Truncate(f.Files, place, c.offset)
	case renaming:
		f.rewritten(string(c.data))
		f.dirty[path.Dir(string(c.data))] = true
		// If so, it was done before a crash.
		if err := f.Files.Rename(place, f.place(string(c.data))); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	case placing:
		return f.putInPlace(index, c)
	case removing:
		return f.Files.RemoveAll(place)
	case makingFolder:
		return disk.MakeFolder(f.Files, place)
	}
	return nil
}

func (f *Folder) create(name string) error {
	if err := disk.MakeFolder(f.Files, f.place(path.Dir(name))); err != nil {
		return err
	}
	file, err := disk.Create(f.Files, f.place(name))
	if err != nil {
		return err
	}
	f.dirty[name], f.dirty[path.Dir(name)] = true, true
	return file.Close()
}

func (f *Folder) writeAt(name string, data []byte, offset int64) error {
	file, err := f.Files.OpenReadWrite(f.place(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(data, offset)
	f.dirty[name] = true
	return errors.Join(err, file.Close())
}

// note changes the manifest.
func (f *Folder) note(c change) error {
	switch m := f.manifest; c.kind {
	case writing:
		size := m.Files[c.path].Size
		if c.offset == size {
			m.grow(c.path, c.data)
			return nil
		}
		f.rewritten(c.path)
		sum, err := f.sumOf(c.path, max(size, c.offset+int64(len(c.data))), nil)
		m.setFile(c.path, sum)
		return err
	case creating, cutting, placing:
		m.setFile(c.path, disk.Sum{Size: c.offset, CRC: c.crc})
	case renaming:
		m.move(c.path, string(c.data))
	case removing:
		m.move(c.path, "")
	case makingFolder:
		m.setFolder(c.path)
	case marking:
		m.setMark(c.path, c.data)
	}
	return nil
}
