package witness

import (
	"errors"
	"maps"
	"math"
	"os"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
	"github.com/afterimage-db/afterimage/internal/store/fact"
)

// origin is what the binary log says of where a transaction came from. A field that it lacks is zero.
type origin struct {
	fact.Finding
	// last is where the last event begins.
	last        stream.Position
	thread, xid uint64
	invoker     *sqltext.AccountName
	time        int64
	run         run
	mariaDB     bool
	// defines says that it may have changed the accounts.
	defines bool
}

// place is how far a cursor has come.
type place struct {
	At stream.Position `json:"at"`
	// Opened tells the file from a namesake, and Since is when the run of the server that wrote it began.
	Opened int64 `json:"opened"`
	Since  int64 `json:"since"`
}

// cursor reads the transactions of the log on this host, at a pace of its own.
type cursor struct {
	place
	file    *capture.Opened
	reader  *binlog.Reader
	format  *binlog.Format
	scanner binlog.Scanner
	current origin
	// queried says that current has had a Query event.
	queried bool
	visit   func(origin)
	// until is when the run ended. Starts holds, for the files ahead, when they were opened if a run began with them.
	until  int64
	starts map[uint32]int64
}

// jump goes on from the start of a file, or from between two transactions.
func (c *cursor) jump(to stream.Position) {
	c.close()
	if !to.SameFile(c.At) {
		c.Opened = 0
	}
	c.At = to
}

func (c *cursor) close() {
	if c.file != nil {
		_ = c.file.Close() // It was only read.
		c.file = nil
	}
}

// strayed reports whether the log no longer is the one that was being read.
func (c *cursor) strayed(view capture.View, end stream.Position) bool {
	if end.Base != c.At.Base || end.File < c.At.File {
		return true
	}
	file, listed := view.Find(c.At)
	if !listed || c.Opened == 0 {
		return false
	}
	named, err := os.Stat(file.Path)
	if err != nil {
		return false
	}
	if c.file != nil {
		if ours, err := c.file.Stat(); err == nil && os.SameFile(ours, named) {
			return false
		}
		if !file.Spooled { // A copy in the spool takes the place of a purged file.
			return true
		}
	}
	format, err := file.Format()
	end, endErr := file.End()
	return err == nil && (format.Opened.Unix() != c.Opened || endErr == nil && end.Offset < c.At.Offset)
}

// open makes the cursor's file readable, or else the first that the view has after it.
func (c *cursor) open(view capture.View) error {
	if c.file != nil {
		return nil
	}
	file, listed := view.Find(c.At)
	if !listed {
		file, listed = view.After(c.At)
		if !listed {
			return binlog.ErrIncomplete
		}
		c.place = place{At: file.Name} // The files in between may have held a restart.
	}
	format, err := file.Format()
	if err != nil {
		return err
	}
	if c.file, err = file.Open(); err != nil {
		return err
	}
	if c.Opened != format.Opened.Unix() && format.AfterStart || c.Since == 0 {
		c.Since = format.Opened.Unix()
	}
	c.format, c.Opened, c.reader, c.current = format, format.Opened.Unix(), binlog.NewReader(c.file, 0), origin{}
	c.scanner = binlog.Scanner{Observe: c.observe}
	c.scanner.Seek(c.reader, c.At)
	return nil
}

// advance visits the transactions up to end. The server last started at started, or else that is zero.
func (c *cursor) advance(
	view capture.View, end stream.Position, started int64, stop func() bool, visit func(origin),
) error {
	const roughly = 3
	for c.visit = visit; c.At.Before(end); {
		if err := c.open(view); errors.Is(err, binlog.ErrIncomplete) {
			return nil
		} else if err != nil {
			return err
		}
		// A reset looks like a restart in the log, and the file of the real one may be long gone.
		// But a start is known only roughly, and may take in the last second of the run before.
		if started != 0 && started+roughly < c.Since {
			c.Since = started
		}
		c.until = c.nextStart(view)
		size, err := c.file.Size()
		if err != nil {
			return err
		}
		if c.At.SameFile(end) {
			c.reader.Extend(min(end.Offset, size))
		} else {
			c.reader.Extend(size)
		}
		for err == nil && !stop() {
			var txn stream.Transaction
			txn, err = c.scanner.Next()
			if err == nil && txn.Prepared == nil && txn.Ending != stream.XACommitted && txn.Ending != stream.Restarted {
				c.current.time, c.current.defines = txn.Time.Unix(), txn.Holds.Any(stream.HoldsDefinitions)
				visit(c.current)
			}
			c.At = c.scanner.Committed
		}
		next, followed := view.After(c.At)
		if err == nil || !followed || c.At.SameFile(end) {
			if errors.Is(err, binlog.ErrIncomplete) {
				return nil
			}
			return err
		}
		c.jump(next.Name) // Even past damage, which is for the mirror to report.
	}
	return nil
}

// nextStart returns when the server next started, after it had written the cursor's file.
func (c *cursor) nextStart(view capture.View) int64 {
	maps.DeleteFunc(c.starts, func(file uint32, _ int64) bool { return file <= c.At.File })
	for _, file := range view.Files {
		if file.Name.File <= c.At.File {
			continue
		}
		if _, known := c.starts[file.Name.File]; !known {
			format, err := file.Format()
			if err != nil {
				break
			}
			c.starts[file.Name.File] = 0
			if format.AfterStart {
				c.starts[file.Name.File] = format.Opened.Unix()
			}
		}
		if start := c.starts[file.Name.File]; start != 0 {
			return start
		}
	}
	return math.MaxInt64
}

func (c *cursor) observe(begin int64, e binlog.Event) {
	o := &c.current
	if o.Begin != begin {
		*o, c.queried = origin{Finding: fact.Finding{File: c.At.File, Begin: begin}, mariaDB: e.Format.MariaDB}, false
	}
	switch e.Type {
	case binlog.QueryEvent, binlog.ExecuteLoadEvent:
		// The scanner reports an event that does not parse. Another server's ids mean nothing here.
		q, err := e.Query()
		if err != nil || e.ServerID != e.Format.ServerID || c.queried && o.thread != uint64(q.ThreadID) {
			q = binlog.Query{}
		}
		o.thread, o.xid, o.invoker, c.queried = uint64(q.ThreadID), q.Session.Xid, q.Session.Invoker, true
		// SET STATEMENT puts it into the text, which a connection log shows only after the commit.
		if o.mariaDB && mentions(e.Body)&mentionsThread != 0 {
			o.thread = 0
		}
	case binlog.XidEvent:
		o.xid, _ = e.Xid() // It is zero on error.
	case binlog.XAPrepareEvent:
	default:
		return
	}
	o.Last, o.last, o.Mark, o.run = e.Offset, c.At.At(e.Offset), e.Mark(), run{c.Since, c.until}
	if e.Prepares() {
		o.time = int64(e.Timestamp)
		c.visit(*o)
	}
}
