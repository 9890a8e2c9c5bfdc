package extract

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/change"
	"github.com/afterimage-db/afterimage/internal/dbconn"
)

// UsersSchema returns a condition on a column of schema names, which leaves out the server's own and ours.
func UsersSchema(column string) string {
	return column + " NOT IN ('information_schema', 'performance_schema') AND CAST(" + column +
		" AS BINARY) NOT IN ('mysql', 'sys', '" + change.OwnDatabase + "')"
}

// These engines hold no rows of their own.
var hollowEngines = []string{"BLACKHOLE", "FEDERATED", "MRG_MYISAM", "CONNECT", "SPIDER", "OQGRAPH", "SPHINX"}

// listTables fills in what it takes to lock the tables.
func (v *View) listTables(ctx context.Context) error {
	const database, name, kind, engine, rows, size = 0, 1, 2, 3, 4, 5
	listed, err := v.admin.Rows(ctx, "SELECT table_schema, table_name, table_type, UPPER(engine), table_rows, data_length "+
		"FROM information_schema.tables WHERE table_type NOT IN ('VIEW', 'TEMPORARY') AND "+UsersSchema("table_schema"))
	for _, row := range listed {
		t := Table{Name: change.TableName{Database: row[database], Table: row[name]}, History: row[kind] == "SYSTEM VERSIONED", Sequence: row[kind] == "SEQUENCE"}
		t.Unversioned = row[engine] != "INNODB" || t.Sequence
		t.NoRows = slices.Contains(hollowEngines, row[engine]) || !v.keeps(t.Name)
		t.Rows, _ = strconv.ParseInt(row[rows], 10, 64) // NULL is as good as zero.
		t.Bytes, _ = strconv.ParseInt(row[size], 10, 64)
		v.catalog.Tables = append(v.catalog.Tables, t)
	}
	slices.SortFunc(v.catalog.Tables, func(a, b Table) int { return strings.Compare(a.Name.String(), b.Name.String()) })
	return err
}

func (v *View) describeTables(ctx context.Context) error {
	columns, err := v.byTable(ctx, "column_name, data_type, character_set_name, collation_name, extra, generation_expression",
		"columns", "ORDER BY ordinal_position")
	if err != nil {
		return err
	}
	keys, err := v.byTable(ctx, "index_name, column_name, nullable, index_type", "statistics",
		"AND non_unique = 0 ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index")
	if err != nil {
		return err
	}
	for i := range v.catalog.Tables {
		t := &v.catalog.Tables[i]
		show := "SHOW CREATE TABLE "
		if t.Sequence {
			show = "SHOW CREATE SEQUENCE "
		}
		shown, err := v.admin.Rows(ctx, show+quoted(t.Name))
		if err == nil {
			t.Create, err = []byte(shown[0][1]), t.setColumns(columns[t.Name])
		}
		if err != nil {
			return fmt.Errorf("table %s: %w", t.Name, err)
		}
		t.setKey(keys[t.Name])
	}
	return nil
}

func (v *View) byTable(ctx context.Context, fields, from, rest string) (map[change.TableName][][]string, error) {
	rows, err := v.admin.Rows(ctx, fmt.Sprintf("SELECT table_schema, table_name, %s FROM information_schema.%s WHERE %s %s",
		fields, from, UsersSchema("table_schema"), rest))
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
		case period || !strings.Contains(row[extra], "VIRTUAL GENERATED") && !strings.Contains(row[extra], "STORED GENERATED"):
			t.Columns = append(t.Columns, c)
		case strings.Contains(row[extra], "STORED"):
			stored = append(stored, c)
		}
	}
	if t.History && !hasPeriod {
		t.Columns = append(t.Columns, Column{Name: "row_start", Type: "timestamp"}, Column{Name: "row_end", Type: "timestamp"})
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
