package inspect

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// largestWindow bounds the memory that a zstd file can ask for. It is what `zstd -d` allows.
const largestWindow = 128 << 20

// logFile is a file's plain bytes. A transaction is read twice, to its end and then
// for its changes, so a compressed file or a pipe is first copied to a temporary one.
type logFile struct {
	name    string
	content disk.Content
	size    int64
	reader  *binlog.Reader
	written time.Time
	// cutShort is why decompression ended early.
	cutShort error
}

func openLog(path string) (*logFile, error) {
	opened, err := os.Stdin, error(nil)
	if path != "-" {
		opened, err = os.Open(path)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err // The caller names the path.
	}
	file := &logFile{name: logName(path), content: opened}
	file.written = lastWritten(opened)
	if err := file.makePlain(opened); err != nil {
		file.close()
		return nil, err
	}
	file.reader = binlog.NewReader(file.content, file.size)
	return file, nil
}

func (f *logFile) makePlain(opened *os.File) error {
	info, err := opened.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return errors.New("it is a folder; name the log files in it, oldest first")
	}
	buffered := bufio.NewReader(opened)
	magic, _ := buffered.Peek(4) // A shorter file matches no magic.
	var plain io.Reader = buffered
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		plain, err = gzip.NewReader(buffered)
	case bytes.Equal(magic, []byte("\x28\xb5\x2f\xfd")), bytes.HasSuffix(magic, []byte("\x2a\x4d\x18")):
		var decoder *zstd.Decoder
		decoder, err = zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(largestWindow))
		if err == nil {
			defer decoder.Close()
			plain = decoder
		}
	case info.Mode().IsRegular():
		f.size = info.Size()
		return nil
	}
	if err != nil {
		return fmt.Errorf("at offset 0: its compression is damaged: %w", err)
	}
	return f.copyOut(plain)
}

func (f *logFile) copyOut(plain io.Reader) error {
	expanded, err := scratch.NewFile()
	if err != nil {
		return err
	}
	defer f.content.Close()
	f.content = expanded
	// What is no log may have no end, and its first bytes are enough to say so.
	start := bufio.NewReader(plain)
	magic, _ := start.Peek(len(binlog.Magic)) // The copy meets the same error.
	plain = start
	if len(magic) == len(binlog.Magic) && string(magic) != binlog.Magic {
		plain = bytes.NewReader(magic)
	}
	f.size, f.cutShort = io.Copy(expanded, plain)
	if pathErr, ok := errors.AsType[*fs.PathError](f.cutShort); ok && pathErr.Op == "write" {
		return fmt.Errorf("expand it: %w; set TMPDIR to a folder with room", pathErr.Err)
	}
	return nil
}

func (f *logFile) inUse() bool {
	inUse, err := binlog.InUse(f.content)
	return err == nil && inUse
}

func (f *logFile) close() {
	if f.content != nil {
		_ = f.content.Close() // It was only read.
		f.content, f.reader = nil, nil
	}
}
