// Package rowvalue holds the values of rows in one form, whether a snapshot or the log has given them, and knows what
// DDL makes of them.
//
// Invariant: two known values of a column are the same stored value just if their Identity is equal. What is not
// certain is Unknown, and is never printed.
package rowvalue

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// Kind says what there is of a value.
type Kind uint8

// The kinds of value.
const (
	// Absent is a column that the log has left out, or a virtual one.
	Absent Kind = iota
	Null
	Known
	// Unknown has in Data whatever its maker needs to say why.
	Unknown
	// Edits has those of a JSON document in Data, as the log has them.
	Edits
)

// Value is one column of a row. A known one has in Data:
//   - for a number, its digits without padding, and for a float with an exponent
//   - for an ENUM, a SET or a BIT, its number
//   - for a time, its text in UTC, and for a UUID or an address, its text
//   - for MySQL's JSON, what Document returns
//   - for all else, its bytes in the column's character set.
type Value struct {
	Data string
	Kind Kind
}

// Of returns a known value.
func Of(data string) Value { return Value{Data: data, Kind: Known} }

// Certain reports whether the value is known, or known to be NULL.
func (v Value) Certain() bool { return v.Kind == Known || v.Kind == Null }

// Row has a value for each column of a definition.
type Row []Value

// Has reports whether the values at some places are certain.
func (r Row) Has(places []int) bool {
	for _, i := range places {
		if !r[i].Certain() {
			return false
		}
	}
	return true
}

// Append appends the row for Read.
func (r Row) Append(out []byte) []byte {
	out = pack.Uint(out, uint64(len(r)))
	for _, v := range r {
		out = pack.String(append(out, byte(v.Kind)), v.Data)
	}
	return out
}

// Read reads what Append has written, into a row's memory if that has room.
func Read(in *pack.Reader, into Row) Row {
	into = into[:0]
	for range in.Count() {
		into = append(into, Value{Kind: Kind(in.Byte()), Data: in.Text()})
	}
	return into
}

// Identity leaves out of a document how SQL would spell it, of which there is more than one way.
func Identity(c *engine.Column, v Value) Value {
	if c.Type == "json" {
		v.Data, _ = SplitDocument(v)
	}
	return v
}

// Same reports whether two values of a column are.
func Same(c *engine.Column, a, b Value) bool { return Identity(c, a) == Identity(c, b) }

// AppendKey appends some certain values. Keys of integers and times sort as the server sorts them.
func AppendKey(out []byte, columns []engine.Column, places []int, row Row) []byte {
	for _, i := range places {
		c, v := &columns[i], row[i]
		switch {
		case v.Kind != Known:
			out = append(out, 0)
		case !IsInteger(c):
			out = append(out, 1)
			for part := range strings.SplitSeq(Identity(c, v).Data, "\x00") {
				out = append(append(out, part...), 0, 1)
			}
			out[len(out)-1] = 0
		case strings.HasPrefix(v.Data, "-"):
			n, _ := strconv.ParseInt(v.Data, 10, 64)
			out = binary.BigEndian.AppendUint64(append(out, 1), uint64(n))
		default:
			n, _ := strconv.ParseUint(v.Data, 10, 64)
			out = binary.BigEndian.AppendUint64(append(out, 2), n)
		}
	}
	return out
}

// WithoutPadding returns a number without the zeros of ZEROFILL.
func WithoutPadding(digits string) string {
	for len(digits) > 1 && digits[0] == '0' && digits[1] != '.' {
		digits = digits[1:]
	}
	return digits
}

// Document returns the value of a JSON document with some text. The SQL is empty if the text says all.
func Document(text, sql string) Value {
	if sql == "" {
		return Of(text)
	}
	return Of(text + "\x00" + sql)
}

// SplitDocument is the reverse of Document.
func SplitDocument(v Value) (text, sql string) {
	text, sql, _ = strings.Cut(v.Data, "\x00")
	return text, sql
}

// ScalarMark encloses, in the SQL of a document, the type and the literal of a scalar that only a column can give.
const ScalarMark = "\x00"

// MarkScalar is a jsonb.ColumnValue.
func MarkScalar(columnType byte, literal string) (string, error) {
	return ScalarMark + strconv.Itoa(int(columnType)) + " " + literal + ScalarMark, nil
}
