package undosql

import (
	"bufio"
	"cmp"
	"fmt"
	"iter"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
)

// A script counts its steps in a variable. Each acts only if all before it have, and so does the
// COMMIT. That holds when the client goes on after an error, and when it connects anew.
const counter = "@undo_steps"

// settings are those that a script changes, and puts back at its end.
var settings = []string{
	"character_set_client", "character_set_results", "collation_connection", "sql_mode", "time_zone",
	"foreign_key_checks", "unique_checks", "sql_safe_updates", "completion_type", "autocommit",
	"lock_wait_timeout",
}

// script relies on its bufio.Writer to keep the first error.
type script struct {
	*bufio.Writer
	scalars scalarTables
	steps   int
	// mode has the flags that the session's settings stand for.
	mode         stepFlags
	countsWrites bool
	skips        bool // it leaves out conflicts
	writes       int  // the steps that change a row of a table
	cascade      step // the last startOfCascade or endOfCascade
	// checks wait for the end of the cascade, if it has any.
	checks *spool
	store  *scratch.Store
	outcome
}

func (s *script) comment(text string) { fmt.Fprintln(s, undo.CommentMark+trail.Harmless(text)) }

func (s *script) sqlMode() string {
	mode := "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,ANSI_QUOTES"
	if !s.mode.has(lax) {
		mode += ",STRICT_ALL_TABLES"
	}
	return "sql_mode = '" + mode + "'"
}

func forSettings(format string) string {
	parts := make([]string, len(settings))
	for i, name := range settings {
		parts[i] = fmt.Sprintf(format, name)
	}
	return strings.Join(parts, ",\n  ")
}

// begin lists the triggers that would fire, and lets the first step act only on a condition.
func (s *script) begin(tables []*table, condition string) {
	s.setUp()
	if len(tables) == 0 {
		condition = "TRUE"
	} else {
		fmt.Fprintf(s, "SELECT trigger_name AS `warning: this may fire the trigger`, event_object_table AS `on` %s;\n",
			firedTriggers(tables))
	}
	fmt.Fprintf(s, "SET %[1]s = %[1]s + (%s);\n", counter, condition)
}

func (s *script) setUp() {
	s.outcome = outcome{started: -1, committed: -1}
	fmt.Fprintf(s, "SET %s = NULL, @undo_sql = NULL, @undo_left = NULL, @undo_stopped = FALSE,\n  %s;\n", counter,
		forSettings("@undo_%[1]s = @@%[1]s"))
	fmt.Fprintf(s, "SET NAMES utf8mb4, %s, time_zone = '+00:00', lock_wait_timeout = 60,\n", s.sqlMode())
	fmt.Fprintf(s, "  foreign_key_checks = 1, unique_checks = 1, sql_safe_updates = 0, completion_type = 0, %s = -1;\n",
		counter)
}

func (s *script) makeScalarTables() {
	for number := range s.scalars.count {
		s.statement("CREATE TEMPORARY TABLE IF NOT EXISTS " + s.scalars.name(number) + " " + rowsql.ScalarsTable)
	}
}

func (s *script) startTransaction() {
	s.started = s.steps
	fmt.Fprintln(s, "SET autocommit = 0;\nSTART TRANSACTION;")
}

// all stops early if the client has gone.
func (s *script) all(steps iter.Seq[step]) {
	for next := range steps {
		s.step(next)
		if _, err := s.Write(nil); err != nil {
			return
		}
	}
}

// watchingWrites writes the steps, and then checks that the server has written no more rows than they do.
func (s *script) watchingWrites(steps iter.Seq[step]) {
	if !s.countsWrites {
		s.all(steps)
		return
	}
	fmt.Fprintf(s, "SET @undo_writes = %s;\n", rowsWritten)
	s.all(steps)
	s.check(step{
		About: "no other row may have been written, as by a trigger that this account lacks TRIGGER to see" +
			orAccept(undo.Triggers),
		SQL: fmt.Sprintf("NOT %s OR %s = @undo_writes + %d", blind, rowsWritten, s.writes),
	})
}

// check writes a step whose SQL is a condition.
func (s *script) check(c step) {
	fmt.Fprintln(s)
	s.statement(fmt.Sprintf("SET %[1]s = %[1]s + (%s AND (%s))", counter, s.announce(c.About), c.SQL))
}

func (s *script) step(next step) {
	switch next.Kind {
	case startOfCascade, endOfCascade:
		if checks := s.checks; checks != nil {
			s.checks = nil
			s.all(checks.backward())
		}
		s.cascade = next
		return
	case checkAfterCascade:
		s.putOff(next)
		return
	case remark:
		s.comment(next.About)
		return
	case define:
		s.define(next)
		return
	}
	fmt.Fprintln(s)
	if s.cascade.Kind == startOfCascade {
		next.Flags = next.Flags&^unchecked | s.cascade.Flags
	}
	s.setMode(next.Flags)
	sql := s.storeScalars(next.SQL, 0)
	readBack := s.storeScalars(next.ReadBack, strings.Count(next.SQL, scalarMark)/2)
	switch next.Kind {
	case plainSQL:
		s.statement(sql)
	case listRows:
		s.unwatched(func() { s.statement(fmt.Sprint(sql, " AND ", counter, " = ", s.steps)) })
	default:
		s.numbered(next, sql, readBack, s.announce(next.About))
	}
}

func (s *script) setMode(flags stepFlags) {
	changed := s.mode ^ flags
	s.mode = flags
	if changed.has(lax) {
		fmt.Fprintf(s, "SET %s;\n", s.sqlMode())
	}
	if changed.has(unchecked) {
		fmt.Fprintf(s, "SET foreign_key_checks = %s;\n", strings.ToUpper(fmt.Sprint(!flags.has(unchecked))))
	}
}

// numbered writes a step that counts.
func (s *script) numbered(next step, sql, readBack, turn string) {
	holds := func(condition string) {
		s.statement(fmt.Sprintf("SET %[1]s = %[1]s + (%s AND %s)", counter, turn, condition))
	}
	switch {
	case next.Kind == checkAbsence:
		holds("NOT EXISTS (" + sql + " LOCK IN SHARE MODE)")
	case next.Kind == checkThat:
		s.unwatched(func() { holds("(" + sql + ")") })
	case next.Kind == changeMany:
		s.unwatched(func() {
			s.statement(sql + " AND " + turn)
			holds("ROW_COUNT() >= 0")
		})
	case next.Kind == insertRow:
		s.writes++
		s.counted(sql+turn, readBack)
	case next.Flags.has(optional | skippable):
		s.statement(sql + "\n    AND " + turn + " LIMIT 1")
		fmt.Fprint(s, "SET @undo_rows = ROW_COUNT(), @undo_writes = @undo_writes + GREATEST(ROW_COUNT(), 0)")
		if next.Flags.has(skippable) {
			fmt.Fprintf(s, ",\n  @undo_left = IF(ROW_COUNT() = 0, LEFT(CONCAT_WS(' ', @undo_left, %d), 10000), "+
				"@undo_left)", s.steps)
		}
		fmt.Fprintln(s, ";")
		holds("(@undo_rows = 0 OR @undo_rows > 0 AND " + cmp.Or(readBack, "TRUE") + ")")
	case next.Flags.has(spreads) && !next.Flags.has(unchecked):
		s.unwatched(func() { s.counted(sql+"\n    AND "+turn+" LIMIT 1", readBack) })
	default:
		s.writes++
		s.counted(sql+"\n    AND "+turn+" LIMIT 1", readBack)
	}
}

func (s *script) putOff(check step) {
	if s.cascade.Kind != startOfCascade || !s.cascade.Flags.has(unchecked) {
		return // The server checks.
	}
	if s.checks == nil {
		s.checks = newSpool(s.store)
	}
	check.Kind = checkAbsence
	s.checks.push(check)
}

// announce begins a step, and returns the condition that its turn has come.
func (s *script) announce(about string) string {
	s.steps++
	s.comment(fmt.Sprintf("step %d: %s", s.steps, about))
	return fmt.Sprint(counter, " = ", s.steps-1)
}

// counted writes a statement that must change a row, after which a condition must hold if there is one.
// After an error, ROW_COUNT() is -1.
func (s *script) counted(sql, readBack string) {
	s.statement(sql)
	if readBack == "" {
		fmt.Fprintf(s, "SET %[1]s = %[1]s + (ROW_COUNT() > 0);\n", counter)
		return
	}
	fmt.Fprintln(s, "SET @undo_rows = ROW_COUNT();")
	s.statement(fmt.Sprintf("SET %[1]s = %[1]s + (@undo_rows > 0 AND %s)", counter, readBack))
}

// unwatched is for statements of which it is not known how many rows they write.
func (s *script) unwatched(write func()) {
	if s.countsWrites && s.started >= 0 {
		fmt.Fprintf(s, "SET @undo_writes = @undo_writes - %s;\n", rowsWritten)
		defer fmt.Fprintf(s, "SET @undo_writes = @undo_writes + %s;\n", rowsWritten)
	}
	write()
}

// statement sends in hex one with a name that a client could alter or misread, or a terminal obey. No value holds
// such characters.
func (s *script) statement(sql string) {
	if !strings.ContainsFunc(sql, func(r rune) bool { return r == '\\' || r != '\n' && trail.IsUnprintable(r) }) {
		fmt.Fprintln(s, sql+";")
		return
	}
	for line := range strings.SplitSeq(sql, "\n") {
		s.comment(line)
	}
	fmt.Fprintf(s, "SET @undo_sql = _utf8mb4 X'%X';\nPREPARE undo_sql FROM @undo_sql;\nEXECUTE undo_sql;\n", sql)
}

// storeScalars writes a step for each marked scalar, and returns the SQL that reads them back.
// Some tables may be taken.
func (s *script) storeScalars(sql string, taken int) string {
	parts := strings.Split(sql, scalarMark)
	for i := 1; i < len(parts); i += 2 {
		column, value, _ := strings.Cut(parts[i], " ")
		table, turn := s.scalars.name(taken+i/2), s.announce("a typed value for a JSON document")
		s.unwatched(func() {
			s.counted(fmt.Sprintf("REPLACE %s (id, %s) SELECT 1, %s FROM DUAL WHERE %s", table, column, value, turn),
				"")
		})
		parts[i] = fmt.Sprintf("(SELECT CAST(%s AS JSON) FROM %s)", column, table)
	}
	return strings.Join(parts, "")
}
