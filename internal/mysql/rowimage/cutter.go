package rowimage

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// Cutter finds the rows and values in events whose images are whole, and decodes none. It never changes, so
// goroutines may share it.
type Cutter struct {
	columns []logged
	// count and present are the parts of the header of such an event.
	count, present []byte
}

// RawRow is one image, as it was logged.
type RawRow struct {
	Bytes []byte
	// Values has each column's part of Bytes, without its length. NULL is nil.
	Values [][]byte
}

// NewCutter returns nil if the map has another number of columns, or does not give the size of each value.
func NewCutter(m *TableMap, columns int) *Cutter {
	sizeless := func(c logged) bool { return c.typ == typeOldDecimal || c.typ.isOldTemporal() }
	if len(m.columns) != columns || slices.ContainsFunc(m.columns, sizeless) {
		return nil
	}
	c := &Cutter{columns: m.columns, count: []byte{byte(columns)}, present: bytes.Repeat([]byte{0xFF}, (columns+7)/8)}
	if columns > 250 {
		c.count = binary.LittleEndian.AppendUint16([]byte{0xFC}, uint16(columns))
	}
	return c
}

// Images returns what follows the header of an event's body. It reports false unless each image has every column.
func (c *Cutter) Images(kind Kind, body []byte) (images []byte, whole bool) {
	in := binlog.Cursor{Rest: body}
	whole = kind != PartialUpdate && in.Packed() == uint64(len(c.columns)) && c.allPresent(&in) &&
		(kind != Update || c.allPresent(&in))
	return in.Rest, whole && in.Err == nil
}

func (c *Cutter) allPresent(in *binlog.Cursor) bool {
	present := readBitmap(in, len(c.columns))
	for i := range c.columns {
		if !present.has(i) {
			return false
		}
	}
	return true
}

// Cut puts the first of some images in row, and returns the others. It reports false if that one is cut short.
func (c *Cutter) Cut(images []byte, row *RawRow) (rest []byte, ok bool) {
	in := binlog.Cursor{Rest: images}
	nulls := readBitmap(&in, len(c.columns))
	row.Values = row.Values[:0]
	for i := range c.columns {
		var value []byte
		if !nulls.has(i) {
			value = c.columns[i].take(&in)
		}
		row.Values = append(row.Values, value)
	}
	row.Bytes = images[:len(images)-len(in.Rest)]
	return in.Rest, in.Err == nil
}

// AppendHeader begins the body of an event with whole images.
func (c *Cutter) AppendHeader(out []byte, kind Kind) []byte {
	out = append(append(out, c.count...), c.present...)
	if kind == Update {
		out = append(out, c.present...)
	}
	return out
}

// AppendKey appends bytes that are equal only if those of the columns are, and that sort much as an index does.
func (c *Cutter) AppendKey(out []byte, row *RawRow, columns []int) []byte {
	for _, i := range columns {
		out = append(out, row.Values[i]...)
		if typ := c.columns[i].typ; typ.isInteger() || typ == typeDate {
			slices.Reverse(out[len(out)-len(row.Values[i]):])
		}
	}
	for _, i := range columns { // Lengths keep the parts apart, and come last so as not to decide the order.
		if c.columns[i].prefix > 0 {
			out = binary.BigEndian.AppendUint32(out, uint32(len(row.Values[i])))
		}
	}
	return out
}
