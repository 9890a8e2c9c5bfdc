package undosql

import (
	"fmt"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// twins keeps a second run from adding or taking rows again, where no key tells a row from its twins.
type twins struct {
	// rows has, for each row of such a table that a step writes or takes, how many more there are after the script.
	rows scratch.Space
	// checks come before all steps.
	checks *spool
}

// twin is one entry of those.
type twin struct {
	shape *shape
	gain  int
	// inserted says that a step inserts it, and match finds it.
	inserted bool
	match    string
	row      rowvalue.Row
}

func (p *Plan) readTwin(in *pack.Reader) twin {
	return twin{
		shape: p.shapes[in.Uint()], gain: int(in.Uint()), inserted: in.Byte() == 1, match: in.Text(),
		row: rowvalue.Read(in, nil),
	}
}

// noteTwins takes the row that a step restores and the one that it takes away. Either may be empty.
func (p *Plan) noteTwins(t *table, e *entry, restored, undone []string) {
	if t.identity != nil || p.accepts(undo.Duplicates) {
		return
	}
	count := func(row rowvalue.Row, spelled []string, gain int, inserted bool) {
		key := e.shape.keyOf(row)
		if key == nil {
			return
		}
		var old twin
		if in := p.twins.rows.Get(key); in != nil {
			old = p.readTwin(in)
		}
		value := append(pack.Uint(pack.Uint(nil, uint64(e.shape.number)), uint64(old.gain+gain)), 0)
		if inserted || old.inserted {
			value[len(value)-1] = 1
		}
		p.twins.rows.Set(key, row.Append(pack.String(value, t.match(spelled))))
	}
	count(e.before, restored, 1, e.after == nil)
	count(e.after, undone, -1, false)
}

// checkTwins writes checks that cannot hold both before a run and after it. One will do where the rows are known.
func (f *follower) checkTwins(state *past.State) error {
	const hint = "; if it has twins, ask again with --accept " + string(undo.Duplicates)
	f.twins.checks = newSpool(f.store)
	counted, taken := map[*table]bool{}, false
	push := func(t *table, s step) {
		f.scalars.makeRoom(s.SQL, t.name)
		f.twins.checks.push(s)
	}
	for _, value := range f.twins.rows.Each(nil) {
		w := f.readTwin(pack.NewReader(value))
		t := w.shape.table
		if w.gain == 0 || counted[t] {
			continue
		}
		count := "(SELECT COUNT(*) FROM " + t.quoted + " WHERE " + w.match + ")"
		known, certain, err := f.count(state, w)
		counted[t] = certain
		switch {
		case err != nil:
			return err
		case certain:
			push(t, step{Kind: checkThat, SQL: fmt.Sprint(count, " = ", known), About: t.name.String() +
				" has no key, so it must have this row as often as when the script was written, and before it was run"})
		case w.gain > 0 && w.inserted:
			push(t, step{Kind: checkAbsence, SQL: "SELECT 1 FROM " + t.quoted + " WHERE " + w.match,
				About: t.name.String() + " has no key, so a deleted row must not be there already" + hint})
		case w.gain < 0:
			if !taken {
				push(t, step{Kind: plainSQL, SQL: "SET @undo_first = FALSE"})
			}
			taken = true
			sql := fmt.Sprintf("SET @undo_first = IF(@undo_first, TRUE, %s <= %d)", count, -w.gain)
			push(t, step{Kind: plainSQL, SQL: sql})
		}
	}
	if taken {
		f.twins.checks.push(step{Kind: checkThat, SQL: "@undo_first",
			About: "in a table without a key, some row that is to go must have no twin for a second run" + hint})
	}
	return nil
}

// count returns how many rows like one there are by now, and whether that is certain.
func (f *follower) count(state *past.State, w twin) (count int, certain bool, err error) {
	rows := state.Table(w.shape.table.name)
	known := rows != nil && rows.Lost == nil
	if !known || len(rows.Definition.Columns) != len(w.shape.definition.Columns) {
		return 0, false, nil
	}
	for i, c := range rows.Definition.Columns {
		if was := w.shape.definition.Columns[i]; c.Name != was.Name || !rowvalue.SameType(&c, &was) {
			return 0, false, nil
		}
	}
	return rows.Count(f.ctx, w.row)
}
