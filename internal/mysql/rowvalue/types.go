package rowvalue

import (
	"encoding/binary"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/charset"
)

// integerBits returns the size of an integer, or zero for another type.
func integerBits(c *engine.Column) int {
	switch c.Type {
	case "tinyint":
		return 8
	case "smallint":
		return 16
	case "mediumint":
		return 24
	case "int":
		return 32
	case "bigint":
		return 64
	}
	return 0
}

// IsInteger reports whether a column is one of the five sizes of that.
func IsInteger(c *engine.Column) bool { return integerBits(c) > 0 }

func isExactNumber(c *engine.Column) bool { return IsInteger(c) || c.Type == "decimal" }

// IsText reports whether a column holds characters.
func IsText(c *engine.Column) bool {
	return strings.HasSuffix(c.Type, "char") || strings.HasSuffix(c.Type, "text")
}

func isBytes(c *engine.Column) bool {
	return strings.HasSuffix(c.Type, "binary") || strings.HasSuffix(c.Type, "blob")
}

// IsMoment reports whether a column holds a date with a time.
func IsMoment(c *engine.Column) bool { return c.Type == "datetime" || c.Type == "timestamp" }

func isTemporal(c *engine.Column) bool { return IsMoment(c) || c.Type == "date" || c.Type == "time" }

func isPrinted(c *engine.Column) bool {
	return c.Type == "uuid" || c.Type == "inet4" || c.Type == "inet6"
}

// decimalSize returns the digits before and after the point.
func decimalSize(c *engine.Column) (whole, scale int) {
	if c.Length <= 0 {
		return 10, 0
	}
	return c.Length - max(c.Scale, 0), max(c.Scale, 0)
}

// capacity returns the characters of a CHAR or VARCHAR, and the bytes of any other string.
func capacity(c *engine.Column) int {
	switch {
	case strings.HasPrefix(c.Type, "tiny"):
		return 1<<8 - 1
	case c.Type == "text", c.Type == "blob":
		return 1<<16 - 1
	case strings.HasPrefix(c.Type, "medium"):
		return 1<<24 - 1
	case strings.HasPrefix(c.Type, "long"):
		return 1<<31 - 1
	case c.Length < 0:
		return 1
	}
	return c.Length
}

// IsASCII reports whether all bytes of a text are below 128.
func IsASCII(text string) bool {
	const high = 0x8080808080808080
	for ; len(text) >= 8; text = text[8:] {
		if binary.LittleEndian.Uint64([]byte(text[:8]))&high != 0 {
			return false
		}
	}
	for i := range len(text) {
		if text[i] >= 0x80 {
			return false
		}
	}
	return true
}

// keepsASCII reports whether ASCII has its own bytes, and no other meaning, in a character set.
func keepsASCII(name string) bool {
	least, _ := charset.Width(name)
	text, _ := charset.ToUTF8(name, []byte(`[\~`))
	return least == 1 && text == `[\~`
}

func isUTF8(name string) bool { return strings.HasPrefix(name, "utf8") }
