package inventory

import (
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/charset"
	"github.com/afterimage-db/afterimage/internal/mysql/decode"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Definition is a statement, with the settings that give it its meaning. An empty setting does not matter.
type Definition struct {
	// Text is in UTF-8, but for the bytes of binary strings. Spoiled says that it is not as the server had it.
	Text    string
	Spoiled bool
	Dialect sqltext.Dialect
	// Database is the session's default.
	Database string
	// SQLMode is a number, or a list of names.
	SQLMode                      string
	TimeZone, Charset, Collation string
	ExplicitTimestamps           binlog.Switch
}

func (d Definition) parser() sqltext.Parser { return sqltext.NewParser(d.Text, d.Dialect) }

func (d *Definition) setText(raw string) {
	d.Text, d.Charset, d.Dialect.Charset = raw, d.Dialect.Charset, ""
	if d.Charset == "" || d.Charset == "binary" || strings.HasPrefix(d.Charset, "utf8") {
		return
	}
	text, converted := charset.ToUTF8(d.Charset, []byte(raw))
	if converted {
		d.Text = text
	}
	d.Spoiled = !converted
	if text != raw {
		d.Charset = "utf8mb4"
	}
}

func definitionOfCopy(o extract.Object, server sqltext.Dialect) Definition {
	d := Definition{
		Dialect: o.Dialect(server), Database: o.Name.Database, SQLMode: o.SQLMode, TimeZone: o.TimeZone,
		Collation: o.Collation,
	}
	if strings.Contains(o.SQLMode, "NO_BACKSLASH_ESCAPES") {
		d.Dialect.SQLMode |= sqltext.ModeNoBackslashEscapes
	}
	if d.SQLMode == "" && o.Kind != "VIEW" {
		d.SQLMode = "0"
	}
	d.setText(string(o.Create))
	return d
}

// Statement is DDL from the log.
type Statement struct {
	Logged     engine.Statement
	Definition Definition
	// Now is what NOW(6) gave it, or zero if that is not certain.
	Now time.Time
}

// StatementOf takes DDL from a transaction that ends at some position.
func StatementOf(q *binlog.Query, at stream.Position) Statement {
	session := q.Session
	s := Statement{Logged: decode.StatementOf(q, at), Definition: Definition{
		Dialect: q.Dialect, Database: q.Database, SQLMode: strconv.FormatUint(session.SQLMode, 10),
		TimeZone: session.TimeZone, ExplicitTimestamps: session.ExplicitTimestampDefaults,
	}}
	d := &s.Definition
	d.setText(q.Text)
	d.Collation, _ = charset.CollationName(session.ConnectionCollation, q.Dialect.MariaDB)
	if q.Dialect.MariaDBSince(101000) && session.HasOptions && session.Options&binlog.OptionExplicitTimestamps == 0 {
		d.ExplicitTimestamps = binlog.Off
	}
	if session.AlterPhase == 0 {
		s.Now = time.Unix(int64(session.Seconds), int64(session.Microseconds)*1000)
	}
	return s
}
