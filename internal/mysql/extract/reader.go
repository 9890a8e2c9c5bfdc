package extract

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// reader is one connection that reads rows.
type reader struct {
	*dbconn.Conn
	id        string
	maxPacket int
	// began is when its running read did, in Unix nanoseconds, or zero.
	began atomic.Int64
	row   Row
	// reading is the number of its range.
	reading int
	// clings says that it cannot give a metadata lock back, and so counts as reading from its first read on.
	clings bool
	// inTransaction is false where nothing else writes.
	inTransaction bool
}

func (v *View) newReader(ctx context.Context) (*reader, error) {
	conn, err := v.connect(ctx)
	if err != nil {
		return nil, err
	}
	r := &reader{Conn: conn}
	if conn.Dialect.MariaDB {
		r.clings = conn.StopLogging(ctx) != nil // With it on, ROLLBACK TO frees no lock.
	}
	if err := conn.Scan(ctx, "SELECT CONNECTION_ID(), @@max_allowed_packet", &r.id, &r.maxPacket); err != nil {
		conn.Close()
		return nil, err
	}
	return r, nil
}

func (r *reader) begin(ctx context.Context) error {
	if err := r.Exec(ctx, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"); err != nil {
		return err
	}
	r.inTransaction = true
	return r.Exec(ctx, "SAVEPOINT idle")
}

// position asks MariaDB which one the transaction sees.
func (r *reader) position(ctx context.Context) (stream.Position, error) {
	rows, err := r.Rows(ctx, `SHOW STATUS LIKE 'Binlog\_snapshot\_%'`)
	if err != nil {
		return stream.Position{}, err
	}
	if len(rows) != 2 {
		return stream.Position{}, fmt.Errorf("the server does not say which position a transaction sees: %q", rows)
	}
	file := rows[0][1]
	return stream.ParsePosition(file[strings.LastIndexByte(file, '/')+1:] + ":" + rows[1][1])
}

func (r *reader) readingFor() time.Duration {
	if began := r.began.Load(); began != 0 {
		return time.Since(time.Unix(0, began))
	}
	return 0
}

// briefly runs a read, and then gives back the table's metadata lock, which a transaction would keep.
func (r *reader) briefly(ctx context.Context, read func() error) error {
	r.began.CompareAndSwap(0, time.Now().UnixNano())
	if err := read(); err != nil || r.clings || !r.inTransaction {
		return err
	}
	defer r.began.Store(0)
	return r.Exec(ctx, "ROLLBACK TO SAVEPOINT idle")
}

// scan visits the rows that meet a condition. A row is valid only during its visit.
func (r *reader) scan(ctx context.Context, t *Table, condition string, visit func(*Row) error) error {
	if len(t.documents()) > 0 {
		return r.scanDocuments(ctx, t, condition, visit)
	}
	return r.query(ctx, t, nil, t.from(condition), visit)
}

// query reads every column. Types has an expression for each JSON column, which lists the types of its leaves.
func (r *reader) query(ctx context.Context, t *Table, types []string, from string, visit func(*Row) error) error {
	list, how := make([]string, len(t.Columns)), make([]spelling, len(t.Columns))
	for i, c := range t.Columns {
		list[i], how[i] = c.selected(), spellings[c.Type]
		switch how[i] {
		case asFloat:
			list = append(list, c.negativeZero())
		case asDocument:
			list, types = append(list, types[0]), types[1:]
		default:
		}
	}
	if len(list) == 0 {
		list = []string{"1"}
	}
	row := &r.row
	return r.Stream(ctx, "SELECT "+strings.Join(list, ", ")+from, func(values []sql.RawBytes) (err error) {
		row.text, row.ends = row.text[:0], row.ends[:0]
		hints := values[len(how):]
		for i, spelled := range how {
			var hint sql.RawBytes
			if spelled == asFloat || spelled == asDocument {
				hint, hints = hints[0], hints[1:]
			}
			row.text, err = appendValue(row.text, spelled, values[i], hint)
			if err != nil {
				return fmt.Errorf("column %s: %w", t.Columns[i].Name, err)
			}
			row.text = append(row.text, ',')
			row.ends = append(row.ends, len(row.text))
		}
		return visit(row)
	})
}
