package undosql

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// WriteRows writes INSERT statements for at most so many rows of a table, or with zero for all, and counts them.
func WriteRows(ctx context.Context, out io.Writer, table *past.Answer, limit int) (rows int, err error) {
	s := &script{Writer: bufio.NewWriterSize(out, 64<<10)}
	s.setUp()
	fmt.Fprintf(s, "SET %s = 0;\n", counter)
	places := past.Writable(table.Definition)
	columns, names := &engine.Table{Columns: pick(table.Definition.Columns, places)}, []string{}
	for _, c := range columns.Columns {
		names = append(names, quote(c.Name))
	}
	batch := newInserts(qualified(table.Name), names, func(sql string, invalid bool) {
		if strings.Contains(sql, scalarMark) {
			s.scalars.makeRoom(sql, table.Name)
			s.makeScalarTables()
		}
		s.step(step{Kind: plainSQL, SQL: sql, Flags: lax.when(invalid || len(places) < len(table.Definition.Columns))})
	})
	errEnough := errors.New("enough rows")
	err = table.Values(ctx, func(row rowvalue.Row) error {
		if rows == limit && limit > 0 {
			return errEnough
		}
		rows, row = rows+1, pick(row, places)
		values, err := spell(columns, row, table.MariaDB)
		batch.add(values, hasInvalidMember(columns, row))
		_, gone := s.Write(nil)
		return cmp.Or(err, gone)
	})
	if err != nil && !errors.Is(err, errEnough) {
		return rows, err
	}
	batch.flush()
	fmt.Fprintf(s, "\nSET %s;\n", forSettings("%[1]s = @undo_%[1]s"))
	return rows, s.Flush()
}

// statementBytes is the size at which an INSERT takes no more rows.
const statementBytes = 256 << 10

// inserts gathers rows into statements.
type inserts struct {
	head string
	rows strings.Builder
	emit func(sql string, lax bool)
	lax  bool
}

func newInserts(into string, columns []string, emit func(sql string, lax bool)) *inserts {
	return &inserts{head: "INSERT INTO " + into + " (" + strings.Join(columns, ", ") + ") VALUES", emit: emit}
}

func (i *inserts) add(values []string, lax bool) {
	row := strings.Join(values, ", ")
	// Each typed scalar in a statement takes a temporary table.
	alone := strings.Contains(row, scalarMark)
	if alone || i.rows.Len()+len(row) > statementBytes {
		i.flush()
	}
	if i.rows.Len() > 0 {
		i.rows.WriteByte(',')
	}
	i.rows.WriteString("\n  (" + row + ")")
	i.lax = i.lax || lax
	if alone {
		i.flush()
	}
}

func (i *inserts) flush() {
	if i.rows.Len() > 0 {
		i.emit(i.head+i.rows.String(), i.lax)
	}
	i.rows.Reset()
	i.lax = false
}
