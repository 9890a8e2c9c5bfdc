package binlogserver

import (
	"bufio"
	"fmt"
	"io"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

const (
	readBuffer   = 256 << 10
	checksumSize = 4
	// largestHeld bounds the events that are read whole: those that describe a file, or open a transaction.
	largestHeld = 16 << 20
)

// events goes through one archived file. Unlike a binlog.Reader it never holds an event that it only passes on.
type events struct {
	file   stream.File
	format *binlog.Format
	// description is the file's first event.
	description []byte
	in          *bufio.Reader
	// at is where the next event begins. Nothing from end on is read.
	at  stream.Position
	end int64
}

// open returns the events of a file up to a position. The error is binlog.ErrIncomplete if there is none.
func (s *Source) open(end stream.Position) (*events, error) {
	file, err := s.Archive.Open(end)
	if err != nil {
		return nil, err
	}
	e := &events{file: file, in: bufio.NewReaderSize(nil, readBuffer), at: end}
	head := binlog.NewReader(file, min(end.Offset, 4<<10))
	if e.format, err = head.Format(); err != nil {
		e.close()
		return nil, err
	}
	raw, _ := head.Raw(binlog.FirstEvent) // It has just been read.
	e.description = append(e.description, raw...)
	e.seek(binlog.FirstEvent, end.Offset)
	return e, nil
}

func (e *events) close() { _ = e.file.Close() } // It was only read.

func (e *events) seek(offset, end int64) {
	e.at.Offset, e.end = offset, end
	e.in.Reset(io.NewSectionReader(e.file, offset, max(end-offset, 0)))
}

func (e *events) more() bool { return e.at.Offset < e.end }

// peek returns the next event's header. It reads as much of the event as fits, so that damage shows before any of it
// is sent.
func (e *events) peek() (binlog.Header, error) {
	if e.end-e.at.Offset < binlog.HeaderSize {
		return binlog.Header{}, binlog.ErrIncomplete
	}
	raw, err := e.in.Peek(binlog.HeaderSize)
	if err != nil {
		return binlog.Header{}, err
	}
	header := binlog.ParseHeader(raw)
	if header.Size < binlog.HeaderSize {
		return header, &binlog.DamageError{Offset: e.at.Offset, Cause: "no event begins there"}
	}
	if e.at.Offset+int64(header.Size) > e.end {
		return header, binlog.ErrIncomplete
	}
	_, err = e.in.Peek(min(int(header.Size), readBuffer))
	return header, err
}

// hold returns the next event whole, and stays before it. Its bytes are valid until the next call.
func (e *events) hold(header binlog.Header) (event binlog.Event, raw []byte, err error) {
	body := int(header.Size)
	if e.format.Checksums {
		body -= checksumSize
	}
	switch {
	case body < binlog.HeaderSize || body > largestHeld:
		err = &binlog.DamageError{Offset: e.at.Offset, Cause: fmt.Sprintf("the event has %d bytes", header.Size)}
	case header.Size <= readBuffer:
		raw, err = e.in.Peek(int(header.Size))
	default:
		raw = make([]byte, header.Size)
		_, err = e.file.ReadAt(raw, e.at.Offset)
	}
	if err != nil {
		return event, nil, err
	}
	return binlog.Event{Header: header, Offset: e.at.Offset, Body: raw[binlog.HeaderSize:body], Format: e.format},
		raw, nil
}

// gtid returns the id in the next event, which opens a transaction. It is empty if that has none.
func (e *events) gtid(header binlog.Header) (string, error) {
	event, _, err := e.hold(header)
	if err != nil {
		return "", err
	}
	gtid, err := event.GTID()
	return gtid.ID, err
}

// copyTo passes the next event on.
func (e *events) copyTo(out io.Writer, header binlog.Header) error {
	for left := int(header.Size); left > 0; {
		piece, err := e.in.Peek(min(left, readBuffer))
		if err != nil {
			return err
		}
		if _, err := out.Write(piece); err != nil {
			return err
		}
		_, _ = e.in.Discard(len(piece)) // It is in the buffer.
		left -= len(piece)
	}
	e.at.Offset += int64(header.Size)
	return nil
}

func (e *events) skip(header binlog.Header) {
	next := e.at.Offset + int64(header.Size)
	if int(header.Size) > e.in.Buffered() {
		e.seek(next, e.end)
		return
	}
	_, _ = e.in.Discard(int(header.Size)) // It is in the buffer.
	e.at.Offset = next
}
