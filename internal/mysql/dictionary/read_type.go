package dictionary

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// columnSpec is a column as a statement gives it, before defaults are applied.
type columnSpec struct {
	engine.Column
	// collate is the name in its COLLATE clause.
	collate string
	// saysNull marks one that is declared NULL in so many words, and saysStored one that is STORED.
	saysNull, saysStored bool
	// rawLabels holds, by their index, the labels that were given as bytes.
	rawLabels map[int][]byte
}

// dataType reads a type and its size or labels.
func (r *reader) dataType(c *columnSpec) {
	c.Length, c.Scale = -1, -1
	d, word := r.Dialect(), strings.ToLower(r.name())
	if r.Accept(".") { // MariaDB's mariadb_schema.date means DATE whatever the mode.
		d.SQLMode &^= sqltext.ModeOracle | sqltext.ModeMaxDB
		d.SQLMode |= map[string]uint64{"oracle_schema": sqltext.ModeOracle, "maxdb_schema": sqltext.ModeMaxDB}[word]
		word = strings.ToLower(r.name())
	}
	c.Type = r.baseType(word, d, c)
	if !slices.Contains(baseTypes, c.Type) {
		r.expected("a known type for column " + sqltext.QuoteName(c.Name))
	}
	switch {
	case hasLabels(c.Column):
		r.list(func() { r.label(c) })
	case r.Accept("("):
		c.Length = r.number()
		if r.Accept(",") {
			c.Scale = r.number()
		}
		r.expect(")")
	}
	c.applySize(d)
}

func (r *reader) baseType(word string, d sqltext.Dialect, c *columnSpec) string {
	switch word {
	case "bool", "boolean":
		c.Length = 1
		return "tinyint"
	case "serial":
		c.Unsigned = true
		return "bigint"
	case "national", "nchar", "nvarchar":
		c.Charset = "utf8mb3"
		r.AcceptAny("CHAR", "CHARACTER")
		if r.AcceptAny("VARCHAR", "VARCHARACTER", "VARYING") || word == "nvarchar" {
			return "varchar"
		}
		return "char"
	case "char", "character":
		if r.Accept("VARYING") {
			return "varchar"
		}
	case "long":
		if r.Accept("VARBINARY") {
			return "mediumblob"
		}
		return "mediumtext"
	case "json":
		if d.MariaDB {
			c.Charset, c.collate = "utf8mb4", "utf8mb4_bin"
			return "longtext"
		}
	}
	if base := r.typeByMode(word, d); base != "" {
		return base
	}
	if base, ok := synonyms[word]; ok {
		return base
	}
	return word
}

// typeByMode resolves the names whose meaning depends on sql_mode.
func (r *reader) typeByMode(word string, d sqltext.Dialect) string {
	oracle := d.MariaDB && d.Has(sqltext.ModeOracle)
	switch {
	case word == "real" && d.Has(sqltext.ModeRealAsFloat):
		return "float"
	case word == "real", word == "number" && !r.Is("("):
		return "double"
	case word == "double":
		r.Accept("PRECISION")
	case word == "number":
		return "decimal"
	case word == "date" && oracle, word == "timestamp" && d.Has(sqltext.ModeMaxDB):
		return "datetime"
	case word == "blob" && oracle && !r.Is("("):
		return "longblob"
	}
	return ""
}

// applySize handles the sizes that choose a type. That of a TEXT waits for the character set.
func (c *columnSpec) applySize(d sqltext.Dialect) {
	const floatBits = 24
	if c.Length == 0 && (c.Type == "text" || c.Type == "blob") && !d.MySQLSince(80000) {
		c.Length = -1
	}
	switch {
	case c.Type == "float" && c.Scale < 0:
		if c.Length > floatBits {
			c.Type = "double"
		}
		c.Length = -1
	case c.Type == "blob" && c.Length >= 0:
		c.Type, c.Length = blobTypes[sizeClass(int64(c.Length))], -1
	case c.Length == 0 && slices.Contains(integerTypes, c.Type):
		c.Length = -1
	}
}

func (r *reader) label(c *columnSpec) {
	if raw, ok := r.Bytes(); ok {
		if c.rawLabels == nil {
			c.rawLabels = map[int][]byte{}
		}
		c.rawLabels[len(c.Labels)] = raw
		c.Labels = append(c.Labels, "")
		r.Next()
		return
	}
	label, ok := r.Value()
	if !ok {
		r.expected("a label")
	}
	c.Labels = append(c.Labels, label)
}

// inherited stands for the word DEFAULT in place of a character set.
const inherited = "default"

// charsetClause reads CHARACTER SET or COLLATE if one comes next. Either gives a character set's name.
func (r *reader) charsetClause(name, collate *string) bool {
	collation := r.Accept("COLLATE")
	if !collation && !r.Accept("CHARSET") && !r.Accept("CHARACTER", "SET") && !r.Accept("CHAR", "SET") {
		return false
	}
	r.Accept("=")
	value, ok := r.Value()
	if !ok {
		r.expected("a character set")
	}
	value = strings.ToLower(value)
	if collation {
		*collate = value
		// MariaDB's uca1400 collations apply to whatever the character set is.
		value, _, _ = strings.Cut(value, "_")
		if value == "uca1400" || value == inherited {
			return true
		}
	}
	*name = canonicalCharset(value)
	return true
}

func canonicalCharset(name string) string {
	name = strings.ToLower(name)
	if name == "utf8" {
		return "utf8mb3"
	}
	return name
}
