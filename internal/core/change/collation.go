package change

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Collation is the set of differences that a column overlooks when it compares texts. One that is not known has none.
type Collation uint8

// What a collation can overlook.
const (
	IgnoresCase Collation = 1 << iota
	IgnoresAccents
	IgnoresPadding
	// IgnoresForeignAccents is latin1_swedish_ci's way, in which å, ä and ö are letters of their own.
	IgnoresForeignAccents

	Loosest = IgnoresCase | IgnoresAccents | IgnoresPadding
)

// Fold returns one text for all those that the collation takes for equal. The trail's index stores hashes of it.
func (c Collation) Fold(text string) string {
	if c&IgnoresPadding != 0 {
		text = strings.TrimRight(text, " ")
	}
	if c&IgnoresAccents != 0 && strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		text = strings.Map(withoutAccent, text)
	}
	if c&IgnoresForeignAccents != 0 {
		text = strings.Map(withoutForeignAccent, text)
	}
	if c&IgnoresCase != 0 {
		text = strings.ToLower(text)
	}
	return text
}

// withoutAccent leaves other scripts alone, in which collations disagree on whether a mark makes another letter.
func withoutAccent(letter rune) rune {
	if letter >= utf8.RuneSelf && unicode.In(letter, unicode.Latin, unicode.Greek) {
		letter, _ = utf8.DecodeRuneInString(norm.NFD.String(string(letter)))
	}
	return letter
}

func withoutForeignAccent(letter rune) rune {
	if strings.ContainsRune("àáâãçèéêëìíîïñòóôõùúûý", unicode.ToLower(letter)) {
		return withoutAccent(letter)
	}
	return letter
}
