package witness

import (
	"fmt"
	"math"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/connlog"
)

const (
	// A backlog of the connection log is read this many entries at a time, and so many seconds ahead
	// of the transactions. Then the ledger forgets nothing before it has been used.
	entriesPerRead = generation / 4
	lookAhead      = 5
)

// logReader keeps a ledger up to date with the connection log.
type logReader struct {
	ledger
	tail     tail
	general  generalLog
	audit    auditLog
	problems *problems
	mariaDB  bool

	// reached is the time of the last entry. Reading stops after wanted, once the ledger has had its fill.
	reached, wanted int64
	fill            int
	ended           bool
	// dark says that the log is not being written, so it is silent about what happens now.
	dark bool
	// unreadable says that the last reading failed, and lostSince from when on lines are gone that were never read.
	unreadable bool
	lostSince  time.Time
	// lines and entries count what has been read, and what of it was understood.
	lines, entries int
}

func newLogbook(path string, problems *problems) *logReader {
	b := &logReader{tail: tail{path: path}, problems: problems}
	b.general.ledger, b.audit.ledger = &b.ledger, &b.ledger
	_, zone := time.Now().Zone()
	b.audit.zone = int64(zone)
	return b
}

func (b *logReader) line(text []byte) bool {
	var when int64
	if b.mariaDB {
		when = b.audit.entry(text)
	} else {
		when = b.general.entry(text)
	}
	b.lines++
	if when != 0 {
		b.reached = when
		b.entries++
	}
	return b.added < b.fill || b.reached <= b.wanted
}

func (b *logReader) more(text []byte) {
	if !b.mariaDB {
		b.general.more(text)
	}
}

func (b *logReader) missed(since int64) {
	b.gap()
	if since == 0 {
		return
	}
	b.hide(&login{ID: nobody}) // In those lines, any session may have taken any thread id.
	if b.lostSince.IsZero() {
		b.lostSince = time.Unix(since, 0).UTC()
	}
}

// readPast reads to the log's end or, in a backlog, to well after a time.
func (b *logReader) readPast(moment int64) {
	b.wanted, b.fill = min(moment, math.MaxInt64-lookAhead)+lookAhead, b.added+entriesPerRead
	var err error
	if b.ended = b.tail.path == ""; b.ended {
		return
	}
	b.ended, err = b.tail.read(b)
	b.unreadable = err != nil
	if b.ended {
		b.general.caughtUp()
		b.sets.finish()
		if b.sets.notBefore == math.MaxInt64 { // What was there at the first look is history.
			b.sets.notBefore = 0
		}
	}
	const enough = 5
	switch {
	case err != nil:
		b.problems.warn("log", "cannot read the connection log, so short connections have no account; will keep trying",
			fmt.Errorf("%w; check --connection-log, and that this user may read it", err))
	case b.entries == 0 && b.lines > enough:
		b.problems.warn("format", "the connection log is not understood, so short connections have no account",
			fmt.Errorf("%s must be the general log on MySQL, and server_audit's file on MariaDB; "+
				"correct --connection-log", b.tail.path))
	default:
		b.problems.clear("log")
	}
}

// follow goes on to another file, once this one has been read.
func (b *logReader) follow(path string) {
	if b.tail.file != nil {
		b.readPast(math.MaxInt64)
	}
	b.tail.close()
	b.tail, b.sets.notBefore = tail{path: path}, max(b.sets.notBefore, b.reached)
}

// keepAhead reads on, if the last reading stopped before it had passed a time.
func (b *logReader) keepAhead(moment int64) {
	if !b.ended && b.reached <= moment+lookAhead {
		b.readPast(moment)
	}
}

// listen reads what has been added since a poll over the connection own, which is zero if there was none.
func (b *logReader) listen(own uint64) {
	b.general.own, b.general.heard = own, false
	b.readPast(0)
	// MySQL's log names a transaction by what it does not say. So it must be seen to be running.
	wasDark := b.dark
	if own != 0 {
		b.dark = !b.mariaDB && b.ended && !b.general.heard
	}
	if b.dark && !wasDark {
		b.gap()
	}
	if b.dark && b.tail.file != nil && !connlog.IsOwn(b.tail.path) {
		b.problems.warn("dark", "the source is not writing to the connection log, so short connections have no account",
			fmt.Errorf("run SET GLOBAL general_log_file = '%s', log_output = 'FILE', general_log = ON", b.tail.path))
	}
}

// release stops suspecting the connections that have gone. It must see a poll
// that was taken after their lines were read, and the log's end after that.
func (b *logReader) release(latest *poll, end stream.Position) {
	for id := range b.Hiding {
		_, present := latest.find(id)
		if last := b.logins.get(id); latest.sessions == nil {
			present = last != nil && !last.Ended
		}
		if !present {
			delete(b.Hiding, id)
			if b.Blind.Before(end) {
				b.Blind = end
			}
		}
	}
}
