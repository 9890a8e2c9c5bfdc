package undosql

import (
	"fmt"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// columns adds the dropped ones again, and then the keys that they were in.
func (r *restorer) columns() error {
	loss, t := r.loss, r.target
	if loss.Rows.Definition != t.Table {
		return cannot("%s has been replaced since; `audit show --at` has the old values", t.name)
	}
	for _, place := range loss.Columns {
		switch c := loss.Before.Columns[place]; {
		case slices.Contains(loss.Before.PrimaryKey, c.Name), c.Declared.AutoIncrement:
			return cannot("the column %s was in the primary key, or numbered; `audit show --at` has its values", c.Name)
		case c.Declared.SQL == "":
			return cannot("the definition of the column %s is not certain; `audit show --at` has its values", c.Name)
		case t.identity == nil && !c.Generated:
			return cannot("%s has no key to find its rows by; `audit show --at` has the values of %s", t.name, c.Name)
		}
	}
	dropped := &engine.Table{Columns: pick(loss.Before.Columns, loss.Columns)}
	shown := &engine.Table{Columns: append(pick(t.Columns, t.identity), dropped.Columns...)}
	if masked := maskedIn(r.Masks, shown, loss.Name, t.name); !r.reveal(t.name, masked) {
		return r.masked(masked...)
	}
	for _, place := range loss.Columns {
		if err := r.addColumn(place); err != nil {
			return err
		}
	}
	err := r.fillColumns()
	r.addKeys()
	return err
}

// needsValue is true of a column that MySQL cannot add to a table with rows, as its type has no empty value.
func needsValue(c *engine.Column) bool {
	return c.Declared.NotNull && !c.Generated && c.Declared.Default.Kind == engine.NoDefault &&
		spatial.MatchString(c.Type)
}

var (
	spatial = regexp.MustCompile(`geometry|point|linestring|polygon`)
	notNull = regexp.MustCompile(`(?i)\bNOT\s+NULL\b`)
)

func columnDDL(table change.TableName, c *engine.Column, verb, declaration string) inventory.Definition {
	return inventory.Definition{
		Text: fmt.Sprintf("ALTER TABLE %s %s COLUMN %s %s", inventory.Qualified(table), verb, sqltext.QuoteName(c.Name),
			declaration),
		SQLMode: strconv.FormatUint(c.Declared.SQLMode&parsingModes|sqltext.ModeInvalidDates, 10),
	}
}

// parsingModes are those of sql_mode that decide what a definition means.
const parsingModes = sqltext.ModeRealAsFloat | sqltext.ModeANSIQuotes | sqltext.ModeOracle | sqltext.ModeMaxDB |
	sqltext.ModeNoBackslashEscapes

func (r *restorer) addColumn(place int) error {
	t, before := r.target, r.loss.Before
	c := before.Columns[place]
	if again := t.ColumnNamed(c.Name); again >= 0 {
		if !rowvalue.SameType(&c, &t.Columns[again]) || c.Generated != t.Columns[again].Generated {
			return cannot("%s has another column called %s by now", t.name, c.Name)
		}
		return nil
	}
	where := "FIRST"
	for i, earlier := range before.Columns[:place] {
		if t.ColumnNamed(earlier.Name) >= 0 || slices.Contains(r.loss.Columns, i) {
			where = "AFTER " + sqltext.QuoteName(earlier.Name)
		}
	}
	declaration := c.Declared.SQL
	if needsValue(&c) {
		declaration = notNull.ReplaceAllString(declaration, "NULL")
	}
	d := columnDDL(t.name, &c, "ADD", declaration+" "+where)
	r.absent("the column "+c.Name, "columns WHERE "+tableIs(t.name)+" AND column_name = "+textOf(c.Name))
	r.definition("a column of "+t.name.String(), d)
	return nil
}

// ghost is a dropped column that had values of its own.
type ghost struct {
	engine.Column
	// at is where the rows have its old value, and again the place of a column that has its name by now, or -1.
	at, again int
	// blank is what it holds before it gets its values. It is absent if that is not certain.
	blank rowvalue.Value
}

func (r *restorer) ghosts() (all []ghost) {
	t := r.target
	for n, place := range r.loss.Columns {
		g := ghost{Column: r.loss.Before.Columns[place], at: len(t.Columns) + r.loss.Ghost + n}
		g.again = t.ColumnNamed(g.Name)
		declared := g.Column
		if g.again >= 0 {
			declared = t.Columns[g.again]
		} else if needsValue(&declared) {
			declared.Declared.NotNull = false
		}
		if blank, certain := rowvalue.Default(&declared, time.Time{}); certain {
			g.blank = blank
		}
		if !g.Generated {
			all = append(all, g)
		}
	}
	return all
}

// fillColumns gives the rows that were there at the drop their values, under the keys that they have by now.
func (r *restorer) fillColumns() error {
	t, ghosts := r.target, r.ghosts()
	if ghosts == nil {
		return nil
	}
	columns := pick(t.Columns, t.identity)
	for _, g := range ghosts {
		columns = append(columns, g.Column)
	}
	s := r.newStaging(columns)
	if err := r.loss.Rows.Each(r.ctx, func(row rowvalue.Row) error {
		if r.omits(t.name, t.Table, row, r.Until) || r.omits(r.loss.Name, t.Table, row, r.before()) {
			return nil
		}
		r.warnOfZeroes(row)
		values, lacks := pick(row, t.identity), false
		for _, g := range ghosts {
			old, now := row[g.at], g.blank
			if g.again >= 0 && row[g.again].Certain() {
				now = row[g.again]
			}
			switch {
			case old.Kind == rowvalue.Absent:
				if now == g.blank {
					r.unfilled++
				}
				return nil // It has been inserted since.
			case old.Kind == rowvalue.Unknown:
				return r.state.Why(old)
			case g.again >= 0 && !g.blank.Certain():
				return cannot("%s has a column %s again, whose default is not certain", t.name, g.Name)
			case now != g.blank && !rowvalue.Same(&g.Column, now, old):
				since := g.Name + " has been given another value since"
				r.noteConflict(undo.Conflict{Row: t.nameRow(row), Since: since})
				if r.SkipConflicts {
					return nil
				}
			}
			values, lacks = append(values, old), lacks || !rowvalue.Same(&g.Column, now, old)
		}
		if !row.Has(t.identity) {
			return cannot("the keys of %s are not known", t.name)
		}
		if !lacks {
			return nil
		}
		return s.add(values)
	}); err != nil || !s.end() {
		return err
	}
	s.update(ghosts)
	return nil
}

func (r *restorer) warnOfZeroes(row rowvalue.Row) {
	for i := 0; i < len(r.target.Columns) && r.loss.Zeroes; i++ {
		if c := &r.target.Columns[i]; row[i].Kind == rowvalue.Unknown && rowvalue.HasOddDates(c) && !c.Generated {
			r.warnOfLoss(r.ddl, r.state.Why(row[i]).Error())
		}
	}
}

// update overwrites no value that a row has been given since.
func (s *staging) update(ghosts []ghost) {
	t := s.target
	t.fires |= sqltext.Updates
	key, restored := pick(t.columns, t.identity), s.quoted[len(t.identity):]
	var set, blank []string
	for n, g := range ghosts {
		set = append(set, fmt.Sprintf("live.%s = lost.%[1]s", restored[n]))
		if g.blank.Certain() {
			sql := portable(rowvalue.SQL(&g.Column, g.blank, s.mariaDB))
			blank = append(blank, fmt.Sprintf("(%s OR %s)", rowsql.Is(g.Column, "live."+restored[n], sql),
				identical(restored[n:n+1])))
		}
	}
	for _, i := range t.written {
		if rowvalue.IsMoment(&t.Columns[i]) && !slices.Contains(restored, t.columns[i]) {
			set = append(set, fmt.Sprintf("live.%s = live.%[1]s", t.columns[i])) // That holds off ON UPDATE.
		}
	}
	untouched := "TRUE"
	if blank != nil {
		untouched = strings.Join(blank, " AND ")
	}
	if touched := "(" + untouched + ") IS NOT TRUE"; s.SkipConflicts {
		s.fill = append(s.fill, s.listLeftOut(key, s.joined(key), touched))
	} else {
		s.check("no row of "+t.name.String()+" may have been given a value since; to leave such rows out, ask again "+
			"with --skip-conflicts", s.joined(key)+"\n  WHERE "+touched)
	}
	if len(s.define) == 0 {
		s.check("no row of "+t.name.String()+" may have its values already, as it has after a run of this script",
			s.joined(key)+"\n  WHERE "+identical(restored))
	}
	s.fill = append(s.fill, step{
		Kind: changeMany, Flags: lax | unchecked,
		About: fmt.Sprintf("the values of %s in %s, for %s", strings.Join(restored, ", "), t.name, about(s.ddl)),
		SQL:   fmt.Sprintf("UPDATE %s\n  SET %s\n  WHERE %s", s.joined(key), strings.Join(set, ", "), untouched),
	})
	if !s.accepts(undo.Triggers) {
		s.check("each of those values must be as it was",
			s.joined(key)+"\n  WHERE "+untouched+" AND NOT ("+identical(restored)+")")
	}
}
