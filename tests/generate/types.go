package generate

import (
	"fmt"
	"strings"

	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// dataType is a column's type, and a source of values for it.
type dataType struct {
	sql    string
	family family
	value  func() string
	// keyable types can be in an index whole, and have enough values for a unique one.
	keyable bool
	// large types are stored apart from the row, and take no literal default.
	large bool
}

// family groups the types that ALTER TABLE is asked to convert between.
type family int

const (
	numbers family = iota
	times
	durations
	texts
	bytes
	choices
	documents
	others
)

func (g *generator) anyType() dataType {
	return g.typeOf(pick(g, numbers, numbers, numbers, times, times, durations, texts, texts, texts, bytes, choices,
		documents, others))
}

func (g *generator) typeOf(f family) dataType {
	t := []func() dataType{
		numbers: g.numberType, times: g.timeType, durations: g.durationType, texts: g.textType, bytes: g.bytesType,
		choices: g.choiceType, documents: g.documentType, others: g.otherType,
	}[f]()
	t.family = f
	return t
}

func (g *generator) numberType() dataType {
	sign := pick(g, "", "", "", " UNSIGNED", " UNSIGNED", " ZEROFILL")
	switch g.IntN(8) {
	case 0, 1:
		precision := pick(g, 1, 9, 10, 18, 65, 1+g.IntN(65))
		scale := g.IntN(min(precision, 30) + 1)
		name := pick(g, "DECIMAL", "NUMERIC", "DEC")
		return dataType{sql: fmt.Sprintf("%s(%d,%d)%s", name, precision, scale, sign), keyable: precision > 3,
			value: func() string { return g.decimal(precision, scale) }}
	case 2, 3:
		return dataType{
			sql: pick(g, "FLOAT", "DOUBLE", "REAL", "FLOAT(30)", "FLOAT(7,3)", "DOUBLE PRECISION", "DOUBLE(20,5)",
				"FLOAT UNSIGNED"), value: g.float,
		}
	case 4:
		width := pick(g, 1, 8, 9, 64, 1+g.IntN(64))
		return dataType{sql: fmt.Sprintf("BIT(%d)", width), keyable: width > 8,
			value: func() string {
				return fmt.Sprintf("b'%b'", pick(g, 0, ^uint64(0), g.Uint64(), g.Uint64())>>(64-width))
			}}
	}
	name := pick(g, "TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT", "INTEGER(4)", "INT8", "MIDDLEINT")
	return dataType{sql: name + sign, value: g.integer, keyable: strings.HasPrefix(name, "BIG")}
}

func (g *generator) precision() string { return pick(g, "", fmt.Sprintf("(%d)", g.IntN(7)), "(6)") }

func (g *generator) durationType() dataType {
	return dataType{sql: "TIME" + g.precision(), value: g.duration, keyable: true}
}

func (g *generator) timeType() dataType {
	fraction := g.precision()
	return pick(g,
		dataType{sql: "DATE", value: func() string { return literal(g.date()) }, keyable: true},
		dataType{
			sql: "DATETIME" + fraction, value: func() string {
				return literal(g.date() + " " + g.clock())
			}, keyable: true,
		},
		dataType{sql: "TIMESTAMP" + fraction, value: g.timestamp},
		dataType{sql: "YEAR", value: func() string { return fmt.Sprint(pick(g, 0, 1901, 2155, 1901+g.IntN(255))) }})
}

func (g *generator) textType() dataType {
	charset := ""
	if !g.oneIn(3) {
		charset = " CHARACTER SET " + g.charset() + pick(g, "", "", " BINARY")
	}
	if g.oneIn(3) {
		name := pick(g, "TINYTEXT", "TEXT", "MEDIUMTEXT", "LONGTEXT", "TEXT(100)", "LONG VARCHAR")
		return dataType{sql: name + g.compressed() + charset, value: func() string { return g.text(2000) }, large: true}
	}
	length := pick(g, 0, 1, 10, 20, 63, 64, 85, 86, 255)
	name := pick(g, "CHAR", "VARCHAR", "VARCHAR", "CHARACTER VARYING")
	if charset == "" && g.oneIn(5) {
		name = "NATIONAL " + name
	}
	return dataType{sql: fmt.Sprintf("%s(%d)%s", name, length, charset), keyable: length >= 10 && length <= 64,
		value: func() string { return g.text(length) }}
}

func (g *generator) bytesType() dataType {
	if g.oneIn(2) {
		name := pick(g, "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB", "BLOB(300)")
		return dataType{sql: name + g.compressed(), value: func() string { return g.bytes(600) }, large: true}
	}
	length := pick(g, 0, 1, 4, 16, 255)
	return dataType{sql: fmt.Sprintf("%s(%d)", pick(g, "BINARY", "VARBINARY"), length), keyable: length == 16,
		value: func() string { return g.bytes(length) }}
}

func (g *generator) compressed() string {
	if g.isMariaDB() && g.oneIn(3) {
		return " COMPRESSED"
	}
	return ""
}

func (g *generator) choiceType() dataType {
	name, count := "ENUM", pick(g, 1, 3, 5, 8, 255, 256)
	if g.oneIn(2) {
		name, count = "SET", pick(g, 1, 3, 8, 9, 17, 33, 64)
	}
	n := 0
	labels := list(count, func() string {
		n++
		return literal(fmt.Sprint(pick(g, "", "v", "it's ", `back\`, "é", "ж", "(", " x"), n) + pick(g, "", "", " "))
	})
	return dataType{sql: name + "(" + labels + ")" + pick(g, "", " CHARACTER SET "+g.charset()), value: func() string {
		if name == "SET" {
			return fmt.Sprint(pick(g, 0, ^uint64(0), g.Uint64(), g.Uint64()) >> (64 - count))
		}
		return fmt.Sprint(pick(g, 0, count, 1+g.IntN(count), 1+g.IntN(count)))
	}}
}

func (g *generator) documentType() dataType {
	return dataType{sql: "JSON", value: g.document, large: true}
}

func (g *generator) otherType() dataType {
	shape := pick(g, "POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON",
		"GEOMETRYCOLLECTION")
	types := []dataType{
		{sql: pick(g, "GEOMETRY", shape), value: func() string { return g.geometry(shape) }, large: true},
	}
	switch g.flavor.Family() {
	case sandbox.MariaDB:
		types = append(types, dataType{sql: "UUID", value: g.uuid, keyable: true},
			dataType{sql: "INET6", value: g.inet6, keyable: true}, dataType{sql: "INET4", value: g.inet4})
	case sandbox.MySQL96:
		types = append(types, dataType{sql: "VECTOR(3)", large: true, value: func() string {
			return "STRING_TO_VECTOR('[" + list(3, func() string {
				return fmt.Sprint(float32(g.NormFloat64()))
			}) + "]')"
		}})
	}
	return pick(g, types...)
}

var charsets = strings.Fields(
	`armscii8 ascii big5 cp1250 cp1251 cp1256 cp1257 cp850 cp852 cp866 cp932 dec8 eucjpms euckr
	gb2312 gbk geostd8 greek hebrew hp8 keybcs2 koi8r koi8u latin1 latin2 latin5 latin7 macce macroman sjis swe7 tis620
	ucs2 ujis utf16 utf16le utf32 utf8 utf8mb4`)

func (g *generator) charset() string {
	if !g.isMariaDB() && g.oneIn(40) {
		return "gb18030"
	}
	return pick(g, "utf8mb4", "latin1", pick(g, charsets...), pick(g, charsets...))
}
