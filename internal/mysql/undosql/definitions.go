package undosql

import (
	"cmp"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

func modeOf(d inventory.Definition) string {
	if _, err := strconv.ParseUint(d.SQLMode, 10, 64); err == nil {
		return d.SQLMode
	}
	return textOf(cmp.Or(d.SQLMode, "ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"))
}

func settingsOf(d inventory.Definition) string {
	settings := "sql_mode = " + modeOf(d)
	if d.TimeZone != "" {
		settings += ", time_zone = " + textOf(d.TimeZone)
	}
	return settings
}

const timestampDefaults = "explicit_defaults_for_timestamp"

// definitionStep is for DDL that can be prepared. Its ReadBack may be set to a condition under which it is needed.
func definitionStep(about string, d inventory.Definition) step {
	s := step{Kind: define, About: about, SQL: d.Text, Settings: settingsOf(d)}
	if d.ExplicitTimestamps != binlog.NotLogged {
		s.Settings += fmt.Sprintf(", %s = %t", timestampDefaults, d.ExplicitTimestamps == binlog.On)
	}
	return s
}

func isPlainText(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool {
		return r != '\n' && r != '\t' && trail.IsUnprintable(r)
	})
}

func (s *script) define(next step) {
	fmt.Fprintln(s)
	s.setMode(unchecked)
	turn, statement := s.announce(next.About), "'"+strings.ReplaceAll(next.SQL, "'", "''")+"'"
	if !isPlainText(next.SQL) || strings.Contains(next.SQL, `\`) {
		for line := range strings.SplitSeq(strings.ToValidUTF8(next.SQL, "?"), "\n") {
			s.comment(line)
		}
		statement = fmt.Sprintf("X'%X'", next.SQL)
	}
	condition, back := turn, ""
	if next.ReadBack != "" {
		condition = fmt.Sprintf("IF(%s, %s, FALSE)", turn, next.ReadBack)
	}
	if strings.Contains(next.Settings, timestampDefaults) {
		fmt.Fprintf(s, "SET @undo_timestamps = @@%s;\n", timestampDefaults)
		back = ", " + timestampDefaults + " = @undo_timestamps"
	}
	if next.ReadBack != "" {
		s.statement("SET @undo_needed = " + condition)
		condition = "@undo_needed"
	}
	fmt.Fprintf(s, "SET @undo_sql = IF(%s, %s, 'DO 0');\nSET %s;\n", condition, statement, next.Settings)
	fmt.Fprintln(s, "PREPARE undo_sql FROM @undo_sql;\nEXECUTE undo_sql;")
	s.succeeded(turn, back)
}

// succeeded counts a step unless its statement has failed, and puts the settings back.
func (s *script) succeeded(turn, more string) {
	fmt.Fprintf(s, "SET %[1]s = %[1]s + (%s AND ROW_COUNT() >= 0);\n", counter, turn)
	s.resetSession(more)
}

func (s *script) resetSession(more string) {
	fmt.Fprintf(s, "SET NAMES utf8mb4, %s, time_zone = '+00:00'%s;\n", s.sqlMode(), more)
}

// isVerbatim reports whether a statement can stand in a script as it is. A client obeys a backslash outside strings.
func isVerbatim(text string, d sqltext.Dialect) bool {
	backslashes := strings.Count(text, `\`)
	for p := sqltext.NewParser(text, d); p.Kind != sqltext.End && backslashes > 0; p.Next() {
		if p.Kind == sqltext.String && !d.Has(sqltext.ModeNoBackslashEscapes) {
			backslashes -= strings.Count(p.Text, `\`)
		}
	}
	return backslashes == 0 && isPlainText(strings.ReplaceAll(text, "\r\n", "\n"))
}

// verbatim writes a statement that cannot be prepared, under its own settings.
func (s *script) verbatim(d inventory.Definition, database, text string) {
	settings := settingsOf(d)
	if d.Charset != "" {
		settings += ", character_set_client = " + textOf(d.Charset)
	}
	if d.Collation != "" {
		settings += ", collation_connection = " + textOf(d.Collation)
	}
	delimiter := "$$"
	for n := 1; strings.Contains(text+" ", delimiter); n++ {
		delimiter = fmt.Sprintf("$%d$", n)
	}
	fmt.Fprintf(s, "USE %s;\nSET %s;\nDELIMITER %s\n%s\n%[3]s\nDELIMITER ;\n", sqltext.QuoteName(database), settings,
		delimiter, text)
}

// objects makes views, routines or events.
func (s *script) objects(all iter.Seq[*inventory.Object]) {
	stopped := false
	for o := range all {
		if !stopped {
			s.stopIfFailed()
			stopped = true
		}
		for _, d := range o.Definitions {
			fmt.Fprintln(s)
			turn, database := s.announce("the "+strings.ToLower(o.Kind)+" "+o.Name.String()), o.Name.Database
			if o.Kind == "VIEW" && isVerbatim(d.Database, sqltext.Dialect{}) {
				database = cmp.Or(d.Database, database)
			}
			s.verbatim(d, database, d.Text)
			s.succeeded(turn, "")
		}
	}
}
