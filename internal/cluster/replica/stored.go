package replica

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/journal"
)

var (
	// In version 1 a manifest had no amendments.
	manifestFormat   = disk.NewFormat("manifest", 2)
	amendmentsFormat = disk.NewFormat("manifest-amendments", 1)
)

// The manifest is written anew once its amendments have leastAmended bytes, and a quarter of its own. So that work is
// spread over a number of changes which grows as it does.
const leastAmended = 64 << 10

// storedManifest is a manifest on disk: a file that has it as of some index, and a journal of amendments since.
type storedManifest struct {
	files vfs.FS
	path  string

	// index is the one that the two reach together, and bytes is the size of the first.
	index uint64
	bytes int64
	// amendments is nil if the next save must write the manifest anew.
	amendments *journal.Journal[amendment]
}

func (s *storedManifest) amendmentsPath() string { return s.path + ".amendments" }

// load finds no manifest if it is missing or damaged, since a peer can make up for that.
func (s *storedManifest) load() (_ Manifest, found bool, err error) {
	content, err := disk.ReadFile(s.files, s.path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, disk.ErrGarbled) {
		return newManifest(), false, nil
	}
	if err != nil {
		return newManifest(), false, err
	}
	format := disk.Format{Name: manifestFormat.Name, Version: 1}
	if !bytes.HasPrefix(content, format.Header()) {
		format = manifestFormat
	}
	m := newManifest()
	content, err = format.Strip(s.path, content)
	check, text, _ := bytes.Cut(content, []byte("\n"))
	found = err == nil && string(check) == checksum(text) && json.Unmarshal(text, &m) == nil
	if found && format == manifestFormat {
		_, err = s.files.Stat(s.amendmentsPath())
		if err == nil {
			s.amendments, err = journal.Open(s.files, s.amendmentsPath(), amendmentsFormat, m.amend)
		}
		found = err == nil
	}
	_, unreadable := errors.AsType[*fs.PathError](err)
	if errors.Is(err, disk.ErrNewer) || unreadable && !errors.Is(err, fs.ErrNotExist) {
		return newManifest(), false, err
	}
	if !found {
		return newManifest(), false, nil
	}
	s.index, s.bytes = m.Index, int64(len(text))
	return m, true, nil
}

func checksum(text []byte) string {
	var sum disk.Sum
	_, _ = sum.Write(text) // It never fails.
	return fmt.Sprintf("%08x", sum.CRC)
}

// save makes a ledger durable.
func (s *storedManifest) save(l *ledger) (err error) {
	switch {
	case s.amendments == nil || s.amendments.Size() > max(leastAmended, s.bytes/4):
		err = s.rewrite(l.Manifest)
	case l.Index != s.index:
		err = s.amendments.Append(l.amendment())
	}
	if err != nil {
		s.amendments = nil
		return err
	}
	s.index, l.touched = l.Index, map[string]bool{}
	return nil
}

// rewrite may be cut short anywhere, as amendments that a manifest is past are not applied to it.
func (s *storedManifest) rewrite(m Manifest) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	empty := func() error { return disk.WriteFile(s.files, s.amendmentsPath(), amendmentsFormat.Header()) }
	if _, missing := s.files.Stat(s.amendmentsPath()); missing != nil {
		if err := empty(); err != nil { // A manifest without it counts as damaged.
			return err
		}
	}
	content := fmt.Appendf(manifestFormat.Header(), "%s\n%s", checksum(text), text)
	if err := disk.WriteFile(s.files, s.path, content); err != nil {
		return err
	}
	if err := empty(); err != nil {
		return err
	}
	s.bytes = int64(len(text))
	s.amendments, err = journal.Open(s.files, s.amendmentsPath(), amendmentsFormat, m.amend)
	return err
}

// forget must come before a manifest is saved that does not follow from the stored one.
func (s *storedManifest) forget() error {
	s.amendments = nil
	for _, path := range []string{s.path, s.amendmentsPath()} {
		if err := s.files.RemoveAll(path); err != nil {
			return err
		}
	}
	return disk.SyncFolder(s.files, s.files.PathDir(s.path))
}
