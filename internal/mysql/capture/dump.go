package capture

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

var (
	errTorn       = errors.New("the file ends inside an event")
	errMaybeReset = errors.New("the source has run a RESET, and its log is being checked")
)

// dump is one connection's stream of events.
type dump struct {
	*Relay
	ctx    context.Context
	copied *logCopy
	// next is the offset of the next event in the stream. Below the copy's end, it is one that we have.
	next int64
	// preamble is true until a stream that starts inside a file gets to that place.
	preamble bool
	// behind counts the heartbeats in a row at which the source was somewhere else.
	behind int
	// resets is the server's count from before the stream began.
	resets int
}

// dump fetches events until the connection ends. It always returns an error.
func (r *Relay) dump(ctx context.Context, copied *logCopy) error {
	d := &dump{Relay: r, ctx: ctx, copied: copied, next: copied.lastEvent}
	// The protocol's positions have 32 bits, and a file's first events are sent in any case.
	if d.next > math.MaxUint32 || d.next < 1024 {
		d.next = binlog.FirstEvent
	}
	d.preamble = d.next > binlog.FirstEvent
	var err error
	if d.resets, err = r.Source.Resets(ctx); err != nil {
		return err
	}
	err = r.stream(ctx, r.ID, copied.end.At(d.next), d)
	reached := d.next == copied.end.Offset
	d.next = -1 // A stream that has failed vouches for nothing.
	if d.flush() != nil {
		err = errors.Join(err, copied.reopen(copied.end.At(0)))
	}
	refusal, ok := errors.AsType[*mysql.MyError](err)
	if ok && reached && strings.Contains(refusal.Message, "truncated in the middle of event") {
		return errors.Join(errTorn, err)
	}
	return err
}

// HandleEvent implements replication.EventHandler.
func (d *dump) HandleEvent(e *replication.BinlogEvent) error {
	header := binlog.ParseHeader(e.RawData)
	if rotate, ok := e.Event.(*replication.RotateEvent); ok && header.MadeUp() {
		return d.enter(string(rotate.NextLogName))
	}
	switch {
	case header.MadeUp():
		return d.idle()
	case d.preamble && header.Type == binlog.FormatEvent:
		const timeTypeServerAndSize = 13 // The rest differs when a dump starts inside the file.
		return d.expect(e.RawData[:timeTypeServerAndSize], binlog.FirstEvent)
	case d.preamble && header.Type == binlog.StartEncryptionEvent:
		return nil
	}
	d.preamble, d.behind = false, 0
	offset := d.next
	d.next += int64(len(e.RawData))
	if offset < d.copied.end.Offset {
		if err := d.expect(e.RawData, offset); err != nil || d.next < d.copied.end.Offset {
			return err
		}
		return d.flush()
	}
	if e.Header.LogPos != 0 && e.Header.LogPos != uint32(d.next) {
		return fmt.Errorf("the server left something out: the event for offset %d says that it ends at %d", offset,
			e.Header.LogPos)
	}
	if err := d.copied.append(e.RawData); err != nil {
		return err
	}
	if header.Type.IsRows() || header.Type.IsGTID() || header.Type == binlog.TableMapEvent {
		return nil // More of its transaction follows at once.
	}
	return d.flush()
}

func (d *dump) expect(data []byte, offset int64) error {
	same, err := d.copied.holds(data, offset)
	if err == nil && !same {
		return errLeft
	}
	return err
}

func (d *dump) flush() error {
	if err := d.copied.out.Flush(); err != nil {
		return err
	}
	d.state.Update(func(s *relayState) {
		s.end = d.copied.end
		if d.next == s.end.Offset {
			s.resets = d.resets // This stream has shown that the log is the same.
		}
	})
	return nil
}

// checkResets ends the stream after any RESET. The next one finds out whether it was of the log.
func (d *dump) checkResets() error {
	resets, err := d.Source.Resets(d.ctx)
	if err == nil && resets != d.resets {
		return errMaybeReset
	}
	return err
}

// enter follows the server into a file. The first of a stream is the one that was asked for.
func (d *dump) enter(fileName string) error {
	name, err := stream.ParseFileName(fileName)
	switch {
	case err != nil || name == d.copied.end.At(0):
		return err
	case d.next != d.copied.end.Offset || name.Base != d.copied.end.Base || name.File < d.copied.end.File:
		return errLeft
	}
	// After a reset, a server goes on from the deleted file into the new log's second.
	if err := d.checkResets(); err != nil {
		return err
	}
	// The mirror can be told of a file as soon as it exists, so the state must have it by then.
	d.state.Update(func(s *relayState) { s.end = name })
	if err := d.copied.begin(name); err != nil {
		return err
	}
	d.next, d.preamble = binlog.FirstEvent, false
	if err := d.flush(); err != nil {
		return err
	}
	return d.awaitRoom()
}

// awaitRoom holds back the next file while the closed ones exceed the spool's limit.
func (d *dump) awaitRoom() error {
	for {
		state, changed := d.state.Watch()
		files, err := d.Spool.list()
		var closed int64
		for _, file := range files {
			if end, err := file.End(); err == nil && file.Name.File >= state.first.File &&
				file.Name.File < state.end.File {
				closed += end.Offset
			}
		}
		if !d.Spool.Need.Get().Shipping {
			d.Spool.report(closed)
		}
		if err != nil || closed <= max(d.Spool.Limit, 0) {
			return err
		}
		select {
		case <-changed:
		case <-d.ctx.Done():
			return d.ctx.Err()
		}
	}
}

// idle checks that silence means that there is nothing to send. After a reset, a
// server can go on sending heartbeats for a file that it has deleted.
func (d *dump) idle() error {
	if err := d.flush(); err != nil {
		return err
	}
	if err := d.checkResets(); err != nil {
		return err
	}
	brief, cancel := Briefly(d.ctx)
	defer cancel()
	end, err := d.Source.Position(brief)
	if errors.Is(err, ErrLogBusy) {
		return nil
	}
	if err != nil || end == d.copied.end.At(d.next) && d.next == d.copied.end.Offset {
		d.behind = 0
		return err
	}
	d.behind++
	if d.behind >= 2 {
		return errors.New("the server has stopped sending its log")
	}
	return nil
}
