package rowvalue

import (
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage/scalar"
)

// Default returns what a column holds in a row that gives it no value, and whether that is certain.
// Now is the time of the statement, or zero if that is not known exactly.
func Default(c *engine.Column, now time.Time) (v Value, certain bool) {
	given := c.Declared.Default
	v.Kind = Known
	switch {
	case c.Declared.Virtual:
		return Value{}, true
	case c.Generated, c.Declared.AutoIncrement, given.Kind == engine.DefaultUnknown:
	case given.Kind == engine.DefaultNull, given.Kind == engine.NoDefault && !c.Declared.NotNull:
		return Value{Kind: Null}, !c.Declared.NotNull
	case given.Kind == engine.NoDefault:
		v.Data, certain = implicit(c)
	case given.Kind == engine.DefaultNow:
		digits, _ := strconv.Atoi(given.Literal)
		if c.Type == "timestamp" && !now.IsZero() && digits == max(c.Length, 0) {
			const layout = time.DateTime + ".000000"
			v.Data, certain = fitFraction(c, now.UTC().Format(layout)[:len(time.DateTime)+1+digits])
		}
	case given.Kind == engine.DefaultBytes:
		v.Data, certain = fromBytes(c, given.Literal)
	default:
		v.Data, certain = fromLiteral(c, given)
	}
	return v, certain
}

func implicit(c *engine.Column) (data string, certain bool) {
	switch {
	case isExactNumber(c):
		return fitNumber(c, "0")
	case IsText(c), isBytes(c):
		return fromBytes(c, "")
	}
	switch c.Type {
	case "float", "double":
		return "0e+00", true
	case "bit", "set", "year":
		return "0", true
	case "enum":
		return "1", true
	case "date":
		return "0000-00-00", true
	case "time":
		return fitFraction(c, "00:00:00")
	case "datetime":
		return fitFraction(c, "0000-00-00 00:00:00")
	}
	return "", false
}

func fromBytes(c *engine.Column, raw string) (data string, certain bool) {
	switch {
	case c.Type == "bit" && len(raw) <= 8:
		return strconv.FormatUint(scalar.BigEndian([]byte(raw)), 10), true
	case c.Type == "binary":
		return raw + strings.Repeat("\x00", max(capacity(c)-len(raw), 0)), len(raw) <= capacity(c)
	}
	return raw, isBytes(c) && len(raw) <= capacity(c) || IsText(c) && raw == ""
}

func fromLiteral(c *engine.Column, given engine.Default) (data string, certain bool) {
	text, quoted := given.Literal, given.Kind == engine.DefaultText
	switch {
	case isExactNumber(c):
		return fitNumber(c, text)
	case c.Type == "float", c.Type == "double":
		f, err := strconv.ParseFloat(text, 64)
		if c.Type == "float" {
			f = float64(float32(f))
		}
		digits, notFinite := scalar.AppendDouble(nil, f)
		return string(digits), err == nil && notFinite == nil && (c.Scale < 0 && f > 0 || f == 0 && text[0] == '0')
	case !quoted:
		return text, c.Type == "bit" && (text == "0" || text == "1")
	case IsText(c):
		return fitText("utf8mb4", c, text)
	case isBytes(c) && IsASCII(text):
		return fromBytes(c, text)
	case c.Type == "enum":
		return numberOf(c, []string{text})
	case c.Type == "set":
		return numberOf(c, strings.FieldsFunc(text, func(r rune) bool { return r == ',' }))
	}
	layout := map[string]string{"date": time.DateOnly, "time": time.TimeOnly, "datetime": time.DateTime}[c.Type]
	whole, _, _ := strings.Cut(text, ".")
	if _, err := time.Parse(layout, text); err != nil || layout == "" || len(whole) != len(layout) {
		return "", false
	}
	return fitFraction(c, text)
}
