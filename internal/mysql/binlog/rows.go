package binlog

import (
	"encoding/binary"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// StatementEnd is the flag of a statement's last row event. At it, a server closes
// the statement's tables and forgets their table maps.
const StatementEnd = 0x01

// Flags of a row event that bear on foreign keys.
const (
	// NoForeignKeyChecks also means that nothing cascades.
	NoForeignKeyChecks = 0x02
	noUniqueChecks     = 0x04
	// cascadesLogged is set by MySQL from 9.6 on.
	cascadesLogged = 0x10
)

// tableIDSize is the width of the id that begins a table map and a row event.
const tableIDSize = 6

// TableMap gives a number to a table, for the row events of one statement.
type TableMap struct {
	ID uint64
	// Definition is the rest of the event: the table's name and its column types.
	Definition []byte
}

// TableMap parses a TableMapEvent.
func (e Event) TableMap() (TableMap, error) {
	c := Cursor{Rest: e.Body}
	m := TableMap{ID: c.Uint(tableIDSize)}
	c.Take(2)
	m.Definition = c.Rest
	return m, e.damaged(c.Err)
}

// Name returns the table's name. It is empty if the event is cut short.
func (m TableMap) Name() change.TableName {
	c := Cursor{Rest: m.Definition}
	database := c.short()
	c.Take(1)
	return change.TableName{Database: database, Table: c.short()}
}

// Rows is an event of row images.
type Rows struct {
	TableID uint64
	Flags   uint16
	// CascadesLogged says that the log has whatever foreign keys did to the rows of child tables.
	CascadesLogged bool
	// Images begins with the count of columns and the bitmaps of those present.
	Images []byte
}

// Rows parses an event whose type IsRows.
func (e Event) Rows() (Rows, error) {
	c := Cursor{Rest: e.Body}
	rows := e.rowsHeader(&c)
	rows.Images, rows.CascadesLogged = c.Rest, !e.Format.MariaDB && rows.Flags&cascadesLogged != 0
	return rows, e.damaged(c.Err)
}

// StandbyFlags returns the flags to apply the rows under, without StatementEnd. Where the log has the children's
// rows, a standby's own cascade could only add to them: MySQL 9.6 keeps the children of a replaced row.
func (r Rows) StandbyFlags() uint16 {
	if r.CascadesLogged {
		r.Flags |= NoForeignKeyChecks
	}
	return r.Flags &^ StatementEnd
}

// WithoutForeignKeys turns those off in the flags of a row event, and unique checks on. With both off, MariaDB would
// lock an empty table for a bulk load.
func WithoutForeignKeys(flags uint16) uint16 { return flags&^noUniqueChecks | NoForeignKeyChecks }

// IsPlaceholder reports whether the event has no table, and only ends a statement.
func (r Rows) IsPlaceholder() bool {
	return r.TableID == 1<<(8*tableIDSize)-1 || r.TableID == 1<<32-1 && len(r.Images) <= 3
}

func (e Event) rowsHeader(c *Cursor) Rows {
	rows := Rows{TableID: c.Uint(tableIDSize), Flags: uint16(c.Uint(2))}
	if e.Type >= WriteRowsEvent {
		c.Take(c.Int(2) - 2) // The length of the extra data counts itself.
	}
	return rows
}

// skipRowsPrefix moves c to the first row image.
func (e Event) skipRowsPrefix(c *Cursor) {
	e.rowsHeader(c)
	bitmap := int((c.Packed() + 7) / 8)
	c.Take(bitmap)
	if e.Type == UpdateRowsV1Event || e.Type == UpdateRowsEvent {
		c.Take(bitmap)
	}
}

// AppendRenumbered appends a table map or row event without a checksum, and under another table id.
func (e Event) AppendRenumbered(out []byte, tableID uint64) []byte {
	header := e.Header
	header.Size = uint32(HeaderSize + len(e.Body))
	out = header.Append(out)
	out = binary.LittleEndian.AppendUint64(out, tableID)[:len(out)+tableIDSize]
	return append(out, e.Body[tableIDSize:]...)
}

// AppendRowsBody appends the body of a row event with no table id and no flags.
func AppendRowsBody(out []byte, t Type, images []byte) []byte {
	out = append(out, make([]byte, tableIDSize+2)...)
	if t >= WriteRowsEvent {
		out = append(out, 2, 0) // No extra data.
	}
	return append(out, images...)
}

// SetRowsHeader overwrites the table id and the flags that the body of a row event begins with.
func SetRowsHeader(body []byte, tableID uint64, flags uint16) {
	binary.LittleEndian.PutUint64(body, tableID|uint64(flags)<<(8*tableIDSize))
}

// SetRowsFlags overwrites the flags of the row event that raw begins with, or is the first fragment of.
func SetRowsFlags(raw []byte, flags uint16) {
	if body := rowsBody(raw); body != nil {
		binary.LittleEndian.PutUint16(body[tableIDSize:], flags)
	}
}

// OriginalSQL returns the statement in a RowsQueryEvent or an AnnotateEvent.
func (e Event) OriginalSQL() []byte {
	if e.Type == RowsQueryEvent && len(e.Body) > 0 {
		return e.Body[1:] // The length byte overflows, so servers ignore it too.
	}
	return e.Body
}
