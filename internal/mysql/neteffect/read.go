package neteffect

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// Catalog runs a query on a server, in UTF-8 and with backslash escapes.
// Inside a transaction, MySQL would list keys as they were when that began.
type Catalog func(ctx context.Context, query string) ([][]string, error)

func (c Catalog) list(ctx context.Context, name change.TableName, fields, view, order string) ([][]string, error) {
	return c(ctx, fmt.Sprintf("SELECT %s FROM information_schema.%s WHERE table_schema = %s AND table_name = %s%s",
		fields, view, dbconn.Quote(name.Database), dbconn.Quote(name.Table), order))
}

// Indexes returns none for a table that is not there.
func (c Catalog) Indexes(ctx context.Context, name change.TableName) ([]IndexPart, error) {
	rows, err := c.list(ctx, name, "index_name, index_type, column_name, non_unique, sub_part", "statistics",
		" ORDER BY index_name, seq_in_index")
	parts := make([]IndexPart, len(rows))
	for i, row := range rows {
		parts[i] = IndexPart{Index: row[0], Type: row[1], Column: row[2], Unique: row[3] == "0", Prefix: row[4]}
	}
	return parts, err
}

var generated = regexp.MustCompile(`VIRTUAL|STORED|PERSISTENT`)

// Columns returns them in order. A string whose character set is binary has a type of its own here.
func (c Catalog) Columns(ctx context.Context, name change.TableName) ([]Column, error) {
	rows, err := c.list(ctx, name, "column_name, data_type, extra", "columns", " ORDER BY ordinal_position")
	columns := make([]Column, len(rows))
	for i, row := range rows {
		extra := row[2]
		columns[i] = Column{
			Name: row[0], Type: row[1], Generated: generated.MatchString(extra),
			Stored: strings.Contains(extra, "STORED"), AutoIncrement: strings.Contains(extra, "auto_increment"),
		}
	}
	return columns, err
}

// Table reads the rest of one whose indexes are known. It does not look for WITHOUT OVERLAPS, and so serves
// only Undecoded, to which such a key is one more unique key.
func (c Catalog) Table(ctx context.Context, name change.TableName, indexes []IndexPart) (Table, error) {
	rows, err := c.list(ctx, name, "engine, table_type, create_options", "tables", "")
	if len(rows) != 1 || rows[0][0] != "InnoDB" || rows[0][1] != "BASE TABLE" {
		return Table{}, err
	}
	t := Table{Ordinary: true, Partitioned: strings.Contains(rows[0][2], "partitioned"), Indexes: indexes}
	t.Columns, err = c.Columns(ctx, name)
	return t, err
}
