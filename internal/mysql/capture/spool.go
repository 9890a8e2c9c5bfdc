package capture

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Spool is a folder of the agent's own, for log files that the mirror does not hold yet.
type Spool struct {
	Path string
	// Limit bounds the bytes in closed files.
	Limit int64
	Need  *watch.Value[Need]
	Log   *slog.Logger
	// Encrypted, if set, keeps the files that a Relay fetches while Encrypts says so.
	Encrypted vfs.FS
	Encrypts  func() bool

	// warned is how many of the two warnings have been given since it was last nearly empty.
	warned int
}

func (s *Spool) list() ([]File, error) {
	files, err := listFolder(s.Path)
	for i := range files {
		files[i].decrypting = s.Encrypted
	}
	return files, err
}

// DropLocked empties a spool that has files under another key, so that they are fetched again.
func (s *Spool) DropLocked() error {
	files, err := s.list()
	if err != nil || !slices.ContainsFunc(files, func(file File) bool {
		_, err := file.Format()
		return errors.Is(err, crypt.ErrNoMaster)
	}) {
		return err
	}
	s.Log.Warn("the spool is encrypted with an earlier join token, so its files are fetched from the source again")
	_, err = s.drop(func(File) bool { return false })
	return err
}

func (s *Spool) pathOf(name stream.Position) string { return filepath.Join(s.Path, name.FileName()) }

// drop deletes the files that keep does not want, and returns the rest.
func (s *Spool) drop(keep func(File) bool) (kept []File, err error) {
	files, err := s.list()
	for _, file := range files {
		if keep(file) {
			kept = append(kept, file)
		} else if removeErr := os.Remove(file.Path); !errors.Is(removeErr, os.ErrNotExist) {
			err = errors.Join(err, removeErr)
		}
	}
	return kept, err
}

// report warns when half of the limit is used, and again when all is.
func (s *Spool) report(needed int64) {
	used, limit := humanize.IBytes(uint64(needed)), humanize.IBytes(uint64(max(s.Limit, 0)))
	switch {
	case s.Limit <= 0 || needed < s.Limit/4:
		s.warned = 0
	case needed > s.Limit && s.warned < 2:
		s.warned = 2
		s.Log.Error("the spool is full: if the source purges newer files before the mirror has them, "+
			"there will be a gap; "+
			"bring the mirror back, or raise --spool-limit", "unshipped", used, "limit", limit)
	case needed >= s.Limit/2 && s.warned < 1:
		s.warned = 1
		s.Log.Warn("the spool is half full; bring the mirror back, or raise --spool-limit", "unshipped", used, "limit",
			limit)
	}
}

// copyIn opens every file first, so that a purge during the copying takes none away.
func (s *Spool) copyIn(ctx context.Context, files []File) error {
	var opened []*os.File
	for _, file := range files {
		in, err := os.Open(file.Path)
		if err != nil {
			break
		}
		defer in.Close()
		opened = append(opened, in)
	}
	for i, in := range opened {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := copyFile(in, s.pathOf(files[i].Name)); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(in io.Reader, path string) error {
	draft, err := os.OpenFile(filepath.Join(filepath.Dir(path), "draft"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(draft, in)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return os.Rename(draft.Name(), path)
}
