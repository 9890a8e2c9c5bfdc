package agent

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/mysql/filter"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// firstBlock is small, and each full block doubles the next. So even a slow link
// that breaks every second carries something whole before it does.
const firstBlock = 4 << 10

// sender cuts one file after another into blocks.
type sender struct {
	*shipment
	ctx context.Context
	// at is the first byte in block.
	at    stream.Position
	block []byte
	// blockSize is how full a block gets.
	blockSize int

	file *capture.Opened
	// stream is nil without a filter.
	stream *filter.Stream
	// repeated is how many bytes the filter will write that the mirror has already.
	repeated int64
}

func (s *sender) beginFile(file *capture.Opened, from resumption) {
	s.file, s.at, s.stream = file, from.next, nil
	if s.filter().String() != "" {
		rules := s.rules
		rules.Start, rules.Withhold = s.start, s.memory.Withheld
		s.stream, s.repeated = filter.NewStream(rules, file, from.boundary, s), from.next.Offset-from.boundary.Offset
	}
}

// drain sends what the file has beyond at. A filter holds back an unfinished transaction.
func (s *sender) drain() error {
	if s.stream == nil {
		return s.copyFile()
	}
	size, err := s.file.Size()
	if err != nil {
		return err
	}
	err = s.stream.Advance(size)
	_, unsafe := errors.AsType[*filter.UnsafeError](err)
	if _, damaged := errors.AsType[*binlog.DamageError](err); unsafe || damaged {
		err = wire.Finalf("%s: %v", s.at.FileName(), err)
	}
	err = errors.Join(err, s.flush())
	if err == nil {
		s.heldBack.Set(heldBack{size: s.at.At(size), whole: s.at})
	}
	return err
}

// finishFile sends the rest of a file that will not grow.
func (s *sender) finishFile() error {
	if err := s.drain(); err != nil || s.stream == nil {
		return err
	}
	size, err := s.file.Size()
	if err != nil {
		return err
	}
	err = s.stream.Finish(size)
	return errors.Join(err, s.flush()) // What came before a fault is sound.
}

func (s *sender) copyFile() error {
	for {
		n, readErr := s.file.ReadAt(s.block[:s.blockSize], s.at.Offset)
		s.block = s.block[:n]
		if err := s.flush(); err != nil || errors.Is(readErr, io.EOF) {
			return err
		}
		if readErr != nil {
			return readErr
		}
	}
}

// Write takes the filter's output.
func (s *sender) Write(data []byte) (int, error) {
	skipped := min(s.repeated, int64(len(data)))
	s.repeated -= skipped
	for rest := data[skipped:]; len(rest) > 0; {
		n := min(len(rest), s.blockSize-len(s.block))
		s.block, rest = append(s.block, rest[:n]...), rest[n:]
		if len(s.block) == s.blockSize {
			if err := s.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

// linkHasRoom reports whether nothing waits behind the block, and little before it. To compress it would
// then cost the source's host more than all else that the agent does, and gain no time.
func (s *sender) linkHasRoom() bool {
	const little = 16 << 10
	received := s.acked.Get().Received
	return s.MaxRate == 0 && len(s.block) < s.blockSize && received.SameFile(s.at) &&
		s.at.Offset-received.Offset <= little
}

func (s *sender) flush() error {
	if err := context.Cause(s.ctx); err != nil || len(s.block) == 0 {
		return err
	}
	block := &archive.Block{At: s.at, Data: s.block, ReadAt: time.Now()}
	if err := s.link.Send(wire.Message{Block: block, Stored: s.linkHasRoom()}); err != nil {
		return err
	}
	if len(s.block) == s.blockSize {
		s.blockSize = min(2*s.blockSize, wire.MaxBlock)
	}
	s.at.Offset += int64(len(s.block))
	s.block = s.block[:0]
	s.tailed.Update(func(t *tailed) { t.at = s.at })
	return nil
}
