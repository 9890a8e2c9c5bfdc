package rowsql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
	"github.com/afterimage-db/afterimage/internal/mysql/neteffect"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// ErrVersioned is about a system-versioned table.
var ErrVersioned = errors.New("SQL cannot write the history of a system-versioned table; this needs --apply replay, " +
	"or --exclude")

// table is one of the server's tables, joined to a table map that fits it.
type table struct {
	name    change.TableName
	quoted  string
	layout  *rowimage.Layout
	columns []column
	// written are the columns that are not generated, and key those of the primary key.
	written, key []int
	// stored are the stored generated columns, which may depend on settings that row events lack.
	stored []int
	// zoneless says that none of them has been found to depend on the time zone.
	zoneless bool
	// indexes are read only for a Survey.
	indexes []index
	// partitionedBy has the words of its PARTITION BY.
	partitionedBy []string
	// sequence is a MariaDB sequence, in which an insert replaces the one row.
	sequence bool
	innoDB   bool
	// mergeable and anyOrder are what the rule for net effects allows.
	mergeable, anyOrder bool

	byKey map[string]*netRow
	order []*netRow
}

type column struct {
	engine.Column
	quoted string
}

func (c column) mayBeStamped() bool { return c.Type == "timestamp" || c.Type == "datetime" }

func (w *Writer) table(ctx context.Context, m binlog.TableMap, fromMariaDB bool) (*table, error) {
	if t := w.tables[string(m.Definition)]; t != nil {
		return t, nil
	}
	// The same table may be held under another map, if the source's settings have changed.
	if len(w.tables) >= rememberedTables || w.holds(m.Name()) {
		if err := w.Flush(ctx); err != nil {
			return nil, err
		}
	}
	for definition, t := range w.tables {
		if t.name == m.Name() || len(w.tables) >= rememberedTables {
			delete(w.tables, definition)
		}
	}
	logged, err := rowimage.ParseTableMap(m.Definition, fromMariaDB)
	if err != nil {
		return nil, err
	}
	t, err := w.describe(ctx, logged, fromMariaDB)
	if err == nil {
		w.tables[string(m.Definition)] = t
	}
	return t, err
}

func (w *Writer) holds(name change.TableName) bool {
	named := func(t *table) bool { return t != nil && t.name == name }
	return named(w.inserts.table) || slices.ContainsFunc(w.merging, named)
}

func (w *Writer) describe(ctx context.Context, logged *rowimage.TableMap, fromMariaDB bool) (*table, error) {
	t := &table{name: logged.Name, quoted: dbconn.Qualified(logged.Name.Database, logged.Name.Table)}
	if err := w.prepare(ctx, Checks{}); err != nil {
		return nil, err
	}
	shown, err := w.conn.Rows(ctx, "SHOW CREATE TABLE "+t.quoted)
	if err != nil {
		return nil, err
	}
	definition, err := dictionary.ReadCreate(shown[0][1], w.conn.Dialect, t.name.Database)
	if err != nil {
		return nil, fmt.Errorf("read its definition on the standby: %w", err)
	}
	options := readOptions(shown[0][1], w.conn.Dialect)
	if options.versioned {
		return nil, ErrVersioned
	}
	asLogged := *definition
	asLogged.Columns = slices.Clone(definition.Columns)
	for i, c := range definition.Columns {
		t.columns = append(t.columns, column{Column: c, quoted: sqltext.QuoteName(c.Name)})
		if !c.Generated {
			t.written = append(t.written, i)
		}
		if c.Type == "json" && fromMariaDB {
			asLogged.Columns[i].Type, asLogged.Columns[i].Charset = "longtext", "utf8mb4"
		}
	}
	t.layout = rowimage.Bind(logged, []*engine.Table{&asLogged})
	if t.layout.Table == nil {
		return nil, ErrOtherColumns
	}
	t.sequence, t.innoDB, t.partitionedBy = options.sequence, options.innoDB, options.partitionedBy
	if err := w.readKeys(ctx, t, options); err != nil {
		return nil, err
	}
	return t, nil
}

// tableOptions is what matters here of a CREATE TABLE, and not to decoding.
type tableOptions struct {
	innoDB, sequence, versioned, overlaps bool
	partitionedBy                         []string
}

func readOptions(create string, d sqltext.Dialect) (o tableOptions) {
	for p := sqltext.NewParser(create, d); p.Kind != sqltext.End; {
		switch {
		case p.Accept("ENGINE", "=", "INNODB"):
			o.innoDB = true
		case p.Accept("SEQUENCE", "="):
			o.sequence = true
		case p.Accept("WITH", "SYSTEM", "VERSIONING"):
			o.versioned = true
		case p.Accept("PARTITION", "BY"):
			o.partitionedBy = namesAfter(p)
		case p.Accept("WITHOUT", "OVERLAPS"):
			o.overlaps = true
		default:
			p.Next()
		}
	}
	return o
}

// readKeys adds what SHOW CREATE TABLE has not said.
func (w *Writer) readKeys(ctx context.Context, t *table, options tableOptions) (err error) {
	facts := neteffect.Table{Ordinary: options.innoDB && !options.sequence, Overlaps: options.overlaps}
	for _, c := range t.columns {
		facts.Columns = append(facts.Columns,
			neteffect.Column{Name: c.Name, Type: c.Type, Charset: c.Charset, Generated: c.Generated})
	}
	if facts.Indexes, err = w.Catalog.Indexes(ctx, t.name); err != nil {
		return err
	}
	var listed []neteffect.Column
	if len(t.written) < len(t.columns) {
		if listed, err = w.Catalog.Columns(ctx, t.name); err != nil {
			return err
		}
	}
	for _, c := range listed {
		if i := facts.ColumnNamed(c.Name); i >= 0 && c.Stored {
			facts.Columns[i].Stored, t.stored = true, append(t.stored, i)
		}
	}
	key, ok := facts.PrimaryKey()
	if !ok {
		return ErrOtherColumns
	}
	t.key, t.mergeable, t.anyOrder = key, facts.Merges(), facts.MergesInAnyOrder()
	return nil
}

// ForeignKey is a reference between two of the server's tables.
type ForeignKey struct {
	Child, Parent change.TableName
	// UpdatesCascade and DeletesCascade say that such a change of the parent can change the child.
	UpdatesCascade, DeletesCascade bool
	// ParentIndex is the one that it refers to. MariaDB does not always say.
	ParentIndex string
}

// ReadForeignKeys asks a server for all of its foreign keys. The result is nil only after an error.
func ReadForeignKeys(ctx context.Context, conn *dbconn.Conn) ([]ForeignKey, error) {
	return readForeignKeys(ctx, conn, "constraint_schema NOT IN (_utf8mb4'information_schema', "+
		"_utf8mb4'performance_schema', _utf8mb4'sys', _utf8mb4'mysql')")
}

// ReadForeignKeysOf asks for those of one child, which opens no other table.
func ReadForeignKeysOf(ctx context.Context, conn *dbconn.Conn, child change.TableName) ([]ForeignKey, error) {
	return readForeignKeys(ctx, conn,
		"constraint_schema = "+dbconn.Literal(child.Database)+" AND table_name = "+dbconn.Literal(child.Table))
}

func readForeignKeys(ctx context.Context, conn *dbconn.Conn, condition string) ([]ForeignKey, error) {
	rows, err := conn.Rows(ctx,
		"SELECT constraint_schema, table_name, unique_constraint_schema, referenced_table_name, "+
			"update_rule, delete_rule, unique_constraint_name "+
			"FROM information_schema.referential_constraints WHERE "+condition)
	if err != nil {
		return nil, err
	}
	cascades := func(rule string) bool { return rule == "CASCADE" || strings.HasPrefix(rule, "SET") }
	keys := make([]ForeignKey, len(rows))
	for i, row := range rows {
		keys[i] = ForeignKey{
			Child:          change.TableName{Database: row[0], Table: row[1]},
			Parent:         change.TableName{Database: row[2], Table: row[3]},
			UpdatesCascade: cascades(row[4]), DeletesCascade: cascades(row[5]), ParentIndex: row[6],
		}
	}
	return keys, nil
}
