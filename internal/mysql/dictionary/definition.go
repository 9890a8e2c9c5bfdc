package dictionary

import (
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/charset"
)

// definition is all that is known of a table: what a Table holds, and what is needed
// to follow the next statement. It is never modified once it is part of a version.
type definition struct {
	// columns leave out those that system versioning implies.
	columns     []engine.Column
	primaryKey  []string
	indexes     []index
	foreignKeys []engine.ForeignKey
	// charset is the default for new columns. It and engine are empty when unknown.
	charset, engine string
	collation       change.Collation
	// presumed is as in Table.
	presumed string
	// hashesLongKeys says that the server backs a long unique key with a hidden column.
	hashesLongKeys bool
	versioned      bool
	// rowEnd is the column declared AS ROW END, if there is one.
	rowEnd string
	period period
}

// period is MariaDB's application-time period, which a key can name in place of its columns.
type period struct{ name, start, end string }

// index is any index but the primary key.
type index struct {
	name         string
	parts        []keyPart
	unique, hash bool
	// special is FULLTEXT, SPATIAL or VECTOR.
	special string
	// hidden counts the parts that are expressions. For an index that is known only
	// from the statement that dropped it, this is the most that it can have hidden.
	hidden int
}

type keyPart struct {
	column     string
	prefix     int
	descending bool
}

func (i index) published() engine.Index {
	published := engine.Index{Name: i.name, Kind: i.special}
	if i.unique {
		published.Kind = "UNIQUE"
	}
	for _, part := range i.parts {
		published.Parts = append(published.Parts,
			engine.IndexPart{Column: part.column, Prefix: part.prefix, Descending: part.descending})
	}
	return published
}

func (def *definition) clone() *definition {
	c := *def
	c.columns, c.primaryKey = slices.Clone(def.columns), slices.Clone(def.primaryKey)
	c.indexes, c.foreignKeys = slices.Clone(def.indexes), slices.Clone(def.foreignKeys)
	return &c
}

func findColumn(columns []engine.Column, name string) int {
	return slices.IndexFunc(columns, func(c engine.Column) bool { return strings.EqualFold(c.Name, name) })
}

func (def *definition) findIndex(name string) int {
	return slices.IndexFunc(def.indexes, func(i index) bool { return strings.EqualFold(i.name, name) })
}

func (def *definition) findForeignKey(name string) int {
	return slices.IndexFunc(def.foreignKeys, func(k engine.ForeignKey) bool { return strings.EqualFold(k.Name, name) })
}

// addIndex names an index that has no name as a server does: after its first part.
func (def *definition) addIndex(i index) {
	if i.name == "" {
		stem := "functional_index"
		if len(i.parts) > 0 && i.parts[0].column != "" {
			stem = i.parts[0].column
		}
		i.name = stem
		for n := 2; def.findIndex(i.name) >= 0 || strings.EqualFold(i.name, "PRIMARY"); n++ {
			i.name = stem + "_" + strconv.Itoa(n)
		}
	}
	def.indexes = append(def.indexes, i)
}

// generatedKeyPrefix begins the name that InnoDB gives to a foreign key that has none.
func generatedKeyPrefix(table change.TableName) string { return table.Table + "_ibfk_" }

func (def *definition) lastGeneratedKey(table change.TableName) (last int) {
	for _, key := range def.foreignKeys {
		if suffix, ok := strings.CutPrefix(key.Name, generatedKeyPrefix(table)); ok {
			n, _ := strconv.Atoi(suffix)
			last = max(last, n)
		}
	}
	return last
}

// table returns what decoding needs.
func (def *definition) table() *engine.Table {
	t := &engine.Table{Columns: def.columns, Versioned: def.versioned, Presumed: def.presumed}
	rowEnd := def.rowEnd
	if def.versioned && rowEnd == "" {
		rowEnd = "row_end"
		t.Columns = slices.Concat(def.columns, []engine.Column{versioningColumn("row_start"), versioningColumn(rowEnd)})
	}
	for _, name := range def.primaryKey {
		if def.period.name != "" && strings.EqualFold(name, def.period.name) {
			addToKey(t, def.period.end)
			name = def.period.start
		}
		addToKey(t, name)
	}
	if def.versioned && len(t.PrimaryKey) > 0 {
		addToKey(t, rowEnd)
	}
	for _, i := range def.indexes {
		t.Hidden += i.hidden
		t.Indexes = append(t.Indexes, i.published())
		if def.hashesLongKeys && i.unique && (i.hash || def.mayBeLong(i)) {
			t.Hidden++
		}
	}
	if len(def.foreignKeys) > 0 {
		t.ForeignKeys = def.foreignKeys
	}
	return t
}

// addToKey spells a column as its definition does.
func addToKey(t *engine.Table, name string) {
	if i := findColumn(t.Columns, name); i >= 0 && !slices.Contains(t.PrimaryKey, t.Columns[i].Name) {
		t.PrimaryKey = append(t.PrimaryKey, t.Columns[i].Name)
	}
}

func versioningColumn(name string) engine.Column {
	return engine.Column{Name: name, Type: "timestamp", Length: 6, Scale: -1, Invisible: true, Generated: true}
}

// mayBeLong reports whether a key may be more than the engine can index as it is.
func (def *definition) mayBeLong(i index) bool {
	const longestFixedValue, myISAMLimit, innoDBLimit = 32, 1000, 3072
	bytes := 0
	for _, part := range i.parts {
		at := findColumn(def.columns, part.column)
		if at < 0 {
			continue
		}
		c := def.columns[at]
		length, width := part.prefix, 1
		if length <= 0 {
			length = c.Length
		}
		if hasCharset(c) {
			_, width = widthRange(c.Charset)
		}
		switch {
		case length <= 0 && (isText(c) || isBlob(c) || c.Type == "geometry"):
			return true
		case hasCharset(c) || isBlob(c) || c.Type == "binary" || c.Type == "varbinary":
			bytes += max(length, longestFixedValue) * width
		default:
			bytes += longestFixedValue
		}
	}
	return bytes > innoDBLimit || bytes > myISAMLimit && def.engine != "innodb"
}

// widthRange bounds the bytes that a character set reserves for a character.
func widthRange(name string) (least, most int) {
	if name == "binary" {
		return 1, 1
	}
	if _, width := charset.Width(name); width > 0 {
		return width, width
	}
	return 1, 4
}

// agrees reports whether two definitions say the same of a table's rows. What the
// first does not know agrees with anything.
func (def *definition) agrees(other *definition) bool {
	return slices.EqualFunc(def.columns, other.columns, columnsAgree) &&
		def.versioned == other.versioned && strings.EqualFold(def.rowEnd, other.rowEnd)
}

func columnsAgree(c, other engine.Column) bool {
	length, scale := sizeOf(c)
	otherLength, otherScale := sizeOf(other)
	// Servers differ on printing a display width, which changes a value only under ZEROFILL.
	cosmetic := (slices.Contains(integerTypes, c.Type) || c.Type == "year") && (!c.Zerofill || length <= 0)
	return strings.EqualFold(c.Name, other.Name) && c.Type == other.Type &&
		(cosmetic || length == otherLength && scale == otherScale) &&
		c.Unsigned == other.Unsigned && c.Zerofill == other.Zerofill && c.Generated == other.Generated &&
		(c.Charset == "" || c.Charset == other.Charset) && slices.Equal(c.Labels, other.Labels)
}

// withoutPresumption forgets the character sets that are only presumed, for a reading to fill them in.
func (def *definition) withoutPresumption() *definition {
	if def.presumed == "" {
		return def
	}
	def = def.clone()
	for i, c := range def.columns {
		if c.Charset == def.presumed {
			def.columns[i].Charset = ""
		}
	}
	if def.charset == def.presumed {
		def.charset = ""
	}
	def.presumed = ""
	return def
}

// adds reports whether a definition tells anything that the known one does not.
func (def *definition) adds(known *definition) bool {
	sameDetails := func(a, b engine.Column) bool {
		return a.Name == b.Name && a.Charset == b.Charset && a.Invisible == b.Invisible
	}
	return known.presumed != "" || !known.agrees(def) || !slices.EqualFunc(known.columns, def.columns, sameDetails) ||
		def.charset != "" && def.charset != known.charset ||
		!slices.Equal(def.table().PrimaryKey, known.table().PrimaryKey) ||
		len(def.foreignKeys) != len(known.foreignKeys) ||
		slices.ContainsFunc(def.foreignKeys, func(key engine.ForeignKey) bool {
			i := known.findForeignKey(key.Name)
			return i < 0 || !sameReference(key, known.foreignKeys[i])
		})
}

func sameReference(k, other engine.ForeignKey) bool {
	return k.Parent == other.Parent && k.OnDelete == other.OnDelete && k.OnUpdate == other.OnUpdate &&
		slices.EqualFunc(k.Columns, other.Columns, strings.EqualFold) &&
		slices.EqualFunc(k.ParentColumns, other.ParentColumns, strings.EqualFold)
}
