package extract

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/charset"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// A server prints labels and defaults in utf8mb3, with a question mark for what that lacks, and a FLOAT's default
// with six digits. What may have suffered so is asked for again, as a value of the column.

// ErrHiddenLabel means that a server would not tell a label of an ENUM or SET.
var ErrHiddenLabel = errors.New("the server prints a label with loss")

// labelsPerQuery keeps a UNION within what every server's parser takes.
const labelsPerQuery = 60

// Printed in utf8mb3 and read back, a text in these is the same.
var printedWhole = []string{"utf8", "utf8mb3", "ucs2", "latin1"}

// These have characters with two codes, of which only one comes back.
var twoCodes = []string{"cp932", "eucjpms", "sjis", "ujis", "big5"}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// doubtful reports whether a printed text may stand for other bytes.
func (c ColumnText) doubtful(l Literal) bool {
	if slices.Contains(printedWhole, c.Charset) {
		return false
	}
	// MySQL 8.4 drops the leading zero of each byte in a hexadecimal label.
	return l.Hex || strings.Contains(l.Value, "?") || c.Charset == "binary" && !isASCII(l.Value)
}

func (c ColumnText) ambiguous(l Literal) bool {
	return slices.Contains(twoCodes, c.Charset) && !isASCII(l.Value)
}

// correction returns no edit if the printed text was right, as with a real question mark.
func (c ColumnText) correction(l Literal, hexadecimal string) []Edit {
	raw, _ := hex.DecodeString(hexadecimal) // It is the server's HEX().
	text, known := charset.ToUTF8(c.Charset, raw)
	if !known {
		text = string(raw)
	}
	if !l.Hex && text == l.Value && (isASCII(text) || strings.HasPrefix(c.Charset, "utf")) {
		return nil
	}
	return []Edit{{l.Span, "x'" + hexadecimal + "'"}}
}

// WithTrueLabels corrects the labels in a table's SHOW CREATE TABLE. The connection's sql_mode must not be strict.
func WithTrueLabels(ctx context.Context, conn *dbconn.Conn, table change.TableName, create string) (string, error) {
	var edits []Edit
	for _, c := range ReadLayout(create, conn.Dialect).Columns {
		var doubted []int
		for i, label := range c.Labels {
			if c.doubtful(label) || c.ambiguous(label) && tellsLabels(conn.Dialect) {
				doubted = append(doubted, i)
			}
		}
		for some := range slices.Chunk(doubted, labelsPerQuery) {
			labels, err := labelReader{conn, quoted(table), c}.read(ctx, some)
			if err != nil {
				return "", fmt.Errorf("column %s: %w", c.Name, err)
			}
			for _, i := range some {
				edits = append(edits, c.correction(c.Labels[i], labels[i])...)
			}
		}
	}
	return Edited(create, edits), nil
}

// tellsLabels reports whether a server can be asked for a label that no row has, with no more than SELECT.
func tellsLabels(d sqltext.Dialect) bool { return d.MariaDB || d.MySQLSince(80000) }

// labelReader gets labels in hexadecimal, by their index.
type labelReader struct {
	conn   *dbconn.Conn
	table  string
	column ColumnText
}

// number is a value that ends with a label. MySQL loses the highest bit of an unsigned one.
func (r labelReader) number(label int) int64 {
	switch {
	case r.column.Type != "set":
		return int64(label + 1)
	case label == 63:
		return -1
	}
	return 1 << label
}

// answer lists a label's index, its bytes, and whether the server has stored its number as one. Should a
// server lose the column's type on the way, it gives the digits back, or another label.
func (r labelReader) answer() string {
	text := "CONCAT(label)"
	if r.column.Type == "set" {
		text = "SUBSTRING_INDEX(label, ',', -1)"
	}
	return "SELECT i, HEX(" + text + "), (label | 0) = (n | 0) AND CONCAT(label) <> CONCAT(n)"
}

func (r labelReader) numbers(wanted []int) string {
	rows := make([]string, len(wanted))
	for i, label := range wanted {
		rows[i] = fmt.Sprintf("SELECT %d AS i, %d AS n", label, r.number(label))
	}
	return "(" + strings.Join(rows, " UNION ALL ") + ") wanted"
}

func (r labelReader) read(ctx context.Context, wanted []int) (map[int]string, error) {
	ask := r.byRecursion
	if r.conn.Dialect.MariaDB {
		ask = r.byVariable
	} else if !tellsLabels(r.conn.Dialect) {
		ask = r.byTemporaryTable
	}
	rows, err := ask(ctx, wanted)
	if dbconn.Denied(err) && !tellsLabels(r.conn.Dialect) {
		return r.byRows(ctx, wanted)
	}
	if err != nil {
		return nil, err
	}
	labels := map[int]string{}
	for _, row := range rows {
		if label, _ := strconv.Atoi(row[0]); row[2] == "1" {
			labels[label] = row[1]
		}
	}
	if len(labels) != len(wanted) {
		return nil, fmt.Errorf("%w, and does not give it as a value; make the column a VARCHAR", ErrHiddenLabel)
	}
	return labels, nil
}

// byVariable is for MariaDB.
func (r labelReader) byVariable(ctx context.Context, wanted []int) (all [][]string, err error) {
	for _, label := range wanted {
		rows, err := r.conn.Rows(ctx,
			fmt.Sprintf("BEGIN NOT ATOMIC DECLARE label TYPE OF %s.%s; DECLARE i BIGINT DEFAULT %d; "+
				"DECLARE n BIGINT DEFAULT %d; SET label = n; %s; END", r.table, sqltext.QuoteName(r.column.Name), label,
				r.number(label), r.answer()))
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

// byRecursion has MySQL store numbers in a result column that has the type of ours. It keeps that type only after a
// NULL.
func (r labelReader) byRecursion(ctx context.Context, wanted []int) ([][]string, error) {
	return r.conn.Rows(ctx, fmt.Sprintf("WITH RECURSIVE labels (label, i, n) AS ("+
		"SELECT NULL, -65536, CAST(~0 >> 1 AS SIGNED) UNION ALL SELECT %s, 0, 0 FROM %s WHERE FALSE "+
		"UNION ALL SELECT wanted.n, wanted.i, wanted.n FROM labels, %s WHERE labels.i < 0) %s FROM labels WHERE i >= 0",
		sqltext.QuoteName(r.column.Name), r.table, r.numbers(wanted), r.answer()))
}

// byTemporaryTable is for MySQL 5.7, which would log even that table's end.
func (r labelReader) byTemporaryTable(ctx context.Context, wanted []int) (rows [][]string, err error) {
	const scratch = "mysql.afterimage_labels"
	if err := r.conn.StopLogging(ctx); err != nil {
		return nil, err
	}
	for _, statement := range []string{
		fmt.Sprintf("CREATE TEMPORARY TABLE %s (i BIGINT, n BIGINT) ENGINE = MEMORY SELECT %s AS label FROM %s LIMIT 0",
			scratch, sqltext.QuoteName(r.column.Name), r.table),
		"INSERT INTO " + scratch + " (i, n, label) SELECT i, n, n FROM " + r.numbers(wanted),
	} {
		if err := r.conn.Exec(ctx, statement); err != nil {
			return nil, err
		}
	}
	if rows, err = r.conn.Rows(ctx, r.answer()+" FROM "+scratch); err != nil {
		return nil, err
	}
	return rows, r.conn.Exec(ctx, "DROP TEMPORARY TABLE "+scratch)
}

// byRows looks for a row that has each label.
func (r labelReader) byRows(ctx context.Context, wanted []int) (map[int]string, error) {
	labels, name := map[int]string{}, sqltext.QuoteName(r.column.Name)
	for _, label := range wanted {
		value, condition := "CONCAT("+name+")", fmt.Sprintf("%s + 0 = %d", name, label+1)
		if r.column.Type == "set" {
			n := uint64(1) << label
			value = fmt.Sprintf("SUBSTRING_INDEX(SUBSTRING_INDEX(%s, ',', BIT_COUNT(%[1]s & %d)), ',', -1)", name,
				n|(n-1))
			condition = fmt.Sprintf("%s & %d", name, n)
		}
		rows, err := r.conn.Rows(ctx, fmt.Sprintf("SELECT HEX(%s) FROM %s WHERE %s LIMIT 1", value, r.table, condition))
		if err != nil {
			return nil, err
		}
		if len(rows) == 0 {
			return nil, fmt.Errorf("%w: number %d shows as %q, and no row has it; "+
				"to let the account ask MySQL 5.7 for it, "+
				"grant it CREATE TEMPORARY TABLES, SUPER ON *.*", ErrHiddenLabel, label+1, r.column.Labels[label].Value)
		}
		labels[label] = rows[0][0]
	}
	return labels, nil
}

func (c ColumnText) doubtsDefault() bool {
	switch {
	case c.Default == nil:
		return false
	case c.Type == "float":
		return c.Default.Value != "0"
	case c.Type == "binary" || c.Type == "varbinary":
		c.Charset = "binary"
	case !slices.Contains([]string{"char", "varchar", "enum", "set"}, c.Type):
		return false
	}
	return c.doubtful(*c.Default) || c.ambiguous(*c.Default)
}

// withTrueDefaults corrects the defaults in a table's SHOW CREATE TABLE.
func withTrueDefaults(ctx context.Context, conn *dbconn.Conn, table change.TableName, create string) (string, error) {
	var edits []Edit
	for _, c := range ReadLayout(create, conn.Dialect).Columns {
		if !c.doubtsDefault() {
			continue
		}
		value := "HEX(CONCAT(DEFAULT(c)))"
		if c.Type == "float" {
			value = "DEFAULT(c) * 1e0"
		}
		// The derived table has the column's default, and one row even if the table has none.
		var truth string
		err := conn.Scan(ctx,
			fmt.Sprintf("SELECT %s FROM (SELECT t.%s AS c FROM (SELECT 1) one LEFT JOIN %s t ON FALSE LIMIT 1) d",
				value, sqltext.QuoteName(c.Name), quoted(table)), &truth)
		if err != nil {
			return "", fmt.Errorf("the default of the column %s: %w", c.Name, err)
		}
		if c.Type != "float" {
			edits = append(edits, c.correction(*c.Default, truth)...)
		} else if !sameFloat(truth, c.Default.Value) {
			edits = append(edits, Edit{c.Default.Span, "'" + truth + "'"})
		}
	}
	return Edited(create, edits), nil
}

func sameFloat(a, b string) bool {
	x, errX := strconv.ParseFloat(a, 64)
	y, errY := strconv.ParseFloat(b, 64)
	return cmp.Or(errX, errY) == nil && float32(x) == float32(y)
}

// Doubts names the columns whose labels or default may not be the server's, in a catalog that is not Exact.
// Those in lost are certainly not, as they have one label twice.
func (t Table) Doubts(server sqltext.Dialect) (doubted, lost []string) {
	for _, c := range ReadLayout(string(t.Create), server).Columns {
		seen, twice := map[string]bool{}, false
		for _, label := range c.Labels {
			if c.doubtful(label) && strings.Contains(label.Value, "?") {
				twice, seen[label.Value] = twice || seen[label.Value], true
			}
		}
		if twice {
			lost = append(lost, c.Name)
		} else if len(seen) > 0 || c.doubtsDefault() && strings.Contains(c.Default.Value, "?") {
			doubted = append(doubted, c.Name)
		}
	}
	return doubted, lost
}
