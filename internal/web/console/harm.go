package console

import (
	"regexp"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// harm is what DDL may have done to data. It only picks links: the engine decides what an undo brings back.
type harm int

const (
	harmless harm = iota
	// altersTable may have converted values, which can be looked up and not undone.
	altersTable
	// cutsTable has taken rows or columns from the first table that it names.
	cutsTable
	dropsTables
	dropsDatabase
)

func (h harm) destroys() bool { return h >= cutsTable }

// token is the start of a comment that the server runs, any other comment, something in quotes, or a word.
var token = regexp.MustCompile(`(?s)/\*M?!\d*|/\*.*?\*/|(?:#|--\s)[^\n]*|` +
	"`[^`]*`|" + `'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\.?[\w$\x{80}-\x{10FFFF}]+`)

var (
	// The patterns are for a statement's words, in upper case and each with a space after it.
	ddlHead = regexp.MustCompile(`^(?:SET STATEMENT .*? FOR )?(?:(TRUNCATE)|` +
		`(DROP|CREATE OR REPLACE|ALTER)(?: ONLINE| IGNORE)* (TABLES?|DATABASE|SCHEMA)) `)
	dropsNoData = regexp.MustCompile(` DROP (?:INDEX|KEY|PRIMARY|FOREIGN|CONSTRAINT|CHECK|DEFAULT)\b`)
	dropsData   = regexp.MustCompile(` (?:DROP|TRUNCATE PARTITION) `)
)

func wordsOf(sql string) string {
	var words strings.Builder
	for _, word := range token.FindAllString(sql, -1) {
		switch word[0] {
		case '/', '#', '-':
		case '`', '\'', '"':
			words.WriteString("? ")
		default:
			words.WriteString(strings.ToUpper(word) + " ")
		}
	}
	return words.String()
}

func harmOf(r change.Record) harm {
	if r.Op != change.DDL {
		return harmless
	}
	words := wordsOf(r.SQL)
	head := ddlHead.FindStringSubmatch(words)
	if head == nil {
		return harmless
	}
	verb, ofDatabase := head[1]+head[2], head[3] == "DATABASE" || head[3] == "SCHEMA"
	switch {
	case ofDatabase && verb == "ALTER":
		return harmless
	case ofDatabase:
		return dropsDatabase
	case verb == "DROP":
		return dropsTables
	case verb == "ALTER" && !dropsData.MatchString(dropsNoData.ReplaceAllString(words, "")):
		return altersTable
	}
	return cutsTable
}
