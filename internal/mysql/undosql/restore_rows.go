package undosql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// copier puts the rows of a dropped or emptied table back, beside those that have been written since.
type copier struct {
	*staging
	// places are those of the target's columns that the rows have.
	places []int
	first  rowvalue.Row
	// there counts the rows that the table has again, and highest is the greatest value of its AUTO_INCREMENT.
	there   int
	highest uint64
}

func (r *restorer) copyRows() error {
	lost, t := r.loss.Rows, r.target
	if masked := maskedIn(r.Masks, lost.Definition, r.loss.Name, t.name); !r.reveal(t.name, masked) {
		return r.masked(masked...)
	}
	c := &copier{places: slices.DeleteFunc(slices.Clone(t.written), func(i int) bool {
		at := lost.Definition.ColumnNamed(t.Columns[i].Name)
		return at < 0 || lost.Definition.Columns[at].Declared.Virtual
	})}
	for _, i := range past.Writable(lost.Definition) {
		if name := lost.Definition.Columns[i].Name; !slices.Contains(c.places, t.ColumnNamed(name)) {
			r.warnOfColumn(t, name, "is not in the table that has that name now, so its values do not come back")
		}
	}
	if len(c.places) == 0 {
		return cannot("%s has none of the columns that it had", t.name)
	}
	c.staging = r.newStaging(pick(t.Columns, c.places))
	reshaping := past.ByName(lost.Definition, t.Table)
	var row rowvalue.Row
	writable := past.Writable(lost.Definition)
	if err := lost.Each(r.ctx, func(old rowvalue.Row) error {
		if r.omits(r.loss.Name, lost.Definition, old, r.before()) {
			return nil
		}
		for _, i := range writable {
			if old[i].Kind == rowvalue.Unknown {
				return r.state.Why(old[i])
			}
		}
		row = reshaping.Apply(old, row)
		return c.take(row[:len(t.Columns)])
	}); err != nil {
		return err
	}
	if c.there > 0 && t.identity == nil && c.rows > 0 {
		r.warnings.add(undo.Duplicates, fmt.Sprintf("%s has no key, and has some of the lost rows again", t.name))
	}
	r.undone += c.there
	if c.end() {
		c.write()
	} else if t.fresh {
		c.reserveNumbers()
	}
	return nil
}

func (c *copier) take(row rowvalue.Row) error {
	t := c.target
	for _, i := range c.places {
		if !row[i].Certain() {
			return cannot("a value does not fit the column %s of the table that is %s now", t.Columns[i].Name, t.name)
		}
		if t.Columns[i].Declared.AutoIncrement {
			n, _ := strconv.ParseUint(row[i].Data, 10, 63)
			c.highest = max(c.highest, n)
		}
	}
	if taken, err := c.isTaken(row); taken || err != nil {
		return err
	}
	if gone := c.claims.goneParent(t.Table, row, nil); gone != "" && !c.accepts(undo.Dangling) {
		c.noteConflict(undo.Conflict{Row: t.nameRow(row), Since: gone})
		if c.SkipConflicts {
			return nil
		}
	}
	if c.first == nil {
		c.first = slices.Clone(row)
	}
	return c.add(pick(row, c.places))
}

// isTaken reports whether the log shows that a row is there already, or another with its key.
func (c *copier) isTaken(row rowvalue.Row) (bool, error) {
	t := c.target
	if c.live == nil {
		return false, nil
	}
	if key := t.Places(t.PrimaryKey); key == nil || !row.Has(key) {
		if c.accepts(undo.Duplicates) || !row.Has(t.written) {
			return false, nil
		}
		count, _, err := c.live.Count(c.ctx, row)
		c.there += min(count, 1)
		return count > 0, err
	}
	other := c.live.Written(row)
	if other == nil {
		return false, nil
	}
	if state, tracked := c.trial.rows.get(c.shapeOf(t, t.Table).keyOf(row)); tracked && state.count == 0 {
		return false, nil // An earlier step deletes it.
	}
	if !slices.ContainsFunc(c.places, func(i int) bool { return !rowvalue.Same(&t.Columns[i], row[i], other[i]) }) {
		c.there++
		return true, nil
	}
	c.noteConflict(undo.Conflict{Row: t.nameRow(row), Since: "another row has its key by now"})
	return c.SkipConflicts, nil
}

func (r *restorer) noteConflict(conflict undo.Conflict) {
	r.conflicts.Add(conflict)
	r.stage.push(step{Kind: remark, About: undo.Mark(r.SkipConflicts) + conflict.String()})
}

func (c *copier) write() {
	t, name := c.target, c.target.name.String()
	t.fires |= sqltext.Inserts
	c.reserveNumbers()
	keys := slices.DeleteFunc(append([][]int{t.Places(t.PrimaryKey)}, uniqueKeys(t.Table)...), func(key []int) bool {
		return key == nil || slices.ContainsFunc(key, func(i int) bool { return !slices.Contains(c.places, i) })
	})
	keyed := slices.ContainsFunc(keys, func(key []int) bool { return slices.Equal(key, t.identity) })
	again := "no lost row may be in " + name + " already, as it is after a run of this script"
	same := equal(pick(t.columns, t.identity)) + "\n    AND " + identical(c.quoted)
	if keyed {
		c.check(again, c.joined(pick(t.columns, t.identity))+"\n  WHERE "+identical(c.quoted))
	} else if !c.accepts(undo.Duplicates) {
		values, _ := c.spell(t.Table, c.first) // It has been spelled before.
		c.check(again, t.quoted+" WHERE "+t.matchIn(values, func(i int) bool { return slices.Contains(c.places, i) }))
	}
	for _, key := range keys {
		columns := pick(t.columns, key)
		if !c.SkipConflicts {
			c.check("no row that has been written to "+name+" since may have a lost row's "+strings.Join(columns, ", ")+
				"; to leave such rows out, ask again with --skip-conflicts", c.joined(columns))
			continue
		}
		c.fill = append(c.fill, c.listLeftOut(columns, c.joined(columns), "TRUE"), step{
			Kind: changeMany, About: "leave out the rows whose key another has taken by now",
			SQL: "DELETE FROM " + c.temporary + " WHERE EXISTS (SELECT 1 FROM " + t.quoted + " AS live WHERE " +
				equalTo(c.temporary, columns) + ")",
		})
	}
	list := strings.Join(c.quoted, ", ")
	c.fill = append(c.fill, step{
		Kind: changeMany, Flags: lax | unchecked,
		About: fmt.Sprintf("%s of %s, for %s", english.Plural(c.rows, "row", ""), name, about(c.ddl)),
		SQL:   fmt.Sprintf("INSERT INTO %s (%s)\n  SELECT %[2]s FROM %s WHERE TRUE", t.quoted, list, c.temporary),
	})
	if keyed && !c.accepts(undo.Triggers) {
		c.check("each of those rows must be as it was",
			c.temporary+" AS lost WHERE NOT EXISTS (SELECT 1 FROM "+t.quoted+" AS live WHERE "+same+")")
	}
	c.forbidDangling()
}

// check adds a step that must find no row.
func (s *staging) check(about, from string) {
	s.scalars.makeRoom(from, s.target.name)
	s.fill = append(s.fill, step{Kind: checkThat, About: about, SQL: "NOT EXISTS (SELECT 1 FROM " + from + ")"})
}

// reserveNumbers keeps the rows that are written while the script runs from taking the lost ones' keys.
func (c *copier) reserveNumbers() {
	t := c.target
	place := slices.IndexFunc(t.Columns, func(column engine.Column) bool { return column.Declared.AutoIncrement })
	c.highest = max(c.highest, c.loss.Numbered)
	if place < 0 || c.highest == 0 || c.loss.Kind == inventory.PartitionsEmptied {
		return
	}
	s := definitionStep("new rows of "+t.name.String()+" get numbers after the lost ones", inventory.Definition{
		Text: fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %d", inventory.Qualified(t.name), c.highest+1),
	})
	s.ReadBack = fmt.Sprintf("(SELECT IFNULL(MAX(%s), 0) FROM %s) < %d", t.columns[place], t.quoted, c.highest)
	c.define = append(c.define, s)
}

// forbidDangling leaves out the parents that were lost by the same statement, as they come back just as they were.
func (c *copier) forbidDangling() {
	t := c.target
	for _, key := range t.ForeignKeys {
		together := slices.ContainsFunc(c.state.Losses, func(l *past.Loss) bool {
			return l.At == c.at && l.Name == key.Parent && c.Tables.Keeps(l.Name)
		})
		places := t.Places(key.Columns)
		if together || c.accepts(undo.Dangling) || len(key.ParentColumns) != len(places) ||
			slices.ContainsFunc(places, func(i int) bool { return !slices.Contains(c.places, i) }) {
			continue
		}
		if !c.state.Dictionary.Describe(key.Parent, c.Until).Exists && !c.willMake(key.Parent) {
			c.warnings.add(undo.Dangling, fmt.Sprintf("%s refers to %s, which is not there", t.name, key.Parent))
			continue
		}
		var given, joins []string
		for n, column := range key.Columns {
			given = append(given, "lost."+quote(column)+" IS NOT NULL")
			joins = append(joins, "parent."+quote(key.ParentColumns[n])+" = lost."+quote(column))
		}
		c.lastChecks.push(step{
			Kind: checkAbsence,
			About: fmt.Sprintf("no row of %s may come back without its row of %s", t.name, key.Parent) +
				orAccept(undo.Dangling),
			SQL: fmt.Sprintf("SELECT 1 FROM %s AS lost WHERE %s\n  AND NOT EXISTS (SELECT 1 FROM %s AS parent WHERE "+
				"%s LOCK IN SHARE MODE)", c.temporary, strings.Join(given, " AND "), qualified(key.Parent),
				strings.Join(joins, " AND ")),
		})
	}
}

func (r *restorer) willMake(name change.TableName) bool {
	return r.Tables.Keeps(name) && slices.ContainsFunc(r.state.Losses, func(l *past.Loss) bool {
		return l.Kind == inventory.Dropped && l.Name == name
	})
}
