package extract

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// UsersSchema returns a condition on a column of schema names, which leaves out the server's own and ours.
func UsersSchema(column string) string {
	return column + " NOT IN ('information_schema', 'performance_schema') AND CAST(" + column +
		" AS BINARY) NOT IN ('mysql', 'sys', '" + change.OwnDatabase + "')"
}

// These engines hold no rows of their own.
var hollowEngines = []string{"BLACKHOLE", "FEDERATED", "MRG_MYISAM", "CONNECT", "SPIDER", "OQGRAPH", "SPHINX"}

// listTables fills in what it takes to lock the tables.
func (l *cataloger) listTables(ctx context.Context) error {
	const database, name, kind, engine = 0, 1, 2, 3
	listed, err := l.admin.Rows(ctx, "SELECT table_schema, table_name, table_type, UPPER(engine) "+
		"FROM information_schema.tables WHERE table_type NOT IN ('VIEW', 'TEMPORARY') AND "+
		listedSchema("table_schema"))
	for _, row := range listed {
		t := Table{
			Name: change.TableName{Database: row[database], Table: row[name]}, History: row[kind] == "SYSTEM VERSIONED",
			Sequence: row[kind] == "SEQUENCE",
		}
		if !l.catalog.admits(t.Name) {
			continue
		}
		t.Unversioned = row[engine] != "INNODB" || t.Sequence
		t.Engine = row[engine]
		t.NoRows = t.Hollow() || !l.keeps(t.Name)
		l.catalog.Tables = append(l.catalog.Tables, t)
	}
	slices.SortFunc(l.catalog.Tables, func(a, b Table) int { return strings.Compare(a.Name.String(), b.Name.String()) })
	return err
}

// describeTables reads the definitions that have not been yet.
func (l *cataloger) describeTables(ctx context.Context) error {
	sizes, err := l.byTable(ctx, "table_rows, data_length FROM information_schema.tables WHERE table_type <> "+
		"'VIEW' AND "+listedSchema("table_schema"))
	if err != nil {
		return err
	}
	var tables []*Table
	for i := range l.catalog.Tables {
		t := &l.catalog.Tables[i]
		for _, size := range sizes[t.Name] {
			t.Rows, _ = strconv.ParseInt(size[0], 10, 64) // NULL is as good as zero.
			t.Bytes, _ = strconv.ParseInt(size[1], 10, 64)
		}
		if t.Create == nil {
			tables = append(tables, t)
		}
	}
	return l.describe(ctx, listedSchema("table_schema"), tables...)
}

// describe takes a condition that narrows the server's catalog down to the tables.
func (l *cataloger) describe(ctx context.Context, condition string, tables ...*Table) error {
	columns, err := l.byTable(ctx,
		"column_name, data_type, character_set_name, collation_name, extra, generation_expression, "+
			"IF(data_type = 'timestamp', column_default, '') FROM information_schema.columns WHERE "+condition+
			" ORDER BY ordinal_position")
	if err != nil {
		return err
	}
	keys, err := l.byTable(ctx,
		"index_name, column_name, nullable, index_type FROM information_schema.statistics WHERE "+condition+
			" AND non_unique = 0 ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index")
	if err != nil {
		return err
	}
	for _, t := range tables {
		err := l.showCreate(ctx, t)
		if l.giveUp(t, err) {
			if err := l.guess(ctx, t); err != nil {
				return explain(err, t.Name)
			}
			continue
		}
		if err == nil {
			err = t.setColumns(columns[t.Name])
		}
		if err == nil && l.Whole && l.admin.Dialect.MySQLSince(80000) {
			err = l.showInOwnZone(ctx, t, columns[t.Name])
		}
		if err != nil {
			return explain(err, t.Name)
		}
		t.setKey(keys[t.Name])
		t.readEndAs(l.admin.Dialect, l.Like)
		t.WithStored = l.Exact && t.Written < len(t.Columns)
	}
	return nil
}

func (l *cataloger) showCreate(ctx context.Context, t *Table) error {
	show := "SHOW CREATE TABLE "
	if t.Sequence {
		show = "SHOW CREATE SEQUENCE "
	}
	shown, err := l.admin.Rows(ctx, show+quoted(t.Name))
	if err != nil {
		return err
	}
	create := shown[0][1]
	if l.Exact && !t.Sequence {
		create, err = WithTrueLabels(ctx, l.admin, t.Name, create)
		if err == nil {
			create, err = withTrueDefaults(ctx, l.admin, t.Name, create)
		}
	}
	t.Create = []byte(create)
	return err
}

// showInOwnZone finds the time zone that a table was defined in. MySQL 8 goes on showing the default of a TIMESTAMP
// in that one.
func (l *cataloger) showInOwnZone(ctx context.Context, t *Table, columns [][]string) error {
	for _, row := range columns {
		name, typed := row[0], row[len(row)-1]
		local, err := time.Parse(time.DateTime, typed)
		if err != nil {
			continue
		}
		_, line, _ := strings.Cut(string(t.Create), "\n  "+sqltext.QuoteName(name)+" timestamp")
		_, line, _ = strings.Cut(line, " DEFAULT '")
		line, _, _ = strings.Cut(line, "'")
		utc, err := time.Parse(time.DateTime, line)
		offset := local.Sub(utc)
		if err == nil && offset != 0 && offset%time.Minute == 0 && offset.Abs() < 13*time.Hour {
			t.TimeZone = utc.In(time.FixedZone("", int(offset.Seconds()))).Format("-07:00")
			if err := l.admin.Exec(ctx, "SET time_zone = '"+t.TimeZone+"'"); err != nil {
				return err
			}
			err := l.showCreate(ctx, t)
			return errors.Join(err, l.admin.Exec(ctx, "SET time_zone = '+00:00'"))
		}
	}
	return nil
}

func (l *cataloger) byTable(ctx context.Context, rest string) (map[change.TableName][][]string, error) {
	rows, err := l.admin.Rows(ctx, "SELECT table_schema, table_name, "+rest)
	grouped := map[change.TableName][][]string{}
	for _, row := range rows {
		name := change.TableName{Database: row[0], Table: row[1]}
		grouped[name] = append(grouped[name], row[2:])
	}
	return grouped, err
}

func (t *Table) setColumns(rows [][]string) error {
	const name, kind, charset, collation, extra, expression = 0, 1, 2, 3, 4, 5
	if len(rows) == 0 {
		return busyf("its columns cannot be read")
	}
	var stored []Column
	hasPeriod := false
	for _, row := range rows {
		c := Column{Name: row[name], Type: row[kind], Charset: row[charset], Collation: row[collation]}
		period := row[expression] == "ROW START" || row[expression] == "ROW END"
		hasPeriod = hasPeriod || period
		switch {
		case period && c.Type != "timestamp" && !t.NoRows:
			return errHistoryByTransaction
		case period || !strings.Contains(row[extra], "VIRTUAL GENERATED") &&
			!strings.Contains(row[extra], "STORED GENERATED"):
			t.Columns = append(t.Columns, c)
		case strings.Contains(row[extra], "STORED"):
			stored = append(stored, c)
		}
	}
	if t.History && !hasPeriod {
		t.Columns = append(t.Columns, Column{Name: "row_start", Type: "timestamp"},
			Column{Name: "row_end", Type: "timestamp"})
	}
	t.Written, t.Columns = len(t.Columns), append(t.Columns, stored...)
	return nil
}

// setKey picks the first unique index whose columns are all stored, and never NULL.
func (t *Table) setKey(parts [][]string) {
	const index, column, nullable, kind = 0, 1, 2, 3
	for len(parts) > 0 && t.Key == nil {
		usable := true
		for t.Index = parts[0][index]; len(parts) > 0 && parts[0][index] == t.Index; parts = parts[1:] {
			i := slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, parts[0][column]) })
			t.Key, usable = append(t.Key, i), usable && i >= 0 && parts[0][nullable] == "" && parts[0][kind] == "BTREE"
		}
		if !usable {
			t.Key, t.Index = nil, ""
		}
	}
}

func quoted(name change.TableName) string { return dbconn.Qualified(name.Database, name.Table) }
