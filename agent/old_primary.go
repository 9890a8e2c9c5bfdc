package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// oldPrimaryPause is how often an agent that stands by asks whether its server is the source again.
const oldPrimaryPause = 300 * time.Millisecond

var errOldPrimary = errors.New("the server is not the source; the agent stands by, and ships if it is promoted")

// standBy does what the mirror asks of the agent of an old source, or of a standby. It returns only with an error.
func (a *agent) standBy(ctx context.Context, link wire.Link, old wire.OldPrimary) (err error) {
	defer context.AfterFunc(ctx, link.Close)()
	var left wire.OrphanReport
	if !old.Fence {
		err = a.retireSync(ctx, false)
		if err == nil {
			err = a.fencer.forget()
		}
		if err == nil {
			err = a.rest()
		}
	} else {
		err = a.fencer.orderUnlessFenced()
		// Each is worth doing if another has failed.
		err = errors.Join(err, a.fencer.uphold(ctx), a.sendOrphans(ctx, link, old, &left))
		f := a.fencer.current()
		left.Fenced, left.Lapse = f != nil && f.Started != 0, a.memory.lapse()
		if left.Fenced && old.Synced && err == nil {
			err = a.retireSync(ctx, true)
		}
	}
	if err != nil {
		left.Problem = err.Error()
	}
	if err := link.Send(wire.Message{OrphanReport: &left}); err != nil {
		return err
	}
	for err = nil; err == nil; {
		_, err = link.Receive() // The mirror hangs up once it has it all.
	}
	select {
	case <-ctx.Done():
	case <-time.After(oldPrimaryPause):
	}
	return errOldPrimary
}

// rest empties the spool, and keeps it so: nobody wants what the applier writes.
func (a *agent) rest() error {
	if a.resting {
		return nil
	}
	a.resting = true
	a.memory.note(func() { a.memory.Standby = a.memory.Site.Server })
	a.need.Set(capture.Need{})
	return a.startKeeping(true)
}

// sendOrphans sends the transactions after the fork. Under a filter it only counts them.
func (a *agent) sendOrphans(ctx context.Context, link wire.Link, old wire.OldPrimary, left *wire.OrphanReport) error {
	fork := old.Fork
	// The server may have been the source only while the agent was away, or standing by.
	if a.resting || a.memory.Needed.Epoch != fork.Epoch {
		if err := a.keepAnew(fork); err != nil {
			return err
		}
	}
	end, err := a.log.End(ctx)
	end.Epoch = fork.Epoch
	if err != nil || end == old.Known {
		return err
	}
	if err := a.log.Reach(ctx, end); err != nil {
		return err
	}
	view, err := a.log.View()
	if err != nil {
		return err
	}
	if _, has := view.Find(fork); !has || end.Before(fork) {
		return fmt.Errorf("its log no longer reaches %s, so it may lack transactions that the new primary has, "+
			"and have others", fork)
	}
	for at, more := fork, true; more; {
		count, err := a.sendRest(link, view, at)
		if err != nil {
			return fmt.Errorf("read its log after %s: %w", at, err)
		}
		var next capture.File
		next, more = view.After(at)
		left.Transactions, at.File, at.Offset = left.Transactions+count, next.Name.File, 0
	}
	left.End = end
	return nil
}

// sendRest sends the whole transactions of one file from a position on, and counts them.
func (a *agent) sendRest(link wire.Link, view capture.View, from stream.Position) (count int, err error) {
	file, err := view.Open(from)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return 0, err
	}
	if size < from.Offset {
		return 0, fmt.Errorf("it ends at %d, so the server has lost transactions that the new primary has", size)
	}
	var scanner binlog.Scanner
	reader := binlog.NewReader(file, size)
	scanner.Seek(reader, from)
	for txn, err := scanner.Next(); !errors.Is(err, binlog.ErrIncomplete); txn, err = scanner.Next() {
		if err != nil {
			return 0, err
		}
		if txn.Ending != stream.Restarted {
			count++
		}
	}
	if count == 0 || a.filter().String() != "" {
		return count, nil
	}
	description, err := reader.Event(binlog.FirstEvent)
	if err != nil {
		return 0, err
	}
	if err := sendRange(link, file, from.At(0), binlog.FirstEvent+int64(description.Size)); err != nil {
		return count, err
	}
	return count, sendRange(link, file, from, scanner.Committed.Offset)
}

func sendRange(link wire.Link, file *capture.Opened, at stream.Position, end int64) error {
	for ; at.Offset < end; at.Offset += wire.MaxBlock {
		data := make([]byte, min(wire.MaxBlock, end-at.Offset))
		if _, err := io.ReadFull(io.NewSectionReader(file, at.Offset, int64(len(data))), data); err != nil {
			return err
		}
		if err := link.Send(wire.Message{Block: &archive.Block{At: at, Data: data, ReadAt: time.Now()}}); err != nil {
			return err
		}
	}
	return nil
}
