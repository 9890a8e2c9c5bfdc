package rowvalue

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/charset"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage/scalar"
)

// Printer spells the known values of one column as records have them.
type Printer func(data string) string

// NewPrinter returns one for a column of a table.
func NewPrinter(t *engine.Table, place int) Printer {
	switch c := &t.Columns[place]; {
	case isExactNumber(c) && c.Zerofill:
		return padded(zerofillWidth(c))
	case c.Type == "year" && c.Length == 2:
		return func(data string) string { return padded(4)(data)[2:] }
	case c.Type == "year":
		return padded(4)
	case isExactNumber(c), isTemporal(c), isPrinted(c):
		return func(data string) string { return data }
	case c.Type == "float":
		return floats(32)
	case c.Type == "double":
		return floats(64)
	case c.Type == "bit":
		return func(data string) string { return fmt.Sprintf("0x%0*X", (max(c.Length, 1)+7)/8*2, number(data)) }
	case c.Type == "enum", c.Type == "set":
		return func(data string) string { return strings.Join(members(c, data), ",") }
	case c.Type == "json":
		return printDocument
	case IsText(c):
		return texts(c.Charset, t.Presumed != "" && c.Charset == t.Presumed)
	}
	return inHex
}

// Field spells one certain value.
func (p Printer) Field(name string, v Value) change.Field {
	if v.Kind == Null {
		return change.Field{Name: name, Null: true}
	}
	return change.Field{Name: name, Value: p(v.Data)}
}

// Fields spells the certain values among some of a row. It is for a few rows; many take Printers.
func Fields(t *engine.Table, places []int, row Row) (fields change.Row) {
	for _, i := range places {
		if row[i].Certain() {
			fields = append(fields, NewPrinter(t, i).Field(t.Columns[i].Name, row[i]))
		}
	}
	return fields
}

func zerofillWidth(c *engine.Column) int {
	if c.Type != "decimal" {
		return cmp.Or(max(c.Length, 0), len(strconv.FormatUint(1<<integerBits(c)-1, 10)))
	}
	whole, scale := decimalSize(c)
	return whole + scale + min(scale, 1)
}

func padded(width int) Printer {
	return func(data string) string { return strings.Repeat("0", max(width-len(data), 0)) + data }
}

func floats(size int) Printer {
	return func(data string) string {
		f, _ := strconv.ParseFloat(data, 64)
		text, _ := change.AppendFloat(nil, f, size) // Only finite ones become values.
		return string(text)
	}
}

func number(data string) uint64 {
	n, _ := strconv.ParseUint(data, 10, 64)
	return n
}

// members returns the labels that a value of an ENUM or SET stands for.
func members(c *engine.Column, data string) (labels []string) {
	n := number(data)
	if c.Type == "enum" {
		if n == 0 || n > uint64(len(c.Labels)) {
			return nil
		}
		return c.Labels[n-1 : n]
	}
	for ; n != 0 && bits.TrailingZeros64(n) < len(c.Labels); n &= n - 1 {
		// The server prints no comma after an empty label that comes first.
		if label := c.Labels[bits.TrailingZeros64(n)]; label != "" || len(labels) > 0 {
			labels = append(labels, label)
		}
	}
	return labels
}

func printDocument(data string) string {
	text, _ := SplitDocument(Of(data))
	if !utf8.ValidString(text) {
		return inHex(text)
	}
	return text
}

func texts(name string, presumed bool) Printer {
	plain := keepsASCII(name)
	return func(data string) string {
		if plain && IsASCII(data) {
			return data
		}
		if text, ok := charset.ToUTF8(name, []byte(data)); ok && (!presumed || isUTF8(name)) {
			return text
		}
		return inHex(data)
	}
}

func inHex(data string) string { return fmt.Sprintf("0x%X", data) }

// SQL returns an expression that stores a certain value exactly, in a session with UTF-8, UTC and backslash escapes.
// That of a document may hold ScalarMarks.
func SQL(c *engine.Column, v Value, mariaDB bool) string {
	switch {
	case v.Kind == Null:
		return "NULL"
	case c.Type == "float" && mariaDB && v.Data == "-0e+00":
		return scalar.Underflow
	case isTemporal(c), isPrinted(c):
		return "'" + v.Data + "'"
	case c.Type == "json":
		text, sql := SplitDocument(v)
		return cmp.Or(sql, "CAST("+string(scalar.AppendQuoted(nil, "utf8mb4", []byte(text)))+" AS JSON)")
	case IsText(c):
		return string(scalar.AppendQuoted(nil, cmp.Or(c.Charset, "binary"), []byte(v.Data)))
	case isExactNumber(c), slices.Contains([]string{"float", "double", "year", "bit", "enum", "set"}, c.Type):
		return v.Data
	}
	return string(scalar.AppendQuoted(nil, "binary", []byte(v.Data)))
}
