package seal

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/journal"
)

// guard is a file system on which sealed bytes cannot be dropped. Whoever opens a file after a crash cuts
// off what looks torn, or makes it anew, and only the seals can tell that from damage.
type guard struct {
	vfs.FS
	sealed func(path string) int64
}

// Guard returns the data folder's file system for all that writes to sealed files.
func (s *Sealer) Guard() vfs.FS { return guard{s.files, s.sealedAt} }

func lost(path, how string) error {
	return fmt.Errorf("%s %s, and has been left as it is; restore that file, or else the whole data folder, "+
		"from a backup "+
		"(to go on without what is lost, move %s out of the data folder: a new history of seals begins, "+
		"and what the lost part had revoked or changed holds again)", path, how, allFiles)
}

func (g guard) Unwrap() vfs.FS { return g.FS }

// Truncate implements disk.Truncater.
func (g guard) Truncate(path string, size int64) error {
	if sealed := g.sealed(path); size < sealed {
		return lost(path,
			fmt.Sprintf("is damaged or cut short after byte %d, though it was sealed up to byte %d", size, sealed))
	}
	return disk.Truncate(g.FS, path, size)
}

func (g guard) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if final := strings.TrimSuffix(path, disk.DraftSuffix); g.sealed(final) > 0 {
		return nil, lost(final, fmt.Sprintf("is missing, though %d bytes of it were sealed", g.sealed(final)))
	}
	return g.FS.Create(path, category)
}

// WitnessName is that of the file which does for the seals what they do for the rest.
const WitnessName = "seals.size"

// allFiles names those of the seals for a person.
const allFiles = "seals and seals.size, with all else whose name begins with \"seals.\","

// lengthMark says how long the seals are at least. It is never ahead of them, so it needs no fsync.
type lengthMark struct {
	end journal.Place
	key string
}

func (w lengthMark) text() string {
	text := fmt.Sprintf("%d %s", w.end, w.key)
	return fmt.Sprintf("%s %08x\n", text, crc32.ChecksumIEEE([]byte(text)))
}

func (s *Sealer) witnessPath() string { return s.files.PathJoin(s.folder, WitnessName) }

func (s *Sealer) writeWitness() error {
	file, err := s.files.OpenReadWrite(s.witnessPath(), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte(lengthMark{s.journal.End(), s.public}.text()), 0)
	return errors.Join(err, file.Close())
}

// witnessedEnd returns zero if the lengthMark is lost, or the seals have been given up with their key.
func (s *Sealer) witnessedEnd(keyPath string) (journal.Place, error) {
	content, _ := disk.ReadFile(s.files, s.witnessPath()) // The next seal makes another.
	var w lengthMark
	_, _ = fmt.Sscan(string(content), &w.end, &w.key) // What is not read differs below.
	if w.text() == string(content) {
		key, _ := disk.ReadFile(s.files, keyPath) // openKey says why not.
		if s.Series.Has(0) || strings.Contains(string(key), w.key) {
			return w.end, nil
		}
	}
	if err := s.files.Remove(s.witnessPath()); !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	return 0, nil
}
