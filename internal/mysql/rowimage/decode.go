package rowimage

import (
	"errors"
	"fmt"
	"sync"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// ErrStaleDefinition means that a value proves the definition wrong, though it fits
// the table map. A layout bound with no candidates can still read the rows.
var ErrStaleDefinition = errors.New("the table's definition is out of date")

var errTooLong = errors.New("the value is longer than the column")

// Kind is the kind of a row event.
type Kind uint8

// The kinds of row event.
const (
	Insert Kind = iota
	Update
	PartialUpdate // an update in which JSON columns may be logged as edits
	Delete
)

// KindOf returns the kind of a type of event that IsRows.
func KindOf(t binlog.Type) Kind {
	switch t {
	case binlog.WriteRowsEvent, binlog.WriteRowsV1Event:
		return Insert
	case binlog.DeleteRowsEvent, binlog.DeleteRowsV1Event:
		return Delete
	case binlog.PartialUpdateEvent:
		return PartialUpdate
	default:
		return Update
	}
}

// EventLike returns the type of event for an insert, update or delete, in the version that another has.
func (k Kind) EventLike(other binlog.Type) binlog.Type {
	if other >= binlog.WriteRowsEvent {
		return [...]binlog.Type{
			Insert: binlog.WriteRowsEvent, Update: binlog.UpdateRowsEvent, Delete: binlog.DeleteRowsEvent,
		}[k]
	}
	return [...]binlog.Type{
		Insert: binlog.WriteRowsV1Event, Update: binlog.UpdateRowsV1Event, Delete: binlog.DeleteRowsV1Event,
	}[k]
}

// Change is what happened to one row. An insert has no Before, and a delete no After.
type Change struct {
	Before, After change.Row
	// Edits stand in for each JSON column that is logged as edits to a document
	// which the log does not hold. After lacks such a column.
	Edits []change.Edit
}

// Decode calls emit for each row of an event, and stops at emit's first error,
// which it returns as it is. body runs from the column count up to the checksum,
// and is not compressed. The caller owns each Change, and body is not retained.
func (l *Layout) Decode(kind Kind, body []byte, emit func(Change) error) error {
	d := decoders.Get().(*decoder)
	defer d.release()
	d.layout, d.kind, d.in = l, kind, binlog.Cursor{Rest: body}
	if err := d.readHeader(); err != nil {
		return err
	}
	if len(d.before)+len(d.after) == 0 {
		// A minimal image of a row of defaults has no columns, and so no bytes.
		if d.in.More() {
			return errors.New("the event has rows but no columns")
		}
		if kind == Insert {
			return emit(Change{After: change.Row{}})
		}
	}
	for row := 1; d.in.More(); row++ {
		changed, err := d.readRow()
		if err != nil {
			return fmt.Errorf("row %d: %w", row, err)
		}
		if err := emit(changed); err != nil {
			return err
		}
	}
	return nil
}

// decoder reads one event. It prints a whole row into one buffer, so that a row
// costs two allocations: its text and its fields.
type decoder struct {
	layout        *Layout
	kind          Kind
	in            binlog.Cursor
	before, after []*column // the columns that each image has

	text      []byte
	values    []printed
	documents map[*column][]byte // the before image's JSON, for a partial update
	edits     []change.Edit
	rows      rowvalue.Row // the two images, for Values
}

// printed is a value in decoder.text, which begins where the one before it ends.
type printed struct {
	column *column
	end    int
	null   bool
}

var decoders = sync.Pool{New: func() any { return &decoder{documents: map[*column][]byte{}} }}

func (d *decoder) release() {
	const largestKept = 1 << 20
	if cap(d.text) > largestKept {
		d.text = nil
	}
	clear(d.documents)
	d.in, d.edits = binlog.Cursor{}, nil
	decoders.Put(d)
}

func (d *decoder) readHeader() error {
	if d.kind > Delete {
		return fmt.Errorf("unknown kind %d of row event", d.kind)
	}
	if count := d.in.Packed(); d.in.Err == nil && count != uint64(len(d.layout.columns)) {
		return fmt.Errorf("the event has %d columns and its table map has %d", count, len(d.layout.columns))
	}
	d.before, d.after = d.before[:0], d.after[:0]
	if d.kind != Insert {
		d.before = d.readPresent(d.before)
	}
	if d.kind != Delete {
		d.after = d.readPresent(d.after)
	}
	if d.in.Err != nil {
		return fmt.Errorf("list of columns: %w", d.in.Err)
	}
	return nil
}

func (d *decoder) readPresent(columns []*column) []*column {
	present := readBitmap(&d.in, len(d.layout.columns))
	for i := range d.layout.columns {
		if present.has(i) {
			columns = append(columns, &d.layout.columns[i])
		}
	}
	return columns
}

func (d *decoder) readRow() (Change, error) {
	d.text, d.values, d.edits = d.text[:0], d.values[:0], nil
	var partial bitmap
	if d.kind == PartialUpdate {
		clear(d.documents)
	}
	if err := d.readImage(d.before, nil); err != nil {
		return Change{}, err
	}
	split := len(d.values)
	if d.kind == PartialUpdate {
		partial = d.readValueOptions()
	}
	if err := d.readImage(d.after, partial); err != nil {
		return Change{}, err
	}

	text, fields, start := string(d.text), make(change.Row, len(d.values)), 0
	for i, v := range d.values {
		fields[i] = change.Field{Name: v.column.name, Value: text[start:v.end], Null: v.null}
		start = v.end
	}
	changed := Change{Edits: d.edits}
	if d.kind != Insert {
		changed.Before = fields[:split:split]
	}
	if d.kind != Delete {
		changed.After = fields[split:]
	}
	return changed, nil
}

// readImage prints one image. partial says which JSON columns are logged as edits.
func (d *decoder) readImage(columns []*column, partial bitmap) error {
	nulls := readBitmap(&d.in, len(columns))
	if d.in.Err != nil {
		return d.in.Err
	}
	for i, c := range columns {
		var err error
		switch {
		case !nulls.has(i):
			err = d.readValue(c, partial)
		case !c.hidden:
			d.values = append(d.values, printed{column: c, end: len(d.text), null: true})
		}
		if err != nil {
			return fmt.Errorf("column %s: %w", c.name, err)
		}
	}
	return nil
}

func (d *decoder) readValue(c *column, partial bitmap) error {
	raw := c.take(&d.in)
	if d.in.Err != nil || c.hidden {
		return d.in.Err
	}
	if c.typ == typeJSON && d.kind == PartialUpdate {
		if partial.has(c.jsonIndex) {
			return d.applyEdits(c, raw)
		}
		d.documents[c] = raw
	}
	text, err := c.appendValue(d.text, raw)
	switch {
	case err == nil:
		d.keep(c, text)
	case c.typ == typeJSON && c.generated:
		// MySQL before 5.7.22 can log garbage for a virtual JSON column (bug 88791).
		return nil
	}
	return err
}

// keep takes text, which is d.text and one more value, as c's value.
func (d *decoder) keep(c *column, text []byte) {
	d.text = text
	d.values = append(d.values, printed{column: c, end: len(text)})
}
