package past

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/decode"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Rows implements decode.Visitor.
func (f *fold) Rows(event *decode.Rows) error {
	name := event.Name()
	t := f.byName[name]
	if t == nil {
		f.notePassedOver(event)
		t = &f.untracked
	}
	watched := f.observes(name)
	cascading := len(t.links) > 0 && event.Kind != rowimage.Insert && event.ForeignKeys && !event.CascadesLogged
	if !t.known() && !watched && !cascading {
		return nil
	}
	at := f.txn.Changes().Begin
	if f.txn.Holds.Any(stream.HoldsDefinitions) {
		at = f.txn.End() // The rows of CREATE .. SELECT belong to the new table.
	}
	if t.known() && !event.Bind(t.rows.asCandidates) {
		f.spoil(t, "the rows of "+name.String()+" do not fit its definition, which was changed without the log")
	}
	if !t.known() && !event.Bind(f.Dictionary.Candidates(name, at)) {
		f.spoilBelow(t, f.inexact("the definition of "+name.String()+" is not known"))
		return nil
	}
	c := Change{Transaction: f.txn, Event: event.Event, Row: -1, Name: name, Definition: event.Layout.Defined()}
	var failure error
	err := event.Layout.Values(event.Kind, event.Images, func(before, after rowvalue.Row) error {
		c.Row, c.Before, c.After = c.Row+1, before, after
		if t.known() {
			failure = f.fail(t, f.apply(t, event, &c))
		}
		if failure == nil && cascading {
			failure = f.cascade(t, &c, 1)
		}
		if failure == nil && watched {
			failure = f.Observer.Changed(&c)
		}
		return failure
	})
	if err != nil && failure == nil {
		why := f.inexact(fmt.Sprintf("the rows of %s cannot be read: %v", name, err))
		f.spoil(t, why.Cause)
		f.spoilBelow(t, why)
	}
	return failure
}

// notePassedOver spoils the tables that may lie beneath a MERGE table, under whose name their rows are logged.
func (f *fold) notePassedOver(event *decode.Rows) {
	for _, t := range f.myISAM {
		through := f.Dictionary.Describe(event.Name(), f.txn.Begin).Engine
		if through == "mrg_myisam" || through == "merge" {
			f.spoil(t, "rows were written through the MERGE table "+event.Name().String())
		}
	}
}

// apply makes a change to the rows. Where it has had to look one up, it leaves the change with whole images.
func (f *fold) apply(t *tracked, event *decode.Rows, c *Change) error {
	rows := t.rows
	if c.Before == nil {
		t.noteNumber(c)
		return f.insert(rows, c)
	}
	keyed := rows.key != nil && c.Before.Has(rows.key)
	whole := c.After == nil || isWhole(rows.Definition, c.After)
	if only := rows.only; only != nil {
		if !keyed {
			return errNeedsAllRows
		}
		had, has := only.keeps(c.Before), c.After != nil && only.keeps(Overlay(c.Before, c.After))
		switch {
		case !had && !has:
			return nil
		case !had && !whole:
			return errNeedsAllRows
		case !had:
			rows.put(c.After)
			return nil
		case !has:
			defer func(after rowvalue.Row) { c.After = after }(c.After)
			c.After, whole = nil, true
		}
	}
	needsOld := len(t.links) > 0 && !isWhole(rows.Definition, c.Before)
	if keyed && whole && len(rows.indexes) == 0 && rows.ghosts == 0 && !needsOld {
		rows.overwrite(c.Before, c.After)
		return nil
	}
	id, old, err := rows.find(f.ctx, c.Before)
	if err != nil {
		return err
	}
	if old == nil {
		return f.inexact("a row of " + t.Name.String() + " changed that cannot be told among those of the snapshot " +
			"and the log, as after a write with sql_log_bin = 0")
	}
	c.Before = Overlay(old, c.Before)
	if c.After != nil {
		c.After = f.complete(event, c.Before, c.After)
		if !c.After.Has(rows.key) {
			return errUnknownKey
		}
	}
	rows.replace(id, old, c.After)
	return nil
}

// overwrite needs no more of the old row than its key.
func (t *Table) overwrite(before, after rowvalue.Row) {
	if after == nil || slices.ContainsFunc(t.key, func(i int) bool { return before[i] != after[i] }) {
		t.remove(t.keyOf(before), nil)
	}
	if after != nil {
		t.put(after)
	}
}

func isWhole(t *engine.Table, image rowvalue.Row) bool {
	for i := range t.Columns {
		if !image[i].Certain() && !t.Columns[i].Declared.Virtual {
			return false
		}
	}
	return true
}

// Overlay returns a row with the certain values of an image.
func Overlay(row, image rowvalue.Row) rowvalue.Row {
	row = slices.Clone(row)
	for i, v := range image {
		if v.Certain() {
			row[i] = v
		}
	}
	return row
}

// complete returns the row that an update has left.
func (f *fold) complete(event *decode.Rows, old, image rowvalue.Row) rowvalue.Row {
	row := Overlay(old, image)
	for i, v := range image {
		switch c := &event.Layout.Table.Columns[i]; {
		case v.Kind == rowvalue.Edits && old[i].Kind == rowvalue.Known:
			var err error
			if row[i], err = event.Layout.Edit(i, old[i], v); err != nil {
				row[i] = f.unknown("an edit of the column " + c.Name + " does not fit its document")
			}
		case v.Kind == rowvalue.Absent && c.Generated && !c.Declared.Virtual && f.MariaDB:
			row[i] = f.unknown("an update was logged without the generated column " + c.Name)
		case v.Kind == rowvalue.Absent && !c.Declared.Virtual && replaces(event.Annotation):
			row[i] = f.unknown("a REPLACE was logged without the column " + c.Name + ", which it may have reset")
		}
	}
	return row
}

func replaces(annotation []byte) bool {
	if !bytes.Contains(bytes.ToUpper(annotation), []byte("REPLACE")) {
		return false
	}
	p := sqltext.NewParser(string(annotation), sqltext.Dialect{MariaDB: true})
	return p.IsAny("REPLACE", "LOAD")
}

func (f *fold) insert(rows *Table, c *Change) error {
	for i, v := range c.After {
		if column := &rows.Definition.Columns[i]; v.Kind == rowvalue.Absent {
			given, certain := rowvalue.Default(column, time.Time{})
			if !certain {
				given = f.unknown("an insert was logged without " + column.Name + ", whose default is not certain")
			}
			c.After[i] = given
		}
	}
	if !c.After.Has(rows.key) {
		return errUnknownKey
	}
	if rows.only.keeps(c.After) {
		rows.put(append(slices.Clip(c.After), make(rowvalue.Row, rows.ghosts)...))
	}
	return nil
}
