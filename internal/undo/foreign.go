package undo

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/change"
	"github.com/afterimage-db/afterimage/internal/decode"
	"github.com/afterimage-db/afterimage/internal/dictionary"
	"github.com/afterimage-db/afterimage/internal/rowsql"
)

// protectChildren keeps the deletion of an inserted row from cascading to rows that have come to refer to it.
func (p *Plan) protectChildren(t *table, row []string) error {
	for _, child := range t.children {
		conditions := t.referring(child.Key, child.Key.ParentColumns, row)
		if conditions == nil || child.Key.OnDelete == dictionary.Restrict {
			continue
		}
		if child.Name == t.name {
			conditions = append(conditions, "("+t.match(row)+") IS NOT TRUE") // A row may refer to itself.
		}
		err := p.push(step{
			Kind:  checkAbsence,
			About: fmt.Sprintf("no row of %s may refer to the row of %s that is deleted next", child.Name, t.name),
			SQL:   "SELECT 1 FROM " + qualified(child.Name) + " WHERE " + strings.Join(conditions, " AND "),
		}, t)
		if err != nil {
			return err
		}
	}
	return nil
}

// referring returns the conditions under which a foreign key holds the values of some columns of a row. It has none for a NULL.
func (t *table) referring(key dictionary.ForeignKey, columns, row []string) (conditions []string) {
	if len(row) == 0 || len(columns) != len(key.Columns) {
		return nil
	}
	for n, name := range columns {
		i := columnNamed(t.Table, name)
		if i < 0 || row[i] == "" || row[i] == "NULL" {
			return nil
		}
		conditions = append(conditions, rowsql.Equals(t.Columns[i], quote(key.Columns[n]), row[i]))
	}
	return conditions
}

// forbidOrphans does the server's checks for a row of a cascade, which may be reversed with foreign keys off:
// what it comes to refer to must exist, and nothing may refer to a key that it gives up.
func (p *Plan) forbidOrphans(t *table, restored, undone []string) error {
	forbid := func(child change.TableName, key dictionary.ForeignKey, columns, row, other []string) error {
		conditions := t.referring(key, columns, row)
		if conditions == nil || len(key.ParentColumns) != len(key.Columns) || slices.Equal(conditions, t.referring(key, columns, other)) {
			return nil
		}
		joins := make([]string, len(key.Columns))
		for n, column := range key.Columns {
			joins[n] = "parent." + quote(key.ParentColumns[n]) + " = child." + quote(column)
		}
		return p.push(step{
			Kind:  checkAfterCascade,
			About: fmt.Sprintf("no row of %s may be left without its row of %s", child, key.Parent),
			SQL: fmt.Sprintf("SELECT 1 FROM %s AS child WHERE %s\n  AND NOT EXISTS (SELECT 1 FROM %s AS parent WHERE %s LOCK IN SHARE MODE)",
				qualified(child), strings.Join(conditions, " AND "), qualified(key.Parent), strings.Join(joins, " AND ")),
		}, t)
	}
	var errs []error
	if t.now.Table != nil {
		for _, key := range t.now.Table.ForeignKeys {
			errs = append(errs, forbid(t.name, key, key.Columns, restored, undone))
		}
	}
	for _, child := range t.children {
		errs = append(errs, forbid(child.Name, child.Key, child.Key.ParentColumns, undone, restored))
	}
	return errors.Join(errs...)
}

// statement is one from a server that logs what its cascades do, as changes with foreign keys off. If all its rows are
// reversed, the keys must be off for all, or they would change the children twice. If not, they must be on, or leave orphans.
type statement struct {
	number int
	// rows counts the updated and deleted rows of each table. It is nil between such statements.
	rows      map[change.TableName]int
	position  string
	some, all bool // of its rows are wanted
	checked   bool // some row was changed with foreign keys on
}

func (p *Plan) noteRow(r change.Record, origin decode.Origin, wanted bool) error {
	s := &p.statement
	if s.number != origin.Statement {
		if err := p.endStatement(); err != nil {
			return err
		}
	}
	if !origin.CascadesLogged || s.rows == nil && r.Op == change.Insert {
		return nil
	}
	if s.rows == nil {
		*s = statement{number: origin.Statement, rows: map[change.TableName]int{}, all: true}
	}
	if r.Op != change.Insert {
		s.rows[tableOf(r)]++
	}
	s.checked = s.checked || origin.ForeignKeys
	if s.all = s.all && wanted; !wanted || s.some {
		return nil
	}
	s.some, s.position = true, r.ShownPosition()
	return p.steps.push(step{Kind: endOfCascade})
}

func (p *Plan) endStatement() error {
	s := p.statement
	if p.statement = (statement{}); !s.some || !s.checked {
		return nil
	}
	cascades := false
	for parent := range s.rows {
		for _, child := range p.present.Children(parent, p.end) {
			acts := child.Key.OnDelete != dictionary.Restrict || child.Key.OnUpdate != dictionary.Restrict
			if rows := s.rows[child.Name]; !acts || rows == 0 || child.Name == parent && rows == 1 {
				continue
			}
			if cascades = true; !s.all {
				p.warnings.add(cascaded, fmt.Sprintf("the statement at %s may have cascaded from %s to %s, and the filters match only some of its rows",
					s.position, parent, child.Name))
			}
		}
	}
	if !cascades {
		return nil
	}
	return p.steps.push(step{Kind: startOfCascade, Unchecked: s.all})
}
