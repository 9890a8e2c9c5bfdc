package rowimage

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage/jsonb"
)

// Layout is a table map joined to a definition: all that decoding needs, worked
// out once. It is never modified, so goroutines may share it.
type Layout struct {
	// Key names the columns of the primary key.
	Key []string
	// Unresolved says that neither the log nor a candidate defines the table in full.
	Unresolved bool
	// Presumed says that the character set of some text is yet to be confirmed.
	Presumed bool
	// Table is the candidate that was taken, or nil.
	Table *engine.Table

	columns     []column
	jsonColumns int
}

// column is all that is known of a column, from the log and the definition together.
type column struct {
	storage
	name     string
	place    int
	hidden   bool // the server added it for its own use
	unsigned bool
	digits   int    // the width that ZEROFILL pads to, or that of a YEAR
	charset  string // "" if unknown
	presumed bool   // the character set may be another
	labels   []string
	plugin   string // uuid, inet4 or inet6

	generated bool
	mariaDB   bool
	jsonStyle jsonb.Style
	jsonIndex int // its place among the JSON columns
}

// Bind joins m to the first candidate that fits it. Whatever the log says wins,
// and the candidate supplies the rest. With no candidate that fits and no names in
// the log, columns are named "@1", "@2" and so on, and the layout is Unresolved.
func Bind(m *TableMap, candidates []*engine.Table) *Layout {
	l := &Layout{columns: make([]column, len(m.columns))}
	if i := slices.IndexFunc(candidates, m.fits); i >= 0 {
		l.Table = candidates[i]
	}
	style := jsonb.MySQL8
	if m.predatesMySQL8() {
		style = jsonb.MySQL57
	}
	for i := range l.columns {
		c := &l.columns[i]
		*c = m.columns[i].column()
		c.place, c.mariaDB = i, m.mariaDB
		switch {
		case l.Table == nil:
			// Not even full metadata gives the precision of MariaDB's old temporal formats.
			l.Unresolved = l.Unresolved || !m.hasNames || (m.mariaDB && c.typ.isOldTemporal())
		case i < len(l.Table.Columns):
			c.presumed = c.charset == "" && l.Table.Presumed != "" && l.Table.Columns[i].Charset == l.Table.Presumed
			l.Presumed = l.Presumed || c.presumed
			c.define(&l.Table.Columns[i])
		default:
			c.hidden = true
		}
		if c.name == "" {
			c.name = "@" + strconv.Itoa(i+1)
		}
		if c.typ == typeJSON {
			c.jsonStyle, c.jsonIndex = style, l.jsonColumns
			l.jsonColumns++
		}
	}
	if l.Table == nil && m.hasNames {
		for i := len(m.columns) - 1; i > 0 && m.mayBeHidden(&m.columns[i]); i-- {
			l.columns[i].hidden = true
		}
	}
	l.Key = l.keyNames(m)
	return l
}

func (c *logged) column() column {
	known := column{
		storage: c.storage, name: c.name, unsigned: c.unsigned, charset: c.charset, hidden: c.typ == typeArray,
	}
	labelCharset := c.charset
	if labelCharset == binaryCharset {
		labelCharset = "utf8mb4" // A label is a name, even in a binary column.
	}
	for _, label := range c.labels {
		known.labels = append(known.labels, string(appendText(nil, labelCharset, []byte(label))))
	}
	return known
}

// zerofillDigits is the display width of an unsigned integer that declares none.
var zerofillDigits = map[columnType]int{typeTiny: 3, typeShort: 5, typeInt24: 8, typeLong: 10, typeLongLong: 20}

// define adds what the log lacks, from a definition that fits.
func (c *column) define(def *engine.Column) {
	const widestDisplay = 255
	c.name = cmp.Or(c.name, def.Name)
	c.charset = cmp.Or(c.charset, charsetOf(def))
	c.unsigned = def.Unsigned || def.Zerofill
	c.decimal.Zerofill = def.Zerofill
	c.generated = def.Generated
	if c.labels == nil {
		c.labels = def.Labels
	}
	switch {
	case c.typ.isInteger() && def.Zerofill:
		c.digits = cmp.Or(min(max(def.Length, 0), widestDisplay), zerofillDigits[c.typ])
	case c.typ == typeYear:
		c.digits = def.Length
	case c.typ.isOldTemporal() && def.Length > 0:
		c.length, c.size = def.Length, hiresSizes[c.typ][def.Length]
	case pluginSizes[def.Type] > 0:
		c.plugin = def.Type
	}
}

func (l *Layout) keyNames(m *TableMap) []string {
	var names []string
	for _, i := range m.key {
		names = append(names, l.columns[i].name)
	}
	if names != nil || l.Table == nil {
		return names
	}
	// A key may spell its columns in another case than the rows do.
	for _, name := range l.Table.PrimaryKey {
		if i := slices.IndexFunc(l.columns, func(c column) bool { return strings.EqualFold(c.name, name) }); i >= 0 {
			name = l.columns[i].name
		}
		names = append(names, name)
	}
	return names
}
