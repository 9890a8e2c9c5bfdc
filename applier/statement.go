package applier

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/dbconn"
	"github.com/afterimage-db/afterimage/internal/sqltext"
)

// duplicateCodes are the ways in which servers report one and the same duplicate key.
var duplicateCodes = []uint16{1022, dbconn.ErrDuplicateRow, 1586}

// runStatement runs a logged statement in its logged context, and expects the logged outcome.
func (s *session) runStatement(ctx context.Context, q *binlog.Query) error {
	if err := s.tryStatement(ctx, q); err != nil {
		return &statementError{query: q, cause: err}
	}
	return nil
}

func (s *session) tryStatement(ctx context.Context, q *binlog.Query) error {
	if code := q.Session.UnknownCode; code != 0 {
		return fmt.Errorf("it was logged with a setting (code %d) that this release does not know", code)
	}
	if dbconn.Interrupted(q.ErrorCode) {
		return fmt.Errorf("it was interrupted on the source (error %d) after changing a non-transactional table, "+
			"and the log does not say how far it had come", q.ErrorCode)
	}
	seeds, err := s.setVariables(ctx, q)
	if err != nil {
		return err
	}
	text, release := q.Text, func() error { return nil }
	if q.Load != nil {
		if text, release, err = s.offerLoad(ctx, q); err != nil {
			return err
		}
	} else if q.Class() != sqltext.Data {
		text = s.adapt(q)
		defer s.forgetAfter(q)
	}
	if text, err = s.withoutThreadID(q, text); err == nil {
		err = s.context.forStatement(ctx, q, seeds)
	}
	if err == nil {
		err = sameOutcome(q, s.conn.Exec(ctx, text))
	}
	if s.selection.excuses(q, dbconn.Code(err)) {
		err = nil
	}
	return errors.Join(err, release())
}

// forgetAfter drops what is known of the standby, as far as q may have changed it.
func (s *session) forgetAfter(q *binlog.Query) {
	s.context.forgetDatabase()
	if q.Class() != sqltext.Definition {
		return
	}
	s.rows.forgetDefinitions()
	s.cascadesChecked = false
	s.triggersGuarded = s.triggersGuarded && q.Summary().Object != "TRIGGER"
}

// adapt makes explicit what the server's own replication would know without being told.
func (s *session) adapt(q *binlog.Query) string {
	text := q.Text
	if s.mode == SQL && q.Summary().OpensTransaction {
		text = withoutStartTransaction(text, q.Dialect)
	}
	if q.Session.Invoker != nil {
		text = sqltext.NameInvoker(text, q.Dialect, *q.Session.Invoker)
	}
	return sqltext.DisableEvent(text, q.Dialect, s.conn.Dialect)
}

// withoutStartTransaction rewrites a CREATE TABLE after which MySQL would take rows only by BINLOG.
func withoutStartTransaction(text string, d sqltext.Dialect) string {
	for p := sqltext.NewParser(text, d); p.SkipTo("START"); p.Next() {
		if next := p.Peek(); next.Is("TRANSACTION") {
			return text[:p.Start] + text[next.Start+len(next.Text):]
		}
	}
	return text
}

func sameOutcome(q *binlog.Query, err error) error {
	logged, got := q.ErrorCode, dbconn.Code(err)
	switch {
	case logged == 0 || dbconn.Transient(err):
		return err
	case got == logged || slices.Contains(duplicateCodes, got) && slices.Contains(duplicateCodes, logged):
		return nil
	case err == nil:
		return fmt.Errorf("it failed on the source with error %d, but succeeded on the standby", logged)
	}
	return fmt.Errorf("it failed on the source with error %d, but on the standby with %w", logged, err)
}

// setVariables assigns the user variables that were logged for the next
// statement, and returns the session variables, which must be set last.
func (s *session) setVariables(ctx context.Context, q *binlog.Query) (seeds []setting, err error) {
	variables := s.variables
	s.variables = nil
	for _, v := range variables {
		if v.Kind == binlog.SessionVariable {
			seeds = append(seeds, setting{v.Name, v.Value})
			continue
		}
		value, err := s.spell(ctx, q, v)
		if err == nil {
			err = s.context.forOwnUse(ctx)
		}
		if err == nil {
			err = s.conn.Exec(ctx, "SET @"+sqltext.QuoteName(v.Name)+" = "+value)
		}
		if err != nil {
			return nil, err
		}
	}
	return seeds, nil
}

// spell returns an expression with exactly the variable's type and value.
func (s *session) spell(ctx context.Context, q *binlog.Query, v binlog.Variable) (string, error) {
	switch v.Kind {
	case binlog.NullVariable:
		return "NULL", nil
	case binlog.UnsignedVariable:
		return "CAST(" + v.Value + " AS UNSIGNED)", nil
	case binlog.DecimalVariable:
		return v.Value + decimalPoint(v.Value), nil
	case binlog.StringVariable:
		if q.Dialect.MariaDB != s.conn.Dialect.MariaDB {
			id, err := foreignCollation(v.Collation, s.conn.Dialect)
			if v.Collation = id; err != nil {
				return "", err
			}
		}
		// Only the server knows every collation's name, and SET takes an id.
		if err := s.context.set(ctx, []setting{number("collation_connection", v.Collation)}); err != nil {
			return "", err
		}
		var charset, collation string
		err := s.conn.Scan(ctx, "SELECT @@character_set_connection, @@collation_connection", &charset, &collation)
		return fmt.Sprintf("_%s X'%x' COLLATE %s", charset, v.Value, sqltext.QuoteName(collation)), err
	default:
		return v.Value, nil
	}
}

// decimalPoint keeps a whole DECIMAL from being read as an integer.
func decimalPoint(digits string) string {
	if slices.Contains([]byte(digits), '.') {
		return ""
	}
	return "."
}
