package rowimage

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage/jsonb"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage/scalar"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// Defined returns Table, with the character sets that only the log gives.
func (l *Layout) Defined() *engine.Table {
	table := l.Table
	for i, c := range l.Table.Columns {
		if c.Charset == "" && rowvalue.IsText(&c) && l.columns[i].charset != "" {
			filled := *table
			filled.Columns = slices.Clone(table.Columns)
			filled.Columns[i].Charset, table = l.columns[i].charset, &filled
		}
	}
	return table
}

// MariaDB reports whether that has logged the rows.
func (l *Layout) MariaDB() bool { return l.columns[0].mariaDB }

// Values is Decode for values that are to be kept or compared. The layout must have a Table. An insert has no row
// before, and a delete none after. Emit may keep the values, but not the rows.
func (l *Layout) Values(kind Kind, body []byte, emit func(before, after rowvalue.Row) error) error {
	d := decoders.Get().(*decoder)
	defer d.release()
	d.layout, d.kind, d.in = l, kind, binlog.Cursor{Rest: body}
	if err := d.readHeader(); err != nil {
		return err
	}
	count := len(l.Table.Columns)
	d.rows = slices.Grow(d.rows[:0], 2*count)[:2*count]
	defer clear(d.rows)
	if len(d.before)+len(d.after) == 0 {
		if d.in.More() || kind != Insert {
			return errors.New("the event has no columns")
		}
		return emit(nil, d.rows[:count])
	}
	for d.in.More() {
		var before, after rowvalue.Row
		var partial bitmap
		var err error
		if kind != Insert {
			before = d.rows[:count:count]
			err = d.readValues(before, d.before, nil, nil)
		}
		if kind == PartialUpdate {
			partial = d.readValueOptions()
		}
		if kind != Delete && err == nil {
			after = d.rows[count:]
			err = d.readValues(after, d.after, partial, before)
		}
		if err == nil {
			err = emit(before, after)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) readValues(row rowvalue.Row, present []*column, partial bitmap, before rowvalue.Row) error {
	clear(row)
	d.text, d.values = d.text[:0], d.values[:0]
	nulls := readBitmap(&d.in, len(present))
	for i, c := range present {
		var raw []byte
		if !nulls.has(i) {
			raw = c.take(&d.in)
		}
		err := d.in.Err
		switch {
		case err != nil:
		case c.hidden, d.layout.Table.Columns[c.place].Declared.Virtual:
		case nulls.has(i):
			row[c.place].Kind = rowvalue.Null
		case c.typ == typeJSON && partial.has(c.jsonIndex):
			row[c.place] = rowvalue.Value{Kind: rowvalue.Edits, Data: string(raw)}
			if before[c.place].Kind == rowvalue.Known {
				row[c.place], err = d.layout.Edit(c.place, before[c.place], row[c.place])
			}
		case c.typ == typeJSON:
			row[c.place], err = c.document(raw)
		default:
			var text []byte
			text, err = c.appendData(d.text, raw)
			d.keep(c, text)
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", c.name, err)
		}
	}
	text, start := string(d.text), 0
	for _, v := range d.values {
		row[v.column.place], start = rowvalue.Of(text[start:v.end]), v.end
		if c := v.column; c.digits > 0 || c.decimal.Zerofill {
			row[c.place].Data = rowvalue.WithoutPadding(row[c.place].Data)
		}
	}
	return d.in.Err
}

func (c *column) appendData(dst, raw []byte) (_ []byte, err error) {
	switch c.typ {
	case typeChar, typeVarchar, typeBlob, typeGeometry, typeVector:
		raw, err = c.storedBytes(raw)
		if c.plugin != "" {
			return appendPlugin(dst, c.plugin, raw), err
		}
		return append(dst, raw...), err
	case typeFloat:
		return scalar.AppendDouble(dst, float64(math.Float32frombits(uint32(scalar.LittleEndian(raw)))))
	case typeDouble, typeBit, typeEnum, typeSet, typeYear:
		return c.appendLiteral(dst, raw)
	}
	return c.appendValue(dst, raw)
}

func (c *column) document(raw []byte) (rowvalue.Value, error) {
	text, err := c.jsonStyle.Append(nil, raw)
	var sql []byte
	if err == nil && !jsonb.SurvivesText(raw) {
		sql, err = jsonb.AppendSQL(nil, raw, rowvalue.MarkScalar)
	}
	return rowvalue.Document(string(text), string(sql)), err
}

// Edit applies a value of the kind Edits to a known document.
func (l *Layout) Edit(place int, document, edits rowvalue.Value) (rowvalue.Value, error) {
	list, err := readEdits([]byte(edits.Data))
	if err != nil {
		return edits, fmt.Errorf("JSON edits: %w", err)
	}
	old, oldSQL := rowvalue.SplitDocument(document)
	text, err := l.columns[place].jsonStyle.AppendEditedText(nil, []byte(old), list)
	typed := func(e jsonb.Edit) bool { return !jsonb.SurvivesText(e.Value) }
	var sql []byte
	if err == nil && (oldSQL != "" || slices.ContainsFunc(list, typed)) {
		oldSQL = cmp.Or(oldSQL, rowvalue.SQL(&l.Table.Columns[place], document, false))
		sql, err = appendEditsSQL(nil, oldSQL, []byte(edits.Data), rowvalue.MarkScalar)
	}
	return rowvalue.Document(string(text), string(sql)), err
}
