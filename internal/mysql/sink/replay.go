package sink

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/globals"
	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

const (
	// statementBytes caps the events in one BINLOG statement, unless one alone is larger.
	statementBytes = 1 << 20
	// rememberedMaps bounds the table maps that are kept for reuse.
	rememberedMaps = 4096
)

// replay sends row events through the server's BINLOG statement, which needs no
// decoding. It merges the events of many source statements into one, so that the
// standby opens and locks each table once: all table maps first, then the rows in
// source order, with only the last marked as the end.
type replay struct {
	conn    *dbconn.Conn
	context *sessionContext
	zone    *systemZone
	stored  *rowsql.Checker
	keeps   func(change.TableName) bool
	// capacity is the most bytes of events that fit in the standby's largest packet.
	capacity int
	// byTable gives each table a statement of its own, so that an error can name it.
	byTable bool
	// creating says that CREATE TABLE .. START TRANSACTION has run, after which MySQL takes only rows.
	creating bool
	// guessed is the context that last gave the right values, where the logged one did not.
	guessed rowContext

	// logged is the context of the rows that are being gathered.
	logged rowContext

	format    *binlog.Format
	announced []byte

	// Source ids are reused after a restart, so tables get ids of our own, by definition.
	byDefinition map[string]*mappedTable
	lastID       uint64
	// inForce holds the maps of the source statement that is being read.
	inForce []*mappedTable

	maps, rows []byte
	lastRows   int // where the last event in rows begins
	flags      uint16
	table      *mappedTable
	statement  uint64 // counts the statements that have been built
	text       []byte
	// condition is a statement that goes in the same call as the next, and ahead of it.
	condition string
}

type mappedTable struct {
	name change.TableName
	kept bool
	// unmerged says that where one statement ends has an effect on the table.
	unmerged bool
	// rowEnd is nil unless the standby marks the current rows of this table otherwise.
	rowEnd *rowEnd
	id     uint64
	event  []byte
	// statement is the last one that this map was put in.
	statement uint64

	definition []byte
}

func newReplay(p *rowPath) *replay {
	const overhead = 64
	r := &replay{
		conn: p.conn, context: p.context, zone: p.zone, keeps: p.selection.keeps,
		capacity: (p.maxPacket - overhead) / 4 * 3, byDefinition: map[string]*mappedTable{}, statement: 1,
	}
	r.stored = rowsql.NewChecker(p.conn, p.maxPacket, r.forChecks)
	return r
}

func (r *replay) forgetDefinitions() {
	clear(r.byDefinition)
	r.stored.ForgetDefinitions()
}

func (r *replay) begin(ctx context.Context, q *binlog.Query) error {
	if q.Class() == sqltext.Definition {
		// After CREATE TABLE .. START TRANSACTION, MySQL refuses even SET. The statement's own context holds.
		r.context.current, r.context.readyFor, r.creating = nil, new(r.logged), true
		return nil
	}
	if q.Session.TimeZone == globals.System {
		zone, err := r.zone.likely(ctx, q)
		if err != nil {
			return err
		}
		q.Session.TimeZone = zone
	}
	logged := r.logged.after(q)
	if logged == r.logged {
		return nil
	}
	err := r.flush(ctx)
	r.logged = logged
	return err
}

// announce sends the format description, if it differs from the last.
func (r *replay) announce(ctx context.Context, format *binlog.Format) error {
	r.creating = false
	if format == r.format {
		return nil
	}
	if format.MariaDB != r.conn.Dialect.MariaDB {
		return errOtherFlavor
	}
	if description := format.ForReplay(); !bytes.Equal(description, r.announced) {
		err := r.send(ctx, description)
		if dbconn.Denied(err) {
			return fmt.Errorf("%w (%w)", dbconn.ErrReplayRefused, err)
		}
		if err != nil {
			return err
		}
		// Under gtid_mode=ON, a format description leaves gtid_next undefined.
		if !format.MariaDB {
			if err := r.conn.Exec(ctx, "SET gtid_next = AUTOMATIC"); err != nil {
				return err
			}
		}
		r.announced = description
		clear(r.byDefinition) // The source may be of another release now.
	}
	r.format = format
	return nil
}

func (r *replay) addMap(ctx context.Context, e binlog.Event) error {
	table, err := r.mapped(ctx, e)
	if err == nil {
		r.inForce = append(r.inForce, table)
	}
	return err
}

func (r *replay) mapped(ctx context.Context, e binlog.Event) (*mappedTable, error) {
	m, err := e.TableMap()
	if table := r.byDefinition[string(m.Definition)]; table != nil || err != nil {
		return table, err
	}
	table := r.number(e, m.Name())
	table.kept, table.definition = r.keeps(table.name), bytes.Clone(m.Definition)
	if table.unmerged, err = r.partitionsHistory(ctx, table); err != nil {
		return nil, err
	}
	if table.rowEnd, err = r.findRowEnd(ctx, table); err != nil {
		return nil, err
	}
	r.byDefinition[string(m.Definition)] = table
	return table, nil
}

// number gives a table map the next id.
func (r *replay) number(e binlog.Event, name change.TableName) *mappedTable {
	r.lastID = r.lastID%(1<<31) + 1
	return &mappedTable{name: name, kept: true, id: r.lastID, event: e.AppendRenumbered(nil, r.lastID)}
}

// partitionsHistory reports whether MariaDB picks a partition for the table's history, as it does once for each
// statement.
func (r *replay) partitionsHistory(ctx context.Context, table *mappedTable) (yes bool, err error) {
	if !r.conn.Dialect.MariaDB || !table.kept {
		return false, nil
	}
	err = r.conn.Scan(ctx, fmt.Sprintf("SELECT COUNT(*) > 0 FROM information_schema.partitions WHERE table_schema = "+
		"%s AND table_name = %s "+
		"AND partition_method = _utf8mb4'SYSTEM_TIME'", dbconn.Literal(table.name.Database),
		dbconn.Literal(table.name.Table)), &yes)
	return yes, err
}

// addRows takes an event of a table that is kept, and that table's map. The event may be of an earlier statement
// if nothing cascades from it.
func (r *replay) addRows(ctx context.Context, e, tableMap binlog.Event) error {
	rows, err := e.Rows()
	if err != nil {
		return err
	}
	m, err := tableMap.TableMap()
	if err != nil {
		return err
	}
	maps := r.inForce
	at := slices.IndexFunc(maps, func(t *mappedTable) bool { return bytes.Equal(t.definition, m.Definition) })
	if at < 0 {
		table, err := r.mapped(ctx, tableMap)
		if err != nil {
			return err
		}
		maps, at = []*mappedTable{table}, 0
	}
	table := maps[at]
	if table.rowEnd != nil {
		if e, err = r.withOwnEnd(e, rows, table); err != nil {
			return err
		}
		return r.append(ctx, e, table, rows.StandbyFlags(), maps)
	}
	return r.appendChecked(ctx, e, table, rows.StandbyFlags(), maps)
}

// endSourceStatement follows the last row event of one.
func (r *replay) endSourceStatement(ctx context.Context) error {
	unmerged := slices.ContainsFunc(r.inForce, func(t *mappedTable) bool { return t.unmerged })
	r.inForce = r.inForce[:0]
	if !unmerged {
		return nil
	}
	return r.endStatement(ctx)
}

// fits reports whether a row event fits a packet, along with its table's map and those in force.
func (r *replay) fits(e, tableMap binlog.Event) bool {
	return sizeWith(e, r.inForce)+binlog.HeaderSize+len(tableMap.Body) <= r.capacity
}

func sizeWith(e binlog.Event, maps []*mappedTable) int {
	size := binlog.HeaderSize + len(e.Body)
	for _, table := range maps {
		size += len(table.event)
	}
	return size
}

func (r *replay) append(
	ctx context.Context, e binlog.Event, table *mappedTable, flags uint16, maps []*mappedTable,
) error {
	size := sizeWith(e, maps)
	// The server reads flags such as foreign_key_checks once, from a statement's first event.
	full := len(r.maps)+len(r.rows)+size > min(statementBytes, r.capacity)
	if full || flags != r.flags || (r.byTable || table.unmerged) && table != r.table {
		if err := r.endStatement(ctx); err != nil {
			return err
		}
	}
	if size > r.capacity {
		return &rowsError{table: table.name, cause: fmt.Errorf("a row of %d bytes does not fit the standby's "+
			"max_allowed_packet; raise that to %d or more", size, (size/3*4/1024+2)*1024)}
	}
	// Maps without rows go along too: they open the tables that a cascade reaches.
	for _, m := range maps {
		if m.statement != r.statement && m.kept {
			m.statement, r.maps = r.statement, append(r.maps, m.event...)
		}
	}
	r.lastRows, r.flags, r.table = len(r.rows), flags, table
	r.rows = e.AppendRenumbered(r.rows, table.id)
	binlog.SetRowsFlags(r.rows[r.lastRows:], flags)
	return nil
}

func (r *replay) flush(ctx context.Context) error {
	if err := r.endStatement(ctx); err != nil {
		return err
	}
	return asRowsError(r.stored.Check(ctx))
}

// endStatement sends the events that have been gathered.
func (r *replay) endStatement(ctx context.Context) error {
	if len(r.rows) == 0 {
		return nil
	}
	if err := r.context.forRows(ctx, r.logged); err != nil {
		return err
	}
	binlog.SetRowsFlags(r.rows[r.lastRows:], r.flags|binlog.StatementEnd)
	r.maps = append(r.maps, r.rows...)
	err := r.send(ctx, r.maps)
	r.clear()
	if err != nil {
		return &rowsError{table: r.table.name, cause: err}
	}
	return nil
}

func (r *replay) send(ctx context.Context, events []byte) error {
	r.text = append(append(r.text[:0], r.condition...), "BINLOG '"...)
	r.text = append(base64.StdEncoding.AppendEncode(r.text, events), '\'')
	return r.conn.Exec(ctx, string(r.text))
}

// discard forgets what has not been sent.
func (r *replay) discard() {
	r.inForce = r.inForce[:0]
	r.stored.Discard()
	r.clear()
}

func (r *replay) clear() {
	r.maps, r.rows = r.maps[:0], r.rows[:0]
	if cap(r.rows) > 4*statementBytes {
		r.maps, r.rows, r.text = nil, nil, nil // One huge row must not pin its memory.
	}
	if len(r.byDefinition) > rememberedMaps {
		clear(r.byDefinition)
	}
	r.statement++
}
