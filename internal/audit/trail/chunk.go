package trail

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// A chunk is a run of one transaction's records. It begins with their time, position
// and GTID. Each record then has a byte of the flags below, and the parts that they
// name, in this order. What a record shares with the one before it is not repeated.
const (
	hasHead   = 1 << iota // op, database, table and key
	hasSQL                // the statement
	hasExtras             // the rare fields, as JSON
	hasBefore
	hasAfter
	hasStamp // the read time and the actor; it comes first
)

// A row is a count of fields, a byte that says whether their names follow or are the
// last row's, and the values. A value is one of these tags, or its length plus firstLength.
const (
	nullValue = iota
	sameValue // as in the row before
	firstLength
)

var errDamagedChunk = errors.New("the trail is damaged; delete its folder, and it will be rebuilt from the archive")

type extras struct {
	Edits      []change.Edit      `json:"edits,omitempty"`
	Tables     []change.TableName `json:"tables,omitempty"`
	Context    change.Row         `json:"context,omitempty"`
	Cascades   []change.TableName `json:"cascades,omitempty"`
	Unresolved bool               `json:"unresolved,omitempty"`
	Note       string             `json:"note,omitempty"`
	Renames    []change.Rename    `json:"renames,omitempty"`
	Masked     []string           `json:"masked,omitempty"`
	Erased     change.Erased      `json:"erased,omitempty"`
}

type chunkWriter struct {
	data    []byte
	last    change.Record
	lastRow change.Row
}

func (w *chunkWriter) reset() {
	*w = (chunkWriter{data: w.data[:0]})
	if cap(w.data) > batchBytes {
		w.data = nil
	}
}

func (w *chunkWriter) add(r change.Record) error {
	if len(w.data) == 0 {
		w.data = pack.String(pack.String(pack.Uint(w.data, uint64(r.Time.UnixMicro())), r.Position), r.GTID)
	}
	flagsAt := len(w.data)
	w.data = append(w.data, 0)
	has := func(flag byte, present bool) bool {
		if present {
			w.data[flagsAt] |= flag
		}
		return present
	}
	if has(hasStamp, !r.ReadAt.Equal(w.last.ReadAt) || r.Actor != w.last.Actor) {
		w.data = pack.Uint(w.data, uint64(r.ReadAt.UnixMicro()))
		for _, field := range []string{r.Actor.Account, r.Actor.Host, r.Actor.Program, r.Actor.Evidence} {
			w.data = pack.String(w.data, field)
		}
	}
	if has(hasHead, r.Op != w.last.Op || r.Table != w.last.Table || r.Database != w.last.Database ||
		!slices.Equal(r.Key, w.last.Key)) {
		w.data = pack.Uint(pack.String(pack.String(pack.String(w.data, string(r.Op)), r.Database), r.Table),
			uint64(len(r.Key)))
		for _, column := range r.Key {
			w.data = pack.String(w.data, column)
		}
	}
	if has(hasSQL, r.SQL != w.last.SQL) {
		w.data = pack.String(w.data, r.SQL)
	}
	if has(hasExtras, len(r.Edits)+len(r.Tables)+len(r.Context)+len(r.Cascades)+len(r.Renames)+len(r.Masked) > 0 ||
		r.Unresolved || r.Note != "" || r.Erased != "") {
		rare := extras{r.Edits, r.Tables, r.Context, r.Cascades, r.Unresolved, r.Note, r.Renames, r.Masked, r.Erased}
		encoded, err := json.Marshal(rare)
		if err != nil {
			return err
		}
		w.data = pack.String(w.data, string(encoded))
	}
	if has(hasBefore, r.Before != nil) {
		w.addRow(r.Before)
	}
	if has(hasAfter, r.After != nil) {
		w.addRow(r.After)
	}
	w.last = r
	return nil
}

func (w *chunkWriter) addRow(row change.Row) {
	sameNames := slices.EqualFunc(row, w.lastRow, func(a, b change.Field) bool { return a.Name == b.Name })
	w.data = pack.Uint(w.data, uint64(len(row)))
	if sameNames {
		w.data = append(w.data, 0)
	} else {
		w.data = append(w.data, 1)
		for _, field := range row {
			w.data = pack.String(w.data, field.Name)
		}
	}
	for i, field := range row {
		switch {
		case field.Null:
			w.data = append(w.data, nullValue)
		case sameNames && field == w.lastRow[i]:
			w.data = append(w.data, sameValue)
		default:
			w.data = append(pack.Uint(w.data, uint64(len(field.Value))+firstLength), field.Value...)
		}
	}
	w.lastRow = row
}

type chunkReader struct {
	in      *pack.Reader
	last    change.Record
	lastRow change.Row
}

func newChunkReader(data []byte, source string) *chunkReader {
	in := pack.NewReader(data)
	return &chunkReader{in: in, last: change.Record{
		Source: source, Time: time.UnixMicro(int64(in.Uint())).UTC(), Position: in.Text(), GTID: in.Text(),
		Actor: change.Nobody,
	}}
}

func (c *chunkReader) next() (change.Record, error) {
	flags := c.in.Byte()
	if flags&hasStamp != 0 {
		if readAt := time.UnixMicro(int64(c.in.Uint())).UTC(); !readAt.IsZero() {
			c.last.SetReadAt(readAt)
		}
		c.last.Actor = change.Actor{
			Account: c.in.Text(), Host: c.in.Text(), Program: c.in.Text(), Evidence: c.in.Text(),
		}
	}
	if flags&hasHead != 0 {
		c.last.Op, c.last.Database, c.last.Table, c.last.Key = change.Op(c.in.Text()), c.in.Text(), c.in.Text(), nil
		for range c.in.Count() {
			c.last.Key = append(c.last.Key, c.in.Text())
		}
	}
	if flags&hasSQL != 0 {
		c.last.SQL = c.in.Text()
	}
	r := c.last
	if flags&hasExtras != 0 {
		var rare extras
		if err := json.Unmarshal([]byte(c.in.Text()), &rare); err != nil {
			return r, errDamagedChunk
		}
		r.Edits = rare.Edits
		r.Tables = rare.Tables
		r.Context = rare.Context
		r.Cascades = rare.Cascades
		r.Unresolved = rare.Unresolved
		r.Note = rare.Note
		r.Renames, r.Masked, r.Erased = rare.Renames, rare.Masked, rare.Erased
	}
	if flags&hasBefore != 0 {
		r.Before = c.row()
	}
	if flags&hasAfter != 0 {
		r.After = c.row()
	}
	if c.in.Failed() {
		return r, errDamagedChunk
	}
	return r, nil
}

func (c *chunkReader) row() change.Row {
	row := make(change.Row, c.in.Count())
	if c.in.Byte() == 0 {
		copy(row, c.lastRow)
	} else {
		for i := range row {
			row[i].Name = c.in.Text()
		}
	}
	for i := range row {
		switch tag := c.in.Uint(); tag {
		case sameValue:
		case nullValue:
			row[i].Value, row[i].Null = "", true
		default:
			row[i].Value, row[i].Null = c.in.Take(tag-firstLength), false
		}
	}
	c.lastRow = row
	return row
}
