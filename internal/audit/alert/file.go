package alert

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/base/retry"
)

// file appends JSON lines. It opens its file anew for each batch, and so follows a rotation.
type file struct {
	path, data string
	// writing gets the outcome for bodies. A disk that hangs must not keep the sender from stopping.
	writing chan error
	bodies  [][]byte
}

func (*file) batch() int { return 1000 }

func (f *file) send(ctx context.Context, bodies [][]byte) error {
	for {
		if f.writing == nil {
			done := make(chan error, 1)
			f.writing, f.bodies = done, bodies
			go func() { done <- f.write(ctx, append(bytes.Join(bodies, []byte("\n")), '\n')) }()
		}
		select {
		case err := <-f.writing:
			f.writing = nil
			if sameBodies(f.bodies, bodies) {
				return err
			}
		case <-ctx.Done():
			return errors.New("its disk does not answer, or another program holds its lock")
		}
	}
}

func (f *file) write(ctx context.Context, lines []byte) error {
	folder, err := f.openFolder()
	if err != nil {
		return err
	}
	defer folder.Close()
	out, err := f.openIn(folder)
	if err != nil {
		return err
	}
	defer out.Close()
	if err := lock(ctx, out); err != nil {
		return err
	}
	if err := appendLines(out, lines); err != nil {
		return err
	}
	if err := folder.Sync(); err != nil {
		return err
	}
	if !isAt(out, f.path) { // It may have been compressed and removed without these lines.
		return errors.New("it was rotated during a write, which is repeated")
	}
	return nil
}

// openFolder checks after it has opened, so that no link can be put in between.
func (f *file) openFolder() (*os.File, error) {
	path := filepath.Dir(f.path)
	folder, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if refusal := receiver.CheckFolder(path, f.data); refusal != nil {
		err = refusal
	} else if err == nil && !isAt(folder, path) {
		err = fmt.Errorf("%s was replaced while it was being opened", path)
	}
	if err != nil {
		folder.Close()
		return nil, err
	}
	return folder, nil
}

func (f *file) openIn(folder *os.File) (*os.File, error) {
	const flags = unix.O_RDWR | unix.O_APPEND | unix.O_CREAT | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	notPlain := fmt.Errorf("%s is a link, or no plain file; move it away", f.path)
	fd, err := unix.Openat(int(folder.Fd()), filepath.Base(f.path), flags, 0o640)
	if errors.Is(err, unix.ELOOP) {
		return nil, notPlain
	} else if err != nil {
		return nil, &os.PathError{Op: "open", Path: f.path, Err: err}
	}
	out := os.NewFile(uintptr(fd), f.path)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Nlink > 1 {
		out.Close()
		return nil, notPlain
	}
	return out, nil
}

// lock keeps out the senders of other sources, until the file is closed.
func lock(ctx context.Context, out *os.File) error {
	for ctx.Err() == nil {
		if err := unix.Flock(int(out.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		retry.Pause(ctx, 2*time.Millisecond)
	}
	return errors.New("another program holds its lock")
}

func appendLines(out *os.File, lines []byte) error {
	before, err := out.Stat()
	if err != nil {
		return err
	}
	var last [1]byte
	if _, err := out.ReadAt(last[:], before.Size()-1); err == nil && last[0] != '\n' { // A crash has cut a line.
		lines = append([]byte{'\n'}, lines...)
	}
	written, err := out.Write(lines)
	if err == nil {
		return out.Sync()
	}
	if after, _ := out.Stat(); after != nil && after.Size() == before.Size()+int64(written) {
		_ = out.Truncate(before.Size()) // Failing that, the next write ends the line.
	}
	return err
}

func isAt(open *os.File, path string) bool {
	held, err := open.Stat()
	named, missing := os.Lstat(path)
	return err == nil && missing == nil && os.SameFile(held, named)
}

func (*file) close() {}
