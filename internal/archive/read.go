package archive

import (
	"fmt"
	"io"

	"github.com/afterimage-db/afterimage/internal/binlog"
)

// Content is an archived file, open for reading.
type Content interface {
	io.ReaderAt
	io.Closer
}

// Open opens the file that at lies in.
func (a *Archive) Open(at binlog.Position) (Content, error) {
	file, err := a.files.Open(a.path(at))
	if err != nil {
		return nil, fmt.Errorf("read the archive: %w; restore that file from a backup", err)
	}
	return file, nil
}

// Export writes a file up to file.End as the source has it, in-use bit included.
func (a *Archive) Export(file File, out io.Writer) error {
	content, err := a.Open(file.End)
	if err != nil {
		return err
	}
	defer content.Close()
	in := io.NewSectionReader(content, 0, file.End.Offset)
	head := make([]byte, min(binlog.InUseOffset+1, file.End.Offset))
	if _, err := io.ReadFull(in, head); err != nil {
		return fmt.Errorf("read %s from the archive: %w", file.End.FileName(), err)
	}
	if file.InUse && int64(len(head)) > binlog.InUseOffset {
		head[binlog.InUseOffset] |= 1
	}
	if _, err := out.Write(head); err != nil {
		return err
	}
	if _, err := io.CopyN(out, in, file.End.Offset-int64(len(head))); err != nil {
		return fmt.Errorf("copy %s from the archive: %w", file.End.FileName(), err)
	}
	return nil
}
