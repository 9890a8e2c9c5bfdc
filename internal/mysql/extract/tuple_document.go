package extract

import (
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/rowimage/jsonb"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage/scalar"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

func (r *tupleReader) document(style jsonb.Style) rowvalue.Value {
	r.expect("CAST(")
	d := documentReader{tupleReader: r, style: style}
	plain := strings.HasPrefix(r.rest, "CAST(_utf8mb4")
	d.value()
	r.expect(" AS JSON)")
	if plain {
		return rowvalue.Document(string(d.text), "")
	}
	return rowvalue.Document(string(d.text), "CAST("+string(d.sql)+" AS JSON)")
}

// documentReader makes, of what a speller has written, the document's text, and SQL as package rowvalue has it.
type documentReader struct {
	*tupleReader
	style     jsonb.Style
	text, sql []byte
}

// take is accept for what stays as it is in the SQL.
func (d *documentReader) take(text string) bool {
	found := d.accept(text)
	if found {
		d.sql = append(d.sql, text...)
	}
	return found
}

func (d *documentReader) utf8() []byte {
	d.expect("_utf8mb4")
	text := []byte(d.quoted())
	d.sql = scalar.AppendQuoted(d.sql, "utf8mb4", text)
	return text
}

func (d *documentReader) value() {
	switch {
	case d.take("JSON_ARRAY("):
		d.members('[', ']')
	case d.take("JSON_OBJECT("):
		d.members('{', '}')
	case d.accept(ScalarFunction):
		d.fromColumn()
	case d.take("CAST("):
		d.cast()
	default:
		digits := d.number()
		d.sql = append(d.sql, digits...)
		if !strings.Contains(digits, "e") {
			d.text = append(d.text, digits...)
			break
		}
		f, _ := strconv.ParseFloat(digits, 64)
		d.text, _ = d.style.AppendDouble(d.text, f) // The server has only finite ones.
	}
}

func (d *documentReader) members(open, end byte) {
	d.text = append(d.text, open)
	for more := true; more; {
		if open == '{' {
			d.text = append(d.style.AppendString(d.text, d.utf8()), ": "...)
			d.take(",")
		}
		d.value()
		more = d.take(",")
		if more {
			d.text = append(d.text, ", "...)
		}
	}
	d.take(")")
	d.text = append(d.text, end)
}

func (d *documentReader) cast() {
	const typeVarchar = 15
	if strings.HasPrefix(d.rest, "_") {
		d.text = append(d.text, d.utf8()...)
	} else {
		d.sql = append(d.sql, d.literal(typeVarchar)...)
	}
	kind, rest, _ := strings.Cut(d.rest, ")")
	d.sql, d.rest = append(append(d.sql, kind...), ')'), rest
	if strings.Contains(kind, "(") {
		d.take(")")
	}
}

// literal reads a number, a time, or the bytes of a column of some type, and returns it as it is written.
func (d *documentReader) literal(columnType byte) string {
	start := d.rest
	switch {
	case d.accept("X"):
		raw, _ := hex.DecodeString(d.quoted())
		d.text = d.style.AppendOpaque(d.text, columnType, raw)
	case strings.HasPrefix(d.rest, "'"):
		d.text = d.style.AppendString(d.text, []byte(d.quoted()))
	default:
		d.text = append(d.text, d.number()...)
	}
	return start[:len(start)-len(d.rest)]
}

func (d *documentReader) fromColumn() {
	var function string
	function, d.rest, _ = strings.Cut(d.rest, "(")
	columnType := map[string]byte{"timestamp": 7, "bit": 16, "binary": 254}[strings.TrimRight(function, "0123456789")]
	for number, name := range opaqueColumns {
		if name == function {
			columnType = byte(number)
		}
	}
	marked, _ := rowvalue.MarkScalar(columnType, d.literal(columnType))
	d.sql = append(d.sql, marked...)
	d.expect(")")
}
