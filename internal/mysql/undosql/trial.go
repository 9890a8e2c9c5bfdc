package undosql

import (
	"cmp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// verdict is what becomes of an entry.
type verdict uint8

const (
	reverseIt verdict = iota
	// keepStamps reverses an update of a row that has been updated since, and so stamped.
	keepStamps
	undoneAlready
	conflicting
)

// trial runs the script on what the log shows of the rows, to find the steps that would fail.
type trial struct {
	rows      *rowStates
	claims    *claims
	verdicts  scratch.Space
	conflicts undo.Conflicts
	undone    int
	// missing has the keys of parents that do not come back. Their children must not, least of all to another row
	// that has the key by now. Grown says that this trial has added some.
	missing           scratch.Space
	anyMissing, grown bool
}

// tryAll repeats until it knows every parent that stays away, since a child may come before its parent.
func (f *follower) tryAll() *trial {
	t := &trial{missing: f.store.NewSpace(), grown: true}
	for t.grown && f.ctx.Err() == nil {
		t = &trial{
			rows:   &rowStates{space: f.store.NewSpace(), earlier: f.rows, truncations: f.rows.truncations},
			claims: f.claims, verdicts: f.store.NewSpace(), missing: t.missing, anyMissing: t.anyMissing,
		}
		for key, value := range f.entries.Backward() {
			if e := f.readEntry(pack.NewReader(value)); e.mark == 0 {
				t.try(key, e, f.accepts(undo.Duplicates))
			}
		}
	}
	return t
}

func (t *trial) verdictOn(key []byte) (v verdict, why string) {
	if in := t.verdicts.Get(key); in != nil {
		return verdict(in.Byte()), in.Text()
	}
	return reverseIt, ""
}

func (t *trial) try(key []byte, e *entry, duplicates bool) {
	table := e.shape.use().table
	var v verdict
	var since string
	if table.identity == nil {
		v, since = t.judgeKeyless(e, duplicates)
	} else {
		v, since = t.judge(e)
	}
	if parent := t.missingParent(e); v < undoneAlready && parent != "" {
		v, since = conflicting, "its row of "+parent+" does not come back"
	}
	obstacle := t.claims.takenValue(e)
	if obstacle == "" && (e.is(inCascade) || !e.is(keysWereOff)) {
		obstacle = t.claims.goneParent(e.shape.definition, e.before, e.after)
	}
	if v < undoneAlready && obstacle != "" {
		v, since = conflicting, obstacle
	}
	switch v {
	case conflicting:
		row := e.after
		if row == nil {
			row = e.before
		}
		conflict := undo.Conflict{Row: table.nameRow(row), Since: since}
		t.conflicts.Add(conflict)
		t.noteMissing(e)
		since = conflict.String() + "; " + e.about
	case undoneAlready:
		t.undone++
	default:
		t.rows.move(e.shape, e.after, e.before, nil)
	}
	if v != reverseIt {
		t.verdicts.Set(key, pack.String([]byte{byte(v)}, since))
	}
}

func (t *trial) judge(e *entry) (_ verdict, since string) {
	table, shape := e.shape.table, e.shape
	left, _ := t.rows.get(shape.keyOf(e.after))
	found, _ := t.rows.get(shape.keyOf(e.before))
	if left.by == "" && found.by == "" {
		return reverseIt, ""
	}
	all := slices.DeleteFunc(slices.Clone(table.written), table.isStamped)
	restored := all
	if e.before != nil && e.after != nil {
		restored = slices.DeleteFunc(e.changed(), table.isStamped)
	}
	differing := func(state rowState, image rowvalue.Row, places []int) (names []string) {
		for _, i := range places {
			if !state.has(shape, image, i) {
				names = append(names, table.Columns[i].Name)
			}
		}
		return names
	}
	rekeys := string(shape.keyOf(e.before)) != string(shape.keyOf(e.after))
	taken := e.before != nil && rekeys && found.count > 0
	if e.after != nil && left.count > 0 && !taken {
		names := differing(left, e.after, restored)
		switch {
		case names == nil && differing(left, e.after, all) != nil:
			return keepStamps, ""
		case names == nil:
			return reverseIt, ""
		case rekeys || differing(left, e.before, restored) != nil:
			return conflicting, strings.Join(names, ", ") + " changed again; its last change is at " + left.by
		}
		return undoneAlready, ""
	}
	switch {
	case taken && (e.after == nil || left.count == 0) && differing(found, e.before, restored) == nil:
		return undoneAlready, ""
	case taken:
		return conflicting, "another row has had its key since " + cmp.Or(found.by, left.by)
	case e.after == nil:
		return reverseIt, ""
	case e.before == nil || len(restored) == 0:
		return undoneAlready, ""
	}
	return conflicting, "it was deleted, or given another key, at " + cmp.Or(left.by, found.by)
}

// judgeKeyless cannot tell a row from its twins, so it counts them.
func (t *trial) judgeKeyless(e *entry, duplicates bool) (_ verdict, since string) {
	left, _ := t.rows.get(e.shape.keyOf(e.after))
	found, _ := t.rows.get(e.shape.keyOf(e.before))
	gone := e.after != nil && left.by != "" && left.count == 0
	if found.others > 0 && (gone || e.after == nil && !duplicates) {
		found.others--
		t.rows.set(e.shape.keyOf(e.before), found)
		return undoneAlready, ""
	}
	if gone {
		return conflicting, "it was changed or deleted at " + left.by
	}
	return reverseIt, ""
}

func missingKey(key engine.ForeignKey, t *engine.Table, columns []string, row rowvalue.Row) []byte {
	places := t.Places(columns)
	if row == nil || places == nil || !row.Has(places) {
		return nil
	}
	name := pack.String(nil, strings.ToLower(key.Parent.String()+"\x00"+strings.Join(key.ParentColumns, "\x00")))
	return rowvalue.AppendKey(name, t.Columns, places, row)
}

func (t *trial) noteMissing(e *entry) {
	table := e.shape.table
	for _, child := range table.children {
		key, _ := movedKey(child.Key, table.Table, child.Key.ParentColumns, e.before, e.after)
		if key != nil && t.missing.Get(key) == nil {
			t.missing.Set(key, nil)
			t.anyMissing, t.grown = true, true
		}
	}
}

// missingParent names the table of a row that does not come back, and that a step would have its own refer to.
func (t *trial) missingParent(e *entry) string {
	definition := e.shape.definition
	for i := 0; i < len(definition.ForeignKeys) && t.anyMissing; i++ {
		foreign := definition.ForeignKeys[i]
		key, _ := movedKey(foreign, definition, foreign.Columns, e.before, e.after)
		if key != nil && t.missing.Get(key) != nil {
			return foreign.Parent.String()
		}
	}
	return ""
}
