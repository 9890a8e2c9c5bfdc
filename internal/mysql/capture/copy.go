package capture

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// logCopy is the newest file that a Relay has fetched.
type logCopy struct {
	spool *Spool
	file  vfs.File
	out   *bufio.Writer
	end   stream.Position
	// lastEvent is where the last one begins. A dump starts there, to prove that the log is the same.
	lastEvent int64
}

// openCopy goes on with the files in the spool if they include the one that is needed.
func openCopy(spool *Spool, needed stream.Position) (*logCopy, error) {
	c := &logCopy{spool: spool}
	files, err := spool.list()
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(files, func(file File) bool { return file.Name == needed }) {
		if _, err := spool.drop(func(File) bool { return false }); err != nil {
			return nil, err
		}
		return c, c.begin(needed)
	}
	return c, c.reopen(files[len(files)-1].Name)
}

// reopen cuts a file to its last whole event, as a crash or a failed write may have left part of one.
func (c *logCopy) reopen(name stream.Position) (err error) {
	c.close()
	path := c.spool.pathOf(name)
	files, size, err := c.inspect(name)
	if err != nil {
		return err
	}
	// Only a file that has no event yet can come to be encrypted.
	undecided := c.end.Offset == binlog.FirstEvent && c.spool.Encrypted != nil && files != c.spool.Encrypted
	if undecided && c.spool.Encrypts() {
		files, size = c.spool.Encrypted, 0
	}
	if size < binlog.FirstEvent {
		err = createStub(files, path)
	} else if size > c.end.Offset {
		err = disk.Truncate(files, path, c.end.Offset)
	}
	if err != nil {
		return err
	}
	if c.file, err = files.OpenReadWrite(path, vfs.WriteCategoryUnspecified); err != nil {
		return err
	}
	c.out = bufio.NewWriterSize(io.NewOffsetWriter(c.file, c.end.Offset), 256<<10)
	return nil
}

// inspect finds the last whole event of a file, and returns how it is stored. The size is zero unless it is a log.
func (c *logCopy) inspect(name stream.Position) (files vfs.FS, size int64, err error) {
	files, c.end, c.lastEvent = vfs.Default, name.At(binlog.FirstEvent), binlog.FirstEvent
	opened, err := File{Path: c.spool.pathOf(name), decrypting: c.spool.Encrypted}.Open()
	if errors.Is(err, fs.ErrNotExist) {
		return files, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	defer opened.Close()
	magic := make([]byte, len(binlog.Magic))
	if n, _ := opened.ReadAt(magic, 0); string(magic[:n]) != binlog.Magic {
		return files, 0, nil
	}
	if opened.decrypted != nil {
		files = c.spool.Encrypted
	}
	if size, err = opened.Size(); err != nil {
		return nil, 0, err
	}
	for reader := binlog.NewReader(opened, size); ; {
		e, err := reader.Event(c.end.Offset)
		if err != nil {
			return files, size, nil //nolint:nilerr // The whole events end here.
		}
		c.lastEvent, c.end.Offset = c.end.Offset, c.end.Offset+int64(e.Size)
	}
}

// createStub names a file only once its first bytes show a reader whether it is encrypted.
func createStub(files vfs.FS, path string) error {
	draft := files.PathJoin(files.PathDir(path), "draft")
	file, err := disk.Create(files, draft)
	if err != nil {
		return err
	}
	_, err = file.Write([]byte(binlog.Magic))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return files.Rename(draft, path)
}

// begin completes the file, since its successor's existence says that it is, and starts the next.
func (c *logCopy) begin(name stream.Position) error {
	if c.file != nil {
		if err := c.out.Flush(); err != nil {
			return err
		}
		if err := c.file.Sync(); err != nil {
			return err
		}
	}
	return c.reopen(name)
}

func (c *logCopy) append(event []byte) error {
	c.lastEvent, c.end.Offset = c.end.Offset, c.end.Offset+int64(len(event))
	_, err := c.out.Write(event)
	return err
}

// holds reports whether the copy has these bytes at offset.
func (c *logCopy) holds(data []byte, offset int64) (bool, error) {
	ours := make([]byte, len(data))
	if _, err := c.file.ReadAt(ours, offset); errors.Is(err, io.EOF) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	return bytes.Equal(ours, data), nil
}

func (c *logCopy) close() {
	if c.file != nil {
		_ = c.file.Close() // What did not reach it is fetched again.
		c.file = nil
	}
}
