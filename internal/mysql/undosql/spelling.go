package undosql

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage/scalar"
	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// quote needs ANSI_QUOTES. A client splits the script in its own character set, whatever SET NAMES says, and
// in GBK, Big5 and Shift JIS a backtick can be the second byte of a character. Neither kind of quote can.
func quote(name string) string {
	if rowvalue.IsASCII(name) {
		return sqltext.QuoteName(name)
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

func qualified(name change.TableName) string {
	return quote(name.Database) + "." + quote(name.Table)
}

// spell returns the SQL for each certain value of a row.
func (p *Plan) spell(t *engine.Table, row rowvalue.Row) ([]string, error) {
	return spell(t, row, p.mariaDB)
}

func spell(t *engine.Table, row rowvalue.Row, mariaDB bool) (spelled []string, err error) {
	for i := 0; i < len(t.Columns) && row != nil; i++ {
		sql := ""
		if row[i].Certain() {
			sql = portable(rowvalue.SQL(&t.Columns[i], row[i], mariaDB))
		}
		if t.Columns[i].Type == "json" {
			if sql, err = withScalarColumns(sql); err != nil {
				return nil, fmt.Errorf("column %s: %w", t.Columns[i].Name, err)
			}
		}
		spelled = append(spelled, sql)
	}
	return spelled, nil
}

// portable respells a value so that no client, editor or terminal alters or obeys it.
func portable(value string) string {
	if !strings.Contains(value, "'") {
		return value
	}
	return scalar.Requote(value, literal)
}

// literal follows the name of a character set. It is hex unless a person can read it as it is.
func literal(charset, raw string) string {
	readable := rowvalue.IsASCII(raw) || strings.HasPrefix(charset, "utf8") && utf8.ValidString(raw)
	if readable && !strings.Contains(raw, `\`) && !strings.ContainsFunc(raw, trail.IsUnprintable) {
		return "'" + strings.ReplaceAll(raw, "'", "''") + "'"
	}
	return fmt.Sprintf(" X'%X'", raw)
}

// scalarMark is in no name and no portable value. A pair encloses a column of rowsql.ScalarsTable and its literal.
const scalarMark = rowvalue.ScalarMark

// withScalarColumns names those in the place of their types.
func withScalarColumns(sql string) (string, error) {
	parts := strings.Split(sql, scalarMark)
	for i := 1; i < len(parts); i += 2 {
		number, value, _ := strings.Cut(parts[i], " ")
		columnType, _ := strconv.ParseUint(number, 10, 8)
		column, err := rowsql.ScalarColumn(byte(columnType), value)
		if err != nil {
			return "", err
		}
		parts[i] = column + " " + value
	}
	return strings.Join(parts, scalarMark), nil
}

// scalarTables are temporary. There are several, as MySQL cannot read one twice in a statement.
type scalarTables struct {
	count    int
	database string
}

func (t *scalarTables) makeRoom(sql string, table change.TableName) {
	if count := strings.Count(sql, scalarMark) / 2; count > t.count {
		t.count, t.database = count, table.Database
	}
}

func (t *scalarTables) name(number int) string {
	return fmt.Sprintf("%s.afterimage_scalar_%d", quote(t.database), number)
}

func textOf(name string) string { return "_utf8mb4" + literal("utf8mb4", name) }
