package replica

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// Staged is a file that travels outside the log. Each node keeps it aside until an entry puts it in place.
type Staged struct {
	ID string `json:"id"`
	// Sum is of as much as has been written.
	disk.Sum
	// SHA256 is nil while the file grows.
	SHA256 []byte `json:"sha256,omitempty"`
}

// Held is how much of a staged file a node has on its disk.
type Held struct {
	Bytes int64 `json:"bytes"`
	// Whole says that it is all, and has the right SHA-256.
	Whole bool `json:"whole"`
}

const (
	// stagedPrefix and an id make the name by which peers read a staged file. No path begins so.
	stagedPrefix = "/staged/"
	partSuffix   = ".part"
	// syncBytes is the most that a staged file has unsynced, since a long sync would hold up those of the log.
	syncBytes = 1 << 20
)

var stagedID = regexp.MustCompile(`^[A-Z2-7]{1,64}$`)

func checkID(id string) error {
	if !stagedID.MatchString(id) {
		return fmt.Errorf("%q is not the id of a staged file", id)
	}
	return nil
}

// staging is the folder of a node's staged files. One is named by its id once it is whole, checked and durable, and
// has partSuffix until then.
type staging struct {
	files  vfs.FS
	folder string

	mu       sync.Mutex
	arriving map[string]*arrival
}

// arrival is how far a part has been hashed.
type arrival struct {
	mu    sync.Mutex
	bytes int64
	// hash is nil until the disk has been looked at.
	hash hash.Hash
	// kept is how much of the part was there then, and need not be fetched.
	kept int64
}

func (s *staging) whole(id string) string { return s.files.PathJoin(s.folder, id) }
func (s *staging) part(id string) string  { return s.whole(id) + partSuffix }

func (s *staging) has(file Staged) bool {
	info, err := s.files.Stat(s.whole(file.ID))
	return err == nil && info.Size() == file.Size
}

func (s *staging) create(id string) (vfs.File, error) {
	if err := disk.MakeFolder(s.files, s.folder); err != nil {
		return nil, err
	}
	return disk.Create(s.files, s.part(id))
}

func (s *staging) open(id string) (vfs.File, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	file, err := s.files.Open(s.part(id))
	if errors.Is(err, fs.ErrNotExist) {
		return s.files.Open(s.whole(id))
	}
	return file, err
}

// complete is for a part that is durable, and has been checked.
func (s *staging) complete(id string) error {
	if err := s.files.Rename(s.part(id), s.whole(id)); err != nil {
		return err
	}
	return disk.SyncFolder(s.files, s.folder)
}

func (s *staging) lock(id string) *arrival {
	for {
		s.mu.Lock()
		if s.arriving[id] == nil {
			s.arriving[id] = &arrival{}
		}
		a := s.arriving[id]
		s.mu.Unlock()
		a.mu.Lock()
		s.mu.Lock()
		current := s.arriving[id] == a
		s.mu.Unlock()
		if current {
			return a
		}
		a.mu.Unlock()
	}
}

// unlock forgets an arrival that has nothing to go on from.
func (s *staging) unlock(id string, a *arrival) {
	if a.hash == nil {
		s.mu.Lock()
		delete(s.arriving, id)
		s.mu.Unlock()
	}
	a.mu.Unlock()
}

// drop removes a file of the folder, by its name there.
func (s *staging) drop(name string) error {
	id := strings.TrimSuffix(name, partSuffix)
	a := s.lock(id)
	defer s.unlock(id, a)
	a.hash = nil
	return s.files.RemoveAll(s.files.PathJoin(s.folder, name))
}

// advance takes in up to one more chunk of a file, which a peer has under a name.
func (s *staging) advance(ctx context.Context, file Staged, peer Peer, name string) (Held, error) {
	if err := checkID(file.ID); err != nil {
		return Held{}, err
	}
	a := s.lock(file.ID)
	defer s.unlock(file.ID, a)
	if file.SHA256 != nil && s.has(file) {
		return Held{file.Size, true}, disk.SyncFolder(s.files, s.folder) // A process may have died just before that.
	}
	if _, lost := s.files.Stat(s.part(file.ID)); lost != nil || a.hash == nil {
		if err := s.resume(file, a); err != nil {
			return Held{}, err
		}
	}
	if err := s.extend(ctx, file, a, peer, name); err != nil || file.SHA256 == nil || a.bytes < file.Size {
		return Held{Bytes: a.bytes}, err
	}
	sum := a.hash.Sum(nil)
	a.hash = nil
	if !bytes.Equal(sum, file.SHA256) {
		return Held{}, errors.Join(errUnlike, s.files.Remove(s.part(file.ID)))
	}
	err := s.complete(file.ID)
	return Held{file.Size, err == nil}, err
}

// resume keeps what an earlier process has fetched, but for the end, which a power cut may have torn.
func (s *staging) resume(file Staged, a *arrival) error {
	a.hash, a.bytes, a.kept = nil, 0, 0
	info, err := s.files.Stat(s.part(file.ID))
	if err == nil && info.Size() > syncBytes {
		kept := min(info.Size()-syncBytes, file.Size)
		if disk.Truncate(s.files, s.part(file.ID), kept) == nil { // Otherwise it may be damaged.
			a.hash, a.kept = sha256.New(), kept
			return nil
		}
	}
	part, err := s.create(file.ID)
	if err != nil {
		return err
	}
	if err := errors.Join(part.Sync(), part.Close()); err != nil {
		return err
	}
	a.hash = sha256.New()
	return nil
}

func (s *staging) extend(ctx context.Context, file Staged, a *arrival, peer Peer, name string) error {
	if a.bytes >= file.Size {
		return nil
	}
	part, err := s.files.OpenReadWrite(s.part(file.ID), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	defer part.Close() // All that counts has been synced.
	if a.bytes < a.kept {
		data := make([]byte, min(chunkBytes, a.kept-a.bytes))
		if _, err := part.ReadAt(data, a.bytes); err != nil {
			a.hash = nil
			return errors.Join(err, s.files.Remove(s.part(file.ID)))
		}
		a.take(data)
		return nil
	}
	data, err := peer(ctx, name, a.bytes, min(chunkBytes, file.Size-a.bytes))
	if err != nil {
		return err
	}
	for piece := range slices.Chunk(data, syncBytes) {
		_, err := part.WriteAt(piece, a.bytes)
		if err == nil {
			err = part.SyncData()
		}
		if err != nil && !disk.Full(err) {
			a.hash = nil // Its end is in doubt.
		}
		if err != nil {
			return err
		}
		a.take(piece)
	}
	return nil
}

func (a *arrival) take(data []byte) {
	_, _ = a.hash.Write(data) // It never fails.
	a.bytes += int64(len(data))
}
