package dictionary

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

var (
	// In the collation of one language, a letter with an accent may be a letter of its own.
	ofNoLanguage = regexp.MustCompile(`^((utf|ucs)[^_]*_|uca1400_)((general|unicode|unicode_520|0900|uca1400)_)?` +
		`(nopad_)?(ai_)?c[is]$`)
	// There, i is not the lower case of I.
	turkish = regexp.MustCompile(`turkish|_tr_`)
)

// defaultCollations is MariaDB's character_set_collations: what a character set alone stands for.
type defaultCollations string

// of is collationOf under that setting.
func (d defaultCollations) of(charset, name string, dialect sqltext.Dialect) change.Collation {
	if charset == "utf8" {
		charset = "utf8mb3"
	}
	for pair := range strings.SplitSeq(string(d), ",") {
		if set, collation, _ := strings.Cut(pair, "="); set == charset && (name == "" || name == inherited) {
			name = cmp.Or(collation, name)
		}
	}
	return collationOf(charset, name, dialect)
}

// collationOf reads a collation's name, or with none takes the character set's default.
// Where it is unsure, it overlooks less than the server does.
func collationOf(charset, name string, dialect sqltext.Dialect) (c change.Collation) {
	switch {
	case name == inherited, name == "binary", name == "" && slices.Contains([]string{"", inherited, "binary"}, charset):
		return 0
	case name == "" && charset == "utf8mb4" && dialect.MySQLSince(80000):
		name = "utf8mb4_0900_ai_ci"
	case name == "" && charset == "latin1":
		name = "latin1_swedish_ci"
	case name == "":
		name = charset + "_general_ci"
	}
	if strings.HasSuffix(name, "_ci") && !turkish.MatchString(name) {
		c |= change.IgnoresCase
	}
	if ofNoLanguage.MatchString(name) && (strings.HasSuffix(name, "_ci") || strings.Contains(name, "_ai_")) {
		c |= change.IgnoresAccents
	}
	if strings.HasPrefix(name, "latin1_swedish") {
		c |= change.IgnoresForeignAccents
	}
	if !strings.Contains(name, "0900") && !strings.Contains(name, "nopad") {
		c |= change.IgnoresPadding
	}
	return c
}

// defaults are what a new table takes from its database.
type defaults struct {
	charset   string
	collation change.Collation
}

// databaseCollation is that of a database from one moment on. The catalog keeps these apart
// from its versions, since no change of collation bears on how a row is decoded.
type databaseCollation struct {
	moment
	collation change.Collation
}

func (s *step) databaseDefaults() defaults {
	d := defaults{charset: s.databaseCharset()}
	if known := s.catalog.collations[s.table.Database]; len(known) > 0 && d.charset != "" {
		d.collation = known[len(known)-1].collation
	}
	return d
}

// trackCollation takes what a statement on a database says of it.
func (s *step) trackCollation(database, charset, name string, existed existence) {
	switch unsaid := charset+name == ""; {
	case s.head.Verb == "ALTER" && unsaid, s.head.Verb == "CREATE" && s.head.Conditional && existed == present:
		return
	case s.statement.Failed || s.err != nil || s.head.Conditional && existed != absent:
		charset, name = "", ""
	case unsaid:
		name = s.statement.ServerCollation
	}
	push(s.catalog, s.catalog.collations, database,
		databaseCollation{s.moment, s.defaultCollations.of(charset, name, s.Dialect())})
}

func (c *catalog) readCollation(database, name string, from stream.Position, m moment) {
	var last databaseCollation
	if known := c.collations[database]; len(known) > 0 {
		last = known[len(known)-1]
	}
	read := collationOf("", strings.ToLower(name), sqltext.Dialect{})
	if name != "" && read != last.collation && (last.order >= readingOrder || !from.Before(last.at)) {
		push(c, c.collations, database, databaseCollation{m, read})
	}
}
