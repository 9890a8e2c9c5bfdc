package past

import (
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/charset"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// gist is the same for texts that a collation may take for equal.
func gist(c *engine.Column, data string) string {
	text, readable := charset.ToUTF8(c.Charset, []byte(data))
	if !readable {
		return data
	}
	if !rowvalue.IsASCII(text) {
		text = ligatures.Replace(cases.Fold().String(norm.NFKD.String(text)))
	}
	var last rune
	return strings.Map(func(r rune) rune {
		r = min(unicode.ToLower(r), 0xFFFD) // The older collations tell no character above that from another.
		switch {
		case r == ' ', unicode.In(r, unicode.Mn, unicode.Cf, unicode.Cc), r == 's' && last == 's': // ß is s, or ss.
			return -1
		case r >= 'ァ' && r <= 'ヶ':
			r -= 'ァ' - 'ぁ'
		}
		last = r
		return r
	}, text)
}

var ligatures = strings.NewReplacer("æ", "ae", "œ", "oe", "ø", "o", "ł", "l", "đ", "d", "ð", "d", "ħ", "h", "ı", "i")

// sameKey compares as an index does.
func sameKey(t *engine.Table, places []int, a, b rowvalue.Row) (same, certain bool) {
	certain = true
	for _, i := range places {
		c := &t.Columns[i]
		if a[i] == b[i] {
			continue
		}
		if !rowvalue.IsText(c) || a[i].Kind != rowvalue.Known || gist(c, a[i].Data) != gist(c, b[i].Data) {
			return false, true
		}
		x, _ := charset.ToUTF8(c.Charset, []byte(a[i].Data))
		y, _ := charset.ToUTF8(c.Charset, []byte(b[i].Data))
		switch printable := !strings.ContainsFunc(x+y, func(r rune) bool { return r < ' ' || r > '~' }); {
		case c.Collation.Fold(x) == c.Collation.Fold(y):
		case printable && change.Loosest.Fold(x) != change.Loosest.Fold(y):
			return false, true
		default:
			certain = false
		}
	}
	return certain, certain
}
