package rowsql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
)

// ErrRecomputed means that a server has stored another value than the log has.
var ErrRecomputed = errors.New("a stored generated column comes out differently from the source's, as it does if it " +
	"depends on a setting of the session that the log lacks")

// Checker compares the stored generated columns of rows that were replayed with the log's. MySQL computes them again.
type Checker struct {
	// writer reads definitions, and writes nothing.
	writer *Writer
	// tables is by table map, and has nil for one that needs no check.
	tables map[string]*checkedTable
	// waiting are those with expectations, which take about size bytes.
	waiting []*checkedTable
	size    int
}

type checkedTable struct {
	*table
	// expected has the last logged value of each place.
	expected map[place]string
}

// place is a stored column of the rows that a condition finds.
type place struct {
	row    string
	column int
}

// NewChecker takes what NewWriter does.
func NewChecker(conn *dbconn.Conn, maxPacket int, prepare func(context.Context, Checks) error) *Checker {
	return &Checker{writer: newWriter(conn, maxPacket, prepare), tables: map[string]*checkedTable{}}
}

// Watches reports whether a table's rows are checked, and whether a rollback can undo them.
func (c *Checker) Watches(ctx context.Context, m binlog.TableMap) (watched, transactional bool, err error) {
	t, known := c.tables[string(m.Definition)]
	if !known {
		if t, err = c.describe(ctx, m); err != nil {
			return false, false, blame(m.Name(), err)
		}
		if len(c.tables) >= rememberedTables && len(c.waiting) == 0 {
			clear(c.tables)
		}
		c.tables[string(m.Definition)] = t
	}
	return t != nil, t != nil && t.innoDB, nil
}

func (c *Checker) describe(ctx context.Context, m binlog.TableMap) (*checkedTable, error) {
	stored, doubtful, err := c.writer.readExpressions(ctx, m.Name())
	if err != nil || !stored {
		return nil, err
	}
	mariaDB := c.writer.conn.Dialect.MariaDB // Replay takes a source of the same flavor.
	logged, err := rowimage.ParseTableMap(m.Definition, mariaDB)
	if err != nil {
		return nil, nil //nolint:nilerr // The server may well know a type that this release does not.
	}
	t, err := c.writer.describe(ctx, logged, mariaDB)
	if errors.Is(err, ErrOtherColumns) || errors.Is(err, ErrVersioned) {
		return nil, nil // The server has its own rules on what fits, and on history.
	}
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(t.key, func(i int) bool { return t.columns[i].Generated }) {
		t.key = nil // It would not find a row that has come out wrong.
	}
	if len(t.key) == 0 && !doubtful {
		return nil, nil // Each row would cost a scan of the table.
	}
	return &checkedTable{table: t, expected: map[place]string{}}, nil
}

// Add takes a row event of a table that it Watches.
func (c *Checker) Add(m binlog.TableMap, e binlog.Event) error {
	rows, err := e.Rows()
	if err != nil {
		return err
	}
	t := c.tables[string(m.Definition)]
	if !slices.Contains(c.waiting, t) {
		c.waiting = append(c.waiting, t)
	}
	unused := func(byte, string) (string, error) { return "NULL", nil } // No row is found by a document.
	return blame(t.name,
		t.layout.Spell(rowimage.KindOf(e.Type), rows.Images, unused, func(before, after rowimage.Image) error {
			if after.Values == nil {
				return nil
			}
			row := t.find(before, after)
			for _, i := range t.stored {
				if after.Values[i] != "" {
					t.expected[place{row, i}] = after.Values[i]
					c.size += len(row) + len(after.Values[i])
				}
			}
			return nil
		}))
}

// find returns a condition for a row as it is after a change.
func (t *checkedTable) find(before, after rowimage.Image) string {
	row := rowimage.Image{Values: slices.Clone(after.Values)}
	for i, c := range t.columns {
		if c.Type == "json" || c.Generated {
			row.Values[i] = ""
		} else if row.Values[i] == "" && before.Values != nil {
			row.Values[i] = before.Values[i]
		}
	}
	return t.match(row)
}

// Full reports whether it is time to Check.
func (c *Checker) Full() bool { return c.size > heldBytes }

// Empty reports whether there is nothing to Check.
func (c *Checker) Empty() bool { return len(c.waiting) == 0 }

// Check compares all that has been added, which the server must have applied by now.
func (c *Checker) Check(ctx context.Context) error {
	defer c.Discard()
	for _, t := range c.waiting {
		if err := c.writer.prepare(ctx, Checks{}); err != nil {
			return err
		}
		check := c.checkByKey
		if len(t.key) == 0 {
			check = c.checkEach
		}
		if err := check(ctx, t); err != nil {
			return blame(t.name, err)
		}
	}
	return nil
}

func (c *Checker) checkByKey(ctx context.Context, t *checkedTable) error {
	for places := slices.Collect(maps.Keys(t.expected)); len(places) > 0; {
		var wrong []string
		for size := 0; len(places) > 0 && len(wrong) < keysPerDelete &&
			size < c.writer.capacity/2; places = places[1:] {
			at := places[0]
			condition := fmt.Sprintf("%s AND (%s) IS NOT TRUE", at.row, t.columns[at.column].is(t.expected[at]))
			wrong, size = append(wrong, condition), size+len(condition)
		}
		var found bool
		err := c.writer.scan(ctx, "SELECT COUNT(*) > 0 FROM "+t.quoted+" WHERE "+strings.Join(wrong, " OR "), &found)
		if err != nil {
			return err
		}
		if found {
			return ErrRecomputed
		}
	}
	return nil
}

// checkEach allows for rows that differ in nothing but the stored column, and for those that are gone again.
func (c *Checker) checkEach(ctx context.Context, t *checkedTable) error {
	for at, value := range t.expected {
		var right sql.NullBool
		query := fmt.Sprintf("SELECT MAX((%s) IS TRUE) FROM %s WHERE %s", t.columns[at.column].is(value), t.quoted,
			at.row)
		if err := c.writer.scan(ctx, query, &right); err != nil {
			return err
		}
		if right.Valid && !right.Bool {
			return ErrRecomputed
		}
	}
	return nil
}

// Discard forgets what has not been checked.
func (c *Checker) Discard() {
	for _, t := range c.waiting {
		clear(t.expected)
	}
	c.waiting, c.size = nil, 0
}

// ForgetDefinitions must follow any DDL.
func (c *Checker) ForgetDefinitions() { clear(c.tables) }
