package rowsql

import (
	"bufio"
	"bytes"
	"io"

	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// spoolBytes is how much of a spool stays in memory.
const spoolBytes = 128 << 10

// spool keeps events of one format in order, and all but the last few in a temporary file.
type spool struct {
	format *binlog.Format
	file   scratch.File
	filed  int64
	recent []byte
}

func (s *spool) add(e binlog.Event) (err error) {
	s.format, e.Size = e.Format, uint32(binlog.HeaderSize+len(e.Body))
	s.recent = append(e.Append(s.recent), e.Body...)
	if len(s.recent) < spoolBytes {
		return nil
	}
	if s.file == nil {
		if s.file, err = scratch.NewFile(); err != nil {
			return err
		}
	}
	n, err := s.file.Write(s.recent)
	s.filed, s.recent = s.filed+int64(n), nil
	return err
}

// each visits the events. A body holds until the next.
func (s *spool) each(visit func(binlog.Event) error) error {
	var in io.Reader = bytes.NewReader(s.recent)
	if s.file != nil {
		in = bufio.NewReaderSize(io.MultiReader(io.NewSectionReader(s.file, 0, s.filed), in), spoolBytes)
	}
	var header [binlog.HeaderSize]byte
	var body bytes.Buffer
	for left := s.filed + int64(len(s.recent)); left > 0; {
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return err
		}
		e := binlog.Event{Header: binlog.ParseHeader(header[:]), Format: s.format}
		body.Reset()
		if _, err := io.CopyN(&body, in, int64(e.Size-binlog.HeaderSize)); err != nil {
			return err
		}
		e.Body, left = body.Bytes(), left-int64(e.Size)
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // It has no name, so this deletes it.
	}
	*s = spool{}
}
