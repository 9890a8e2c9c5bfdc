package rowvalue

import (
	"golang.org/x/text/encoding/charmap"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/charset"
)

// SameType reports whether two columns store their values alike.
func SameType(a, b *engine.Column) bool {
	sized := !IsInteger(a) && (a.Type != "year" || a.Length == 2 || b.Length == 2)
	return a.Type == b.Type && a.Unsigned == b.Unsigned && a.Charset == b.Charset && slices.Equal(a.Labels, b.Labels) &&
		(!sized || a.Length == b.Length && a.Scale == b.Scale)
}

// Keeps reports whether every value stays just as it is when a column is altered.
func Keeps(from, to *engine.Column) bool {
	was, now := from.Declared, to.Declared
	switch {
	case now.NotNull && !was.NotNull, now.AutoIncrement && !was.AutoIncrement, now.Virtual != was.Virtual,
		to.Generated && !now.Virtual && (!from.Generated || now.SQL != was.SQL && now.SQL != ""):
		return false
	case SameType(from, to):
		return true
	case IsInteger(from) && IsInteger(to):
		return integerBits(to) > integerBits(from) && (from.Unsigned || !to.Unsigned)
	}
	growing := from.Type == to.Type && strings.HasPrefix(to.Type, "var") && to.Length >= from.Length
	return growing && (from.Charset == to.Charset || isUTF8(from.Charset) && to.Charset == "utf8mb4")
}

// Widens reports whether no value is lost when a column is altered, though it may be spelled with more digits.
func Widens(from, to *engine.Column) bool {
	stricter := to.Declared.NotNull && !from.Declared.NotNull || to.Unsigned && !from.Unsigned
	switch {
	case Keeps(from, to):
		return true
	case stricter, to.Generated, to.Declared.AutoIncrement:
	case from.Type == "decimal" && to.Type == "decimal":
		whole, scale := decimalSize(from)
		room, places := decimalSize(to)
		return room >= whole && places >= scale
	case IsText(from) && IsText(to) && from.Charset == to.Charset && (to.Type != "char" || from.Type == "char"):
		if strings.HasSuffix(from.Type, "char") && strings.HasSuffix(to.Type, "text") {
			return capacity(to) >= utf8.UTFMax*capacity(from)
		}
		return capacity(to) >= capacity(from)
	case isBytes(from) && isBytes(to) && to.Type != "binary":
		return capacity(to) >= capacity(from)
	case from.Type == to.Type && isTemporal(to):
		return to.Length >= from.Length
	case from.Type == to.Type && (to.Type == "enum" || to.Type == "set") && from.Charset == to.Charset:
		return len(to.Labels) >= len(from.Labels) && slices.Equal(from.Labels, to.Labels[:len(from.Labels)])
	}
	return false
}

// Convert returns what a value becomes when its column is altered, and whether that is certain: it is if the new
// type holds the same value, so that nothing is rounded, cut or read another way.
func Convert(from, to *engine.Column, v Value) (_ Value, certain bool) {
	switch {
	case to.Declared.Virtual:
		return Value{}, true
	case v.Kind == Unknown:
		return v, true
	case v.Kind == Absent, to.Generated:
		return v, false
	case v.Kind == Null:
		return v, !to.Declared.NotNull
	case to.Declared.AutoIncrement && !from.Declared.AutoIncrement && strings.Trim(v.Data, "0.e+-") == "":
		return v, false
	case SameType(from, to):
		return v, true
	}
	switch {
	case isExactNumber(from) && isExactNumber(to):
		v.Data, certain = fitNumber(to, v.Data)
	case IsText(from) && IsText(to):
		v.Data, certain = fitText(from.Charset, to, v.Data)
	case isBytes(from) && isBytes(to):
		certain = len(v.Data) == capacity(to) || len(v.Data) < capacity(to) && to.Type != "binary"
	case from.Type == to.Type && (to.Type == "enum" || to.Type == "set"):
		v.Data, certain = fitMembers(from, to, v.Data)
	case from.Type == to.Type && isTemporal(to):
		v.Data, certain = fitFraction(to, v.Data)
		certain = certain && (to.Type == "time" || isRealDate(v.Data))
	case from.Type == "date" && to.Type == "datetime":
		v.Data, _ = fitFraction(to, v.Data+" 00:00:00")
		certain = isRealDate(v.Data)
	case from.Type == "bit" && to.Type == "bit":
		certain = bits.Len64(number(v.Data)) <= max(to.Length, 1)
	}
	return v, certain
}

// fitNumber takes plain digits with a sign and a point.
func fitNumber(to *engine.Column, digits string) (_ string, fits bool) {
	digits, negative := strings.CutPrefix(digits, "-")
	whole, fraction, _ := strings.Cut(digits, ".")
	if whole+fraction == "" || strings.Trim(whole+fraction, "0123456789") != "" {
		return "", false
	}
	whole, fraction = strings.TrimLeft(whole, "0"), strings.TrimRight(fraction, "0")
	sign := ""
	if negative && whole+fraction != "" {
		sign = "-"
	}
	text := sign + WithoutPadding("0"+whole)
	if size := integerBits(to); size > 0 {
		_, err := strconv.ParseInt(text, 10, size)
		if to.Unsigned {
			_, err = strconv.ParseUint(text, 10, size)
		}
		return text, err == nil && fraction == ""
	}
	room, scale := decimalSize(to)
	if len(whole) > room || len(fraction) > scale || sign != "" && to.Unsigned {
		return "", false
	}
	if scale > 0 {
		text += "." + fraction + strings.Repeat("0", scale-len(fraction))
	}
	return text, true
}

func fitText(from string, to *engine.Column, raw string) (_ string, fits bool) {
	text, readable := charset.ToUTF8(from, []byte(raw))
	switch {
	case !readable:
		return "", false
	case from == to.Charset:
	case isUTF8(to.Charset) && charset.Narrow(to.Charset, text) == text, IsASCII(text) && keepsASCII(to.Charset):
		raw = text
	case to.Charset == "latin1" && !strings.ContainsFunc(text, func(r rune) bool { return r > 0xFF || r>>5 == 4 }):
		raw, _ = charmap.ISO8859_1.NewEncoder().String(text) // The server's differs only from 0x80 to 0x9F.
	default:
		return "", false
	}
	if to.Type == "char" && strings.HasSuffix(text, " ") {
		if !keepsASCII(to.Charset) {
			return "", false
		}
		raw, text = strings.TrimRight(raw, " "), strings.TrimRight(text, " ")
	}
	if strings.HasSuffix(to.Type, "char") {
		return raw, utf8.RuneCountInString(text) <= capacity(to)
	}
	return raw, len(raw) <= capacity(to)
}

func fitMembers(from, to *engine.Column, data string) (_ string, fits bool) {
	recoded := from.Charset != to.Charset &&
		(!keepsASCII(from.Charset) || !keepsASCII(to.Charset) || !IsASCII(strings.Join(from.Labels, "")))
	if recoded || slices.Contains(from.Labels, "") || to.Type == "enum" && data == "0" {
		return "", false
	}
	return numberOf(to, members(from, data))
}

// numberOf finds labels that are spelled just so, and are like no other.
func numberOf(c *engine.Column, labels []string) (_ string, found bool) {
	var n uint64
	for _, label := range labels {
		alike := func(other string) bool { return c.Collation.Fold(other) == c.Collation.Fold(label) }
		i := slices.Index(c.Labels, label)
		if i < 0 || slices.IndexFunc(c.Labels, alike) != i {
			return "", false
		}
		if c.Type == "enum" {
			return strconv.Itoa(i + 1), true
		}
		n |= 1 << i
	}
	return strconv.FormatUint(n, 10), c.Type == "set"
}

// fitFraction gives a time the digits that a column has after the seconds.
func fitFraction(to *engine.Column, text string) (_ string, fits bool) {
	text, fraction, _ := strings.Cut(text, ".")
	fraction = strings.TrimRight(fraction, "0")
	if len(fraction) > max(to.Length, 0) {
		return "", false
	}
	if to.Length > 0 {
		text += "." + fraction + strings.Repeat("0", to.Length-len(fraction))
	}
	return text, true
}

// isRealDate is false of those whose fate depends on sql_mode.
// IsOddDate reports whether a value is one such as 2023-02-31 or 2023-00-01, which only some modes allow.
func IsOddDate(c *engine.Column, v Value) bool {
	return HasOddDates(c) && v.Kind == Known && !isRealDate(v.Data) && strings.Trim(v.Data, "0-:. ") != ""
}

// HasOddDates reports whether a column can hold those.
func HasOddDates(c *engine.Column) bool { return c.Type == "date" || c.Type == "datetime" }

func isRealDate(text string) bool {
	_, err := time.Parse(time.DateOnly, text[:min(len(text), len(time.DateOnly))])
	return err == nil && !strings.HasPrefix(text, "0")
}
