package binlogserver

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// aheadPatience is how long a replica may be ahead of the archive, as one from a fresh backup is for a moment.
const aheadPatience = 5 * time.Second

// Places in an event.
const (
	endOffset     = 13
	createdOffset = binlog.HeaderSize + 2 + 50
	artificial    = 0x20
)

// sender serves one request for the log.
type sender struct {
	source  *Source
	packets *packets
	request
	entry *entry
	// skipper is nil by position.
	skipper *skipper

	// epochs counts those that had begun when the replica was last found to be on the way to the present.
	epochs int
	events *events
	// name is the file's, as the replica knows it.
	name string
	// told is the offset that the replica has been brought to. It is behind that of events while they are skipped.
	told int64
	// skipping says that the replica has the transaction that is being read.
	skipping bool
	// rotation is the event that ends the file, which waits until it is known that its next file is served.
	rotation []byte
	// checksums says whether the replica expects them now.
	checksums bool
	lastSent  time.Time
}

func messageOf(err error) string {
	if told, is := errors.AsType[*mysql.MyError](err); is {
		return told.Message
	}
	return err.Error()
}

func (d *sender) run(ctx context.Context) error {
	d.checksums = d.checksum == "CRC32"
	err := d.start(ctx)
	if err == nil {
		err = d.follow(ctx)
	}
	if d.events != nil {
		d.events.close()
	}
	if errors.Is(err, archive.ErrDamaged) || errors.Is(err, engine.ErrUnreadable) {
		return stopf("the mirror cannot read its archive: %.400v", err)
	}
	return err
}

func (d *sender) start(ctx context.Context) error {
	for overdue, patient := time.After(aheadPatience), true; ; {
		log, changed := d.source.watch()
		err := d.tryStart(ctx, log)
		if _, ahead := errors.AsType[aheadError](err); !ahead {
			return err
		}
		// A queue that is catching up, as after a change of leader, is no fault of the replica's.
		if progress, _ := d.source.Queue.Watch(); !patient && !progress.Scanned.Before(log.Received) {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-overdue:
			patient = false
		case <-changed:
		}
	}
}

func (d *sender) tryStart(ctx context.Context, log history) (err error) {
	if log.committed.IsZero() {
		return aheadf("the archive of %s is empty; start its agent, and then the replica again", d.source.Name)
	}
	var at stream.Position
	if d.gtids != nil {
		at, d.skipper, err = d.source.startByGTID(ctx, log, d.request)
	} else {
		at, err = d.source.startByPosition(log, d.request, d.entry.inFirstEpoch)
	}
	if err != nil {
		return err
	}
	d.epochs = len(log.Epochs)
	entered, err := d.enter(log, at)
	if err == nil && !entered {
		return aheadError{errors.New("a new primary has shipped nothing yet")} // The replica tries again.
	}
	return err
}

func (d *sender) follow(ctx context.Context) error {
	for ctx.Err() == nil {
		log, changed := d.source.watch()
		busy, err := d.step(ctx, log)
		switch {
		case err != nil:
			return err
		case busy:
			continue
		case d.skipper != nil:
			if err := d.skipper.checkFound(); err != nil {
				return err
			}
		}
		if !d.follows {
			return d.packets.writeEOF()
		}
		if err := d.rest(ctx, changed); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// step sends what there is of the file, or moves on to the next. It reports whether there may be more at once.
func (d *sender) step(ctx context.Context, log history) (busy bool, err error) {
	if len(log.Epochs) != d.epochs {
		if err := d.recheck(ctx, log); err != nil {
			return false, err
		}
	}
	at := d.events.at
	end, final, err := d.source.reach(log, at)
	switch {
	case err != nil:
		return false, err
	case at.Offset < end:
		d.events.seek(at.Offset, end)
		return true, d.sendEvents(ctx, log)
	case !final:
		return false, nil
	}
	next, err := log.after(at)
	if err != nil {
		return false, err
	}
	return d.enter(log, next.At(binlog.FirstEvent))
}

// recheck stops a replica that has what a new epoch has left behind.
func (d *sender) recheck(ctx context.Context, log history) error {
	if err := d.source.checkKept(log, d.events.at); err != nil {
		return err
	}
	d.epochs = len(log.Epochs)
	if d.gtids == nil {
		return nil
	}
	// It may have come with more than has been read for it so far.
	exit, _ := log.exit(d.events.at)
	if exit.broken || !exit.at.Before(log.Epochs[d.events.at.Epoch].Ends) {
		return nil
	}
	kept, err := d.source.executed(ctx, log, exit.at)
	if orphans := d.gtids.within(d.skipper.known).minus(kept); err == nil && !orphans.empty() {
		return log.errAbandoned(exit, orphans.String())
	}
	return err
}

// enter moves to a position in another file, or to the first after it that has any events, once there is one.
func (d *sender) enter(log history, at stream.Position) (entered bool, err error) {
	end, final, err := d.source.reach(log, at)
	for err == nil && final && end <= binlog.FirstEvent {
		if at, err = log.after(at); err == nil {
			at.Offset = binlog.FirstEvent
			end, final, err = d.source.reach(log, at)
		}
	}
	if err != nil || end <= binlog.FirstEvent {
		return false, err
	}
	next, err := d.source.open(at.At(end))
	if err != nil {
		return false, err
	}
	last := d.events
	d.events, d.name = next, log.name(at)
	if last != nil {
		last.close()
	}
	if err := d.checkReadable(next.format); err != nil {
		return false, err
	}
	if d.rotation != nil && last.at.Epoch == at.Epoch {
		header := binlog.ParseHeader(d.rotation)
		if err := d.send(header, last.at.Offset, rotationTo(d.name, binlog.FirstEvent)); err != nil {
			return false, err
		}
	}
	d.rotation, d.skipping = nil, false
	return true, d.announce(at, last == nil)
}

func (d *sender) checkReadable(format *binlog.Format) error {
	switch {
	case format.MariaDB && !d.knowsMariaDB:
		return stopf("%s is MariaDB's, and the client has not set @mariadb_slave_capability to 4; "+
			"use a MariaDB replica, or mariadb-binlog", d.name)
	case d.gtids != nil && format.MariaDB != d.mariaDB:
		return stopf("the GTIDs in %s are of the other flavor than the replica's; follow by position", d.name)
	case format.Checksums && d.checksum == "":
		return stopf("%s has checksums, and the client has not set @master_binlog_checksum; use a newer one", d.name)
	}
	return nil
}

func rotationTo(name string, offset int64) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(offset)), name...)
}

// announce names the file, and sends its format description.
func (d *sender) announce(at stream.Position, first bool) error {
	header := binlog.Header{Type: binlog.RotateEvent, ServerID: d.source.serverID(), Flags: artificial}
	if err := d.send(header, 0, rotationTo(d.name, at.Offset)); err != nil {
		return err
	}
	raw := bytes.Clone(d.events.description)
	if at.Offset > binlog.FirstEvent {
		clear(raw[endOffset : endOffset+4]) // Otherwise the replica would take it for its position.
	}
	if at.Offset > binlog.FirstEvent || first && d.gtids != nil {
		clear(raw[createdOffset : createdOffset+4]) // Otherwise it would drop its temporary tables once more.
	}
	d.events.format.Reseal(raw)
	d.checksums, d.told = d.events.format.Checksums, max(at.Offset, binlog.FirstEvent+int64(len(raw)))
	d.events.seek(d.told, d.events.end)
	d.entry.advance(d.events.at)
	return d.packets.write(append([]byte{mysql.OK_HEADER}, raw...))
}

// send makes an event up.
func (d *sender) send(header binlog.Header, end int64, body []byte) error {
	header.Size = uint32(binlog.HeaderSize + len(body))
	if d.checksums {
		header.Size += checksumSize
	}
	packet := append(header.Append([]byte{mysql.OK_HEADER}), body...)
	binary.LittleEndian.PutUint32(packet[1+endOffset:], uint32(end))
	if d.checksums {
		packet = binary.LittleEndian.AppendUint32(packet, crc32.ChecksumIEEE(packet[1:]))
	}
	d.lastSent = time.Now()
	return d.packets.write(packet)
}

// sendEvents returns early, between two transactions, if an epoch has begun.
func (d *sender) sendEvents(ctx context.Context, log history) error {
	defer func() { d.entry.advance(d.events.at) }()
	for d.events.more() {
		header, err := d.events.peek()
		if err != nil {
			return err
		}
		if header.Type.IsGTID() {
			if ctx.Err() != nil || len(d.source.Archive.State().Epochs) != d.epochs {
				return nil
			}
			d.entry.advance(d.events.at)
			err = d.beginTransaction(log, header)
		}
		if err == nil {
			err = d.sendEvent(log, header)
		}
		if err != nil {
			return err
		}
	}
	d.lastSent = time.Now()
	return d.catchUpPosition()
}

func (d *sender) beginTransaction(log history, header binlog.Header) error {
	err := log.checkUnfiltered(d.events.at)
	if err == nil && d.skipper != nil {
		err = d.judge(log, header)
	}
	// A replica refuses a primary that has its own id, but here it sees only the mirror's.
	if err == nil && d.registered && !d.skipping && d.serverID == d.events.format.ServerID {
		return stopf("the replica has the server_id %d, as the primary that wrote %s has, and would silently pass "+
			"over its transactions; give the replica another server_id", d.serverID, d.name)
	}
	return err
}

// judge finds out whether the replica has the transaction that begins here.
func (d *sender) judge(log history, header binlog.Header) error {
	id, err := d.events.gtid(header)
	if err != nil {
		return err
	}
	if id == "" {
		return stopf("the transaction at %s has no GTID, as the source's gtid_mode was not ON; follow by position",
			log.spell(d.events.at))
	}
	if d.skipping, err = d.skipper.skips(id, d.mariaDB); err != nil {
		return err
	}
	if !d.skipping {
		return d.catchUpPosition()
	}
	if d.heartbeat > 0 && time.Since(d.lastSent) > d.heartbeat {
		return errors.Join(d.beat(), d.packets.out.Flush())
	}
	return nil
}

func (d *sender) sendEvent(log history, header binlog.Header) error {
	if header.Type == binlog.IgnorableEvent { // No server writes one, and a filter leaves them.
		if err := log.checkUnfiltered(d.events.at); err != nil {
			return err
		}
		return stopf("an agent's filter has left out the event at %s; %s", log.spell(d.events.at), reload)
	}
	switch {
	case header.Type == binlog.RotateEvent:
		_, raw, err := d.events.hold(header)
		d.rotation = bytes.Clone(raw)
		d.events.skip(header)
		return err
	case d.skipping:
		d.events.skip(header)
		return nil
	case header.Type == binlog.AnnotateEvent && !d.annotations:
		d.events.skip(header)
	default:
		d.packets.begin(1 + int(header.Size))
		if _, err := d.packets.Write([]byte{mysql.OK_HEADER}); err != nil {
			return err
		}
		if err := d.events.copyTo(d.packets, header); err != nil {
			return err
		}
	}
	d.told = d.events.at.Offset
	return nil
}

// reached returns the offset up to which the replica has all, which leaves out a rotation that is held back.
func (d *sender) reached() int64 { return d.events.at.Offset - int64(len(d.rotation)) }

// catchUpPosition tells a replica how far the transactions reach that it has not been sent.
func (d *sender) catchUpPosition() error {
	if d.told == d.reached() {
		return nil
	}
	d.told = d.reached()
	if !d.mariaDB {
		return d.beat()
	}
	var list []byte
	for _, gtid := range d.gtids.mariaDB {
		if _, waits := d.skipper.awaited[gtid.DomainID]; !waits {
			list = binary.LittleEndian.AppendUint32(list, gtid.DomainID)
			list = binary.LittleEndian.AppendUint32(list, gtid.ServerID)
			list = binary.LittleEndian.AppendUint64(list, gtid.SequenceNumber)
		}
	}
	if len(list) == 0 {
		return nil
	}
	header := binlog.Header{Type: binlog.GTIDListEvent, ServerID: d.source.serverID(), Flags: artificial}
	return d.send(header, d.told, append(binary.LittleEndian.AppendUint32(nil, uint32(len(list)/16)), list...))
}

func (d *sender) beat() error {
	if d.reached() > math.MaxUint32 { // It has no room for that, and a server soon closes such a file.
		d.lastSent = time.Now()
		return nil
	}
	return d.send(binlog.Header{Type: binlog.HeartbeatEvent, ServerID: d.source.serverID()}, d.reached(),
		[]byte(d.name))
}

// rest waits until the log may have grown, or a heartbeat is due.
func (d *sender) rest(ctx context.Context, changed <-chan struct{}) error {
	if err := d.packets.out.Flush(); err != nil {
		return err
	}
	var due <-chan time.Time
	if d.heartbeat > 0 {
		due = time.After(time.Until(d.lastSent.Add(d.heartbeat)))
	}
	select {
	case <-due:
		return d.beat()
	case <-changed:
	case <-ctx.Done():
	}
	return nil
}
