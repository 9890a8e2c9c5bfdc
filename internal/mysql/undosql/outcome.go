package undosql

import (
	"fmt"
)

// outcome is what a script must know to say how far it has come.
type outcome struct {
	// started and committed count the steps before its transaction, and before its COMMIT. Each is -1 until then.
	started, committed int
	// partial says that a rollback does not take back every row.
	partial bool
	// stops says that it may make its session read-only.
	stops bool
}

func (s *script) done() string { return fmt.Sprint(counter, " <=> ", s.steps) }

// conditionally runs a statement that can be prepared, given as a literal, if a condition holds.
func (s *script) conditionally(condition, statement string) {
	fmt.Fprintf(s, "SET @undo_sql = IF(%s, %s, 'DO 0');\nPREPARE undo_sql FROM @undo_sql;\nEXECUTE undo_sql;\n",
		condition, statement)
}

func (s *script) commit(transactional bool) {
	s.committed, s.partial = s.steps, !transactional
	fmt.Fprintln(s)
	s.comment("Commit if every step has found its row. If not, roll back and fail.")
	s.conditionally(s.done(), "'COMMIT'")
	fmt.Fprintln(s, "ROLLBACK;\nSET autocommit = 1;")
}

// stopIfFailed comes before statements that can have no condition. They fail in a read-only session, should the
// client go on after an error.
func (s *script) stopIfFailed() {
	s.stops = true
	fmt.Fprintf(s, "\nSET @undo_stopped = NOT %s;\n", s.done())
	s.conditionally("@undo_stopped", "'SET SESSION TRANSACTION READ ONLY'")
	s.verdict()
}

func (s *script) end() {
	if s.stops {
		s.conditionally("@undo_stopped", "'SET SESSION TRANSACTION READ WRITE'")
	}
	for number := range s.scalars.count {
		s.statement("DROP TEMPORARY TABLE IF EXISTS " + s.scalars.name(number))
	}
	fmt.Fprintf(s, "SELECT @undo_left AS `left out, as their rows have changed since: the steps` FROM DUAL\n"+
		"  WHERE @undo_left IS NOT NULL AND %s >= %d;\n", counter, s.committed)
	s.explain()
	fmt.Fprintf(s, "SET %s;\n", forSettings("%[1]s = @undo_%[1]s"))
	s.fail()
	fmt.Fprintln(s, "DEALLOCATE PREPARE undo_sql;")
}

func (s *script) verdict() {
	s.explain()
	s.fail()
}

// explain words a failure, if there is one: in full for the client to print, and in short for an error.
func (s *script) explain() {
	const seeComment = "see the comment on that step"
	rolledBack, nothing := "undo rolled back", "No row was changed."
	if s.partial {
		rolledBack = "undo stopped and its steps so far stay in nontransactional tables"
		nothing = "What earlier steps did to MyISAM and its like stays. No other row was changed."
	}
	advice := " To leave changed rows out, ask for the script again with --skip-conflicts."
	if s.skips {
		advice = " It says what must hold. If that has changed meanwhile, ask for the script again."
	}
	type failure struct{ when, short, long string }
	failures := []failure{{
		counter + " < 0",
		"undo not begun: it has run before or a trigger would fire or this account lacks TRIGGER; " +
			"see --accept triggers",
		"Nothing was changed. The script has been run before, or the triggers are not those that the mirror knows, " +
			"or this account cannot see them.",
	}}
	if s.started != 0 {
		failures = append(failures, failure{
			fmt.Sprintf("%s < %d", counter, s.started),
			"undo stopped before any row: step # failed or the script has been run before; " + seeComment,
			"No row was changed. Step # failed, or the script has been run before. The definitions that earlier " +
				"steps made stay. See the comment on that step, and ask for the script again.",
		})
	}
	if s.started >= 0 {
		failures = append(failures, failure{
			fmt.Sprintf("IFNULL(%s, 0) < %d", counter, s.committed),
			rolledBack + ": step # failed or its row has changed since or would not come back as it was; " + seeComment,
			nothing + " Step # failed: its row has changed since, or the script has been run before. See the comment " +
				"on that step." + advice,
		})
	}
	if s.started >= 0 && s.steps > s.committed {
		failures = append(failures, failure{
			short: "undo restored the rows but step # failed after that; " + seeComment,
			long:  "The rows are back, but step # failed after that. See the comment on that step, and run it by hand.",
		})
	}
	failures[len(failures)-1].when = "TRUE"
	for n, variable := range []string{"@undo_error", "@undo_failure"} {
		fmt.Fprintf(s, "SET %s = REPLACE(CASE WHEN %s THEN NULL", variable, s.done())
		for _, f := range failures {
			fmt.Fprintf(s, "\n  WHEN %s THEN '%s'", f.when, []string{f.short, f.long}[n])
		}
		fmt.Fprintf(s, "\n  END, '#', IFNULL(%s + 1, '?'));\n", counter)
	}
	fmt.Fprintln(s, "SELECT @undo_failure AS `The undo has failed` FROM DUAL WHERE @undo_failure IS NOT NULL;")
}

// fail raises the error. MySQL's SIGNAL cannot be conditional outside a routine, but a wrong sql_mode is an error that
// shows its text, up to the first comma.
func (s *script) fail() {
	const mariaDB = "VERSION() LIKE '%MariaDB%'"
	s.conditionally("@undo_error IS NOT NULL AND "+mariaDB,
		"'SIGNAL SQLSTATE ''45000'' SET MESSAGE_TEXT = @undo_error'")
	fmt.Fprintf(s, "SET sql_mode = IF(@undo_error IS NULL OR %s, @@sql_mode, @undo_error);\n", mariaDB)
}
