package undosql

import (
	"fmt"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// staging is the temporary table of a restoration, which has some columns of its target.
type staging struct {
	*restorer
	columns *engine.Table
	quoted  []string
	batch   *inserts
}

func (r *restorer) newStaging(columns []engine.Column) *staging {
	s := &staging{restorer: r, columns: &engine.Table{Columns: columns}}
	var types []string
	for _, c := range columns {
		s.quoted = append(s.quoted, quote(c.Name))
		types = append(types, "column_name = "+textOf(c.Name)+storesAs(c))
	}
	name := r.target.name
	r.temporary = fmt.Sprint(quote(name.Database), ".", change.StagingPrefix, len(r.restorations))
	r.stage.push(step{
		Kind: checkThat, About: name.String() + " must have the columns that the mirror knows",
		SQL: fmt.Sprintf("%d = (SELECT COUNT(*) FROM information_schema.columns WHERE %s\n  AND (%s))", len(columns),
			tableIs(name), strings.Join(types, "\n    OR ")),
	})
	r.stage.push(step{Kind: plainSQL, SQL: "DROP TEMPORARY TABLE IF EXISTS " + r.temporary})
	r.stage.push(step{Kind: plainSQL, Flags: lax, SQL: fmt.Sprintf("CREATE TEMPORARY TABLE %s "+
		"(afterimage_row BIGINT AUTO_INCREMENT PRIMARY KEY) ENGINE = InnoDB\n  SELECT %s FROM %s LIMIT 0",
		r.temporary, strings.Join(s.quoted, ", "), r.target.quoted)})
	s.batch = newInserts(r.temporary, s.quoted, func(sql string, invalid bool) {
		r.scalars.makeRoom(sql, name)
		r.stage.push(step{Kind: plainSQL, SQL: sql, Flags: lax.when(invalid)})
	})
	return s
}

// storesAs goes on with a condition on information_schema.columns, for what strict mode would let change a value.
func storesAs(c engine.Column) string {
	switch {
	case c.Type == "decimal":
		return fmt.Sprintf(" AND data_type = 'decimal' AND numeric_scale = %d", max(c.Scale, 0))
	case c.Type == "time", rowvalue.IsMoment(&c):
		return fmt.Sprintf(" AND data_type = '%s' AND datetime_precision = %d", c.Type, max(c.Length, 0))
	case rowvalue.IsText(&c) && c.Charset != "":
		return " AND REPLACE(character_set_name, 'mb3', '') = " + textOf(strings.TrimSuffix(c.Charset, "mb3"))
	case rowvalue.IsInteger(&c), c.Type == "float", c.Type == "double", c.Type == "date":
		return " AND data_type = '" + c.Type + "'"
	}
	return ""
}

// add takes a value for each of its columns.
func (s *staging) add(row rowvalue.Row) error {
	values, err := s.spell(s.columns, row)
	if err != nil {
		return errCannot{err}
	}
	s.batch.add(values, hasInvalidMember(s.columns, row))
	s.rows++
	return nil
}

// end reports whether there are any rows.
func (s *staging) end() bool {
	s.batch.flush()
	if s.rows == 0 {
		s.stage, s.temporary = newSpool(s.store), ""
		return false
	}
	s.stage.push(step{
		Kind: checkThat, SQL: fmt.Sprintf("%d = (SELECT COUNT(*) FROM %s)", s.rows, s.temporary),
		About: "all rows for " + s.target.name.String() + " must have arrived",
	})
	return true
}

// equal is the condition that a staged row and a live one have the same key.
func equal(columns []string) string { return equalTo("lost", columns) }

func equalTo(staged string, columns []string) string {
	conditions := make([]string, len(columns))
	for i, name := range columns {
		conditions[i] = fmt.Sprintf("live.%s = %s.%[1]s", name, staged)
	}
	return strings.Join(conditions, " AND ")
}

// identical is the condition that they have the same bytes.
func identical(columns []string) string {
	conditions := make([]string, len(columns))
	for i, name := range columns {
		conditions[i] = fmt.Sprintf("CAST(live.%s AS BINARY) <=> CAST(lost.%[1]s AS BINARY)", name)
	}
	return strings.Join(conditions, "\n    AND ")
}

// joined is the tables of a query on both.
func (s *staging) joined(key []string) string {
	return fmt.Sprintf("%s AS lost JOIN %s AS live ON %s", s.temporary, s.target.quoted, equal(key))
}

// listLeftOut shows the user the keys of the staged rows that meet a condition.
func (s *staging) listLeftOut(key []string, from, condition string) step {
	return step{Kind: listRows, SQL: fmt.Sprintf("SELECT %s AS `left out of`, lost.%s FROM %s\n  WHERE %s",
		textOf(s.target.name.String()), strings.Join(key, ", lost."), from, condition)}
}

func pick[T any](all []T, places []int) (picked []T) {
	for _, i := range places {
		picked = append(picked, all[i])
	}
	return picked
}
