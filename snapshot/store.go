// Package snapshot stores baselines: all that a source held at one position of its log, as a manifest and
// pieces. It knows no engine. The package serves package mirror; other programs have no use for it.
//
// Invariant: a snapshot that is listed is whole and durable, and never changes. One
// that was interrupted is a draft, which is deleted.
package snapshot

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

var format = disk.NewFormat("snapshot", 1)

// The files of a snapshot's folder. The first two are a header, a SHA-256 and JSON.
const (
	infoFile     = "info"
	manifestFile = "manifest"
	rowsFile     = "rows"
	draftSuffix  = ".draft"
)

// Info describes a snapshot.
type Info struct {
	ID       string          `json:"id"`
	Position stream.Position `json:"position"`
	// Time is the source's clock at Position.
	Time time.Time `json:"time"`
	// Stored is the mirror's clock when it was whole.
	Stored time.Time `json:"stored"`
	Tables int       `json:"tables"`
	Rows   int64     `json:"rows"`
	// Bytes is what it takes on disk.
	Bytes int64 `json:"bytes"`
	// Lacks is what the source could not read.
	Lacks []string `json:"lacks,omitempty"`
	// Damage says why the rest is not known.
	Damage string `json:"-"`
}

// Store is one source's snapshots. It is safe for concurrent use.
type Store struct {
	files  vfs.FS
	folder string
	list   watch.Value[[]Info]
}

// Open opens or creates a store, and deletes its drafts.
func Open(files vfs.FS, folder string) (*Store, error) {
	if err := disk.MakeFolder(files, folder); err != nil {
		return nil, err
	}
	names, err := files.List(folder)
	if err != nil {
		return nil, err
	}
	s := &Store{files: files, folder: folder}
	var infos []Info
	for _, name := range names {
		if strings.HasSuffix(name, draftSuffix) {
			if err := files.RemoveAll(s.path(name)); err != nil {
				return nil, err
			}
			continue
		}
		info, err := readSummed[Info](files, s.path(name, infoFile))
		if errors.Is(err, disk.ErrNewer) {
			return nil, err
		}
		if err != nil {
			info = Info{Damage: err.Error()}
		}
		info.ID = name
		infos = append(infos, info)
	}
	s.add(infos...)
	return s, nil
}

// Expect lists a snapshot as damaged if all of its folder is gone.
func (s *Store) Expect(id string) {
	if !slices.ContainsFunc(s.List(), func(info Info) bool { return info.ID == id }) {
		s.add(Info{ID: id, Damage: fmt.Sprintf("the snapshot folder %s is missing; "+
			"restore it from a backup, or delete that snapshot and create another", s.path(id))})
	}
}

func (s *Store) path(names ...string) string {
	return s.files.PathJoin(append([]string{s.folder}, names...)...)
}

func (s *Store) add(infos ...Info) {
	s.list.Update(func(list *[]Info) {
		*list = append(slices.Clone(*list), infos...)
		slices.SortFunc(*list, func(a, b Info) int {
			return cmp.Or(a.Position.Compare(b.Position), a.Stored.Compare(b.Stored))
		})
	})
}

// Watch returns the snapshots, oldest first, and a channel that is closed at their next change.
func (s *Store) Watch() ([]Info, <-chan struct{}) { return s.list.Watch() }

// List returns the snapshots, oldest first.
func (s *Store) List() []Info { return s.list.Get() }

// Delete removes a snapshot that List has.
func (s *Store) Delete(id string) error {
	// After a crash, no half of it must be left to be listed.
	if err := s.files.Rename(s.path(id), s.path(id+draftSuffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.list.Update(func(list *[]Info) {
		*list = slices.DeleteFunc(slices.Clone(*list), func(info Info) bool { return info.ID == id })
	})
	if err := disk.SyncFolder(s.files, s.folder); err != nil {
		return err
	}
	return s.files.RemoveAll(s.path(id + draftSuffix))
}

func writeSummed[T Info | Manifest](files vfs.FS, path string, value T) (size int64, err error) {
	body, err := json.Marshal(value)
	if err != nil {
		return 0, err
	}
	content := fmt.Appendf(format.Header(), "%x\n%s", sha256.Sum256(body), body)
	return int64(len(content)), disk.WriteFile(files, path, content)
}

func readSummed[T Info | Manifest](files vfs.FS, path string) (value T, err error) {
	content, err := disk.ReadFile(files, path)
	if err != nil {
		return value, damaged(path, err.Error())
	}
	content, err = format.Strip(path, content)
	if errors.Is(err, disk.ErrNewer) {
		return value, err
	}
	sum, body, _ := bytes.Cut(content, []byte("\n"))
	if err != nil || string(sum) != fmt.Sprintf("%x", sha256.Sum256(body)) {
		return value, damaged(path, "it fails its checksum")
	}
	return value, json.Unmarshal(body, &value)
}

func damaged(path, how string) error {
	return fmt.Errorf("the snapshot file %s is damaged: %s; restore it from a backup, "+
		"or delete that snapshot and create another", path, how)
}
