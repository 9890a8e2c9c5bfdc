package replica

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"strings"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

var manifestFormat = disk.NewFormat("manifest", 1)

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
	copied.Index = m.Index
	maps.Copy(copied.Files, m.Files)
	maps.Copy(copied.Folders, m.Folders)
	maps.Copy(copied.Marks, m.Marks)
	return copied
}

func (m Manifest) has(name string) bool {
	_, isFile := m.Files[name]
	return isFile || m.Folders[name]
}

// move renames a path with all that lies below it. With no new path, it removes them.
func (m Manifest) move(from, to string) {
	moveKeys(m.Files, from, to)
	moveKeys(m.Folders, from, to)
	moveKeys(m.Marks, from, to)
}

func moveKeys[V any](values map[string]V, from, to string) {
	moved := map[string]V{}
	for name, value := range values {
		if rest, below := strings.CutPrefix(name, from); below && (rest == "" || rest[0] == '/') {
			delete(values, name)
			if to != "" {
				moved[to+rest] = value
			}
		}
	}
	maps.Copy(values, moved)
}

// load leaves the folder unknown if the manifest is missing or damaged, since a peer can make up for that.
func (f *Folder) load() error {
	content, err := disk.ReadFile(f.Files, f.ManifestPath)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, disk.ErrGarbled) {
		return nil
	}
	if err != nil {
		return err
	}
	content, err = manifestFormat.Strip(f.ManifestPath, content)
	if errors.Is(err, disk.ErrNewer) {
		return err
	}
	stored := newManifest()
	check, text, _ := bytes.Cut(content, []byte("\n"))
	f.known = string(check) == checksum(text) && json.Unmarshal(text, &stored) == nil
	if f.known {
		f.manifest = stored
	}
	return nil
}

func checksum(text []byte) string {
	var sum disk.Sum
	_, _ = sum.Write(text) // It never fails.
	return fmt.Sprintf("%08x", sum.CRC)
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
	clear(f.dirty)
	text, err := json.Marshal(f.manifest)
	if err != nil {
		return err
	}
	return disk.WriteFile(f.Files, f.ManifestPath, fmt.Appendf(manifestFormat.Header(), "%s\n%s", checksum(text), text))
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
	f.manifest = newManifest()
	err := f.walk(".", func(name string, info fs.FileInfo) (_ bool, err error) {
		f.dirty[name] = true
		if info.IsDir() {
			f.manifest.Folders[name] = true
		} else {
			f.manifest.Files[name], err = f.sumOf(name, info.Size(), ctx.Err)
		}
		return true, err
	})
	if err == nil {
		err = f.checkpoint()
	}
	f.known = err == nil
	return err
}

// chunkBytes is how much of a file is read or fetched at once.
const chunkBytes = 4 << 20

// sumOf reads a file up to a size, or to its end. It calls between, if there is one, after each chunk.
func (f *Folder) sumOf(name string, size int64, between func() error) (sum disk.Sum, err error) {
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
