package rowimage

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage/jsonb"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage/scalar"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Image is a row in SQL, for a session in UTF-8 with time_zone='+00:00' and backslash escapes.
type Image struct {
	// Values has an expression for each column of the definition, which stores exactly
	// what the source stored. It is empty for a column that the log leaves out.
	Values []string
	// Invalid says that strict mode would refuse one of the values.
	Invalid bool
	// Relative says that a value is computed from the column's old one.
	Relative bool
}

// Spell is Decode for writing the rows to a server. The layout must have a Table.
// An insert has no values before, and a delete none after.
func (l *Layout) Spell(
	kind Kind, body []byte, columnValue jsonb.ColumnValue, emit func(before, after Image) error,
) error {
	return l.spell(kind, body, columnValue, false, func(before, after Image, _ []byte) error {
		return emit(before, after)
	})
}

// SpellWhole is Spell, but edits to a JSON document apply to the logged one, if there is one, and not to the column.
func (l *Layout) SpellWhole(
	kind Kind, body []byte, columnValue jsonb.ColumnValue, emit func(before, after Image) error,
) error {
	return l.SpellRows(kind, body, columnValue, func(before, after Image, _ []byte) error {
		return emit(before, after)
	})
}

// SpellRows is SpellWhole, and also gives the bytes that each row takes. The rows are the end of body.
func (l *Layout) SpellRows(
	kind Kind, body []byte, columnValue jsonb.ColumnValue, emit func(before, after Image, raw []byte) error,
) error {
	return l.spell(kind, body, columnValue, true, emit)
}

func (l *Layout) spell(
	kind Kind, body []byte, columnValue jsonb.ColumnValue, whole bool, emit func(before, after Image, raw []byte) error,
) error {
	d := decoders.Get().(*decoder)
	defer d.release()
	d.layout, d.kind, d.in = l, kind, binlog.Cursor{Rest: body}
	if err := d.readHeader(); err != nil {
		return err
	}
	if len(d.before)+len(d.after) == 0 {
		if d.in.More() || kind != Insert {
			return errors.New("the event has no columns")
		}
		return emit(Image{}, Image{Values: make([]string, len(l.Table.Columns))}, nil)
	}
	for d.in.More() {
		var before, after Image
		var partial bitmap
		var documents map[*column]string
		var err error
		raw := d.in.Rest
		if kind != Insert {
			before, err = d.spellImage(d.before, nil, nil, columnValue)
		}
		if kind == PartialUpdate {
			partial = d.readValueOptions()
		}
		if kind == PartialUpdate && whole {
			documents = map[*column]string{}
			for i, value := range before.Values {
				documents[&l.columns[i]] = value
			}
		}
		if kind != Delete && err == nil {
			after, err = d.spellImage(d.after, partial, documents, columnValue)
		}
		if err == nil {
			err = emit(before, after, raw[:len(raw)-len(d.in.Rest)])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) spellImage(
	present []*column, partial bitmap, documents map[*column]string, columnValue jsonb.ColumnValue,
) (Image, error) {
	image := Image{Values: make([]string, len(d.layout.Table.Columns))}
	d.text, d.values = d.text[:0], d.values[:0]
	nulls := readBitmap(&d.in, len(present))
	for i, c := range present {
		var raw []byte
		if !nulls.has(i) {
			raw = c.take(&d.in)
		}
		text, err := d.text, d.in.Err
		switch {
		case err != nil:
		case c.hidden, c.typ == typeJSON && c.generated: // The log can hold garbage for the latter.
			continue
		case nulls.has(i):
			text = append(text, "NULL"...)
		case c.typ == typeJSON && partial.has(c.jsonIndex):
			image.Relative = image.Relative || documents[c] == ""
			text, err = appendEditsSQL(text, cmp.Or(documents[c], sqltext.QuoteName(c.name)), raw, columnValue)
		case c.typ == typeJSON:
			text, err = jsonb.AppendSQL(text, raw, columnValue)
		default:
			image.Invalid = image.Invalid || c.typ == typeEnum && scalar.LittleEndian(raw) == 0
			text, err = c.appendLiteral(text, raw)
		}
		if err != nil {
			return image, fmt.Errorf("column %s: %w", c.name, err)
		}
		d.keep(c, text)
	}
	text, start, spelled := string(d.text), 0, d.values
	for i := range image.Values {
		if len(spelled) > 0 && spelled[0].column == &d.layout.columns[i] {
			image.Values[i], start, spelled = text[start:spelled[0].end], spelled[0].end, spelled[1:]
		}
	}
	return image, d.in.Err
}

func (c *column) appendLiteral(dst, raw []byte) (_ []byte, err error) {
	switch c.typ {
	case typeChar, typeVarchar, typeBlob:
		return c.appendStringLiteral(dst, raw)
	case typeGeometry, typeVector:
		return scalar.AppendQuoted(dst, binaryCharset, raw), nil
	case typeFloat:
		bits := uint32(scalar.LittleEndian(raw))
		if c.mariaDB && bits == 1<<31 {
			return append(dst, scalar.Underflow...), nil
		}
		return scalar.AppendDouble(dst, float64(math.Float32frombits(bits)))
	case typeDouble:
		return scalar.AppendDouble(dst, math.Float64frombits(scalar.LittleEndian(raw)))
	case typeBit:
		return strconv.AppendUint(dst, scalar.BigEndian(raw), 10), nil
	case typeEnum, typeSet:
		// Printing checks that the column has these members.
		_, err = c.appendValue(dst, raw)
		return strconv.AppendUint(dst, c.withoutStrayBit(scalar.LittleEndian(raw)), 10), err
	case typeYear:
		if raw[0] == 0 {
			return append(dst, '0'), nil
		}
		return strconv.AppendUint(dst, 1900+uint64(raw[0]), 10), nil
	case typeDate, typeTime, typeOldTime, typeDatetime, typeOldDatetime, typeTimestamp, typeOldTimestamp:
		dst, err = c.appendValue(append(dst, '\''), raw)
		return append(dst, '\''), err
	default:
		return c.appendValue(dst, raw)
	}
}

func (c *column) appendStringLiteral(dst, raw []byte) ([]byte, error) {
	raw, err := c.storedBytes(raw)
	if c.plugin != "" {
		return append(appendPlugin(append(dst, '\''), c.plugin, raw), '\''), err
	}
	return scalar.AppendQuoted(dst, cmp.Or(c.charset, binaryCharset), raw), err
}

// storedBytes returns a string as SELECT gives it.
func (c *column) storedBytes(raw []byte) ([]byte, error) {
	if c.compressed {
		return inflate(raw)
	}
	if c.typ == typeChar && c.charset == binaryCharset && len(raw) < c.length {
		raw = append(slices.Clip(raw), make([]byte, c.length-len(raw))...) // The log leaves out trailing zeros.
	}
	return raw, nil
}

// appendEditsSQL applies a partial update to the document that an expression gives.
func appendEditsSQL(dst []byte, document string, raw []byte, columnValue jsonb.ColumnValue) ([]byte, error) {
	edits, err := readEdits(raw)
	if err != nil {
		return dst, fmt.Errorf("JSON edits: %w", err)
	}
	// Each function takes any number of edits, which keeps the nesting shallow.
	opensCall := func(i int) bool {
		return i == 0 || i == len(edits) || editFunction(edits[i]) != editFunction(edits[i-1])
	}
	for i := len(edits) - 1; i >= 0; i-- {
		if opensCall(i) {
			dst = append(append(dst, editFunction(edits[i])...), '(')
		}
	}
	dst = append(dst, document...)
	for i, e := range edits {
		dst = scalar.AppendQuoted(append(dst, ','), "utf8mb4", []byte(e.Path))
		if e.Op != jsonb.Remove {
			if dst, err = jsonb.AppendSQL(append(dst, ','), e.Value, columnValue); err != nil {
				return dst, err
			}
		}
		if opensCall(i + 1) {
			dst = append(dst, ')')
		}
	}
	return dst, nil
}

func editFunction(e jsonb.Edit) string {
	switch {
	case e.Op == jsonb.Remove:
		return "JSON_REMOVE"
	case e.Op == jsonb.Replace:
		return "JSON_REPLACE"
	case strings.HasSuffix(e.Path, "]"):
		return "JSON_ARRAY_INSERT"
	}
	return "JSON_INSERT"
}
