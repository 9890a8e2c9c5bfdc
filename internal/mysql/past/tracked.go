package past

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// tracked is a table that a fold follows.
type tracked struct {
	*inventory.Table
	// rows is nil if its changes are only watched.
	rows   *Table
	engine string
	// links are the foreign keys through which it cascades to other tracked tables.
	links []link
	// lost are the rows that DDL has taken from it, which later DDL keeps in its shape.
	lost []*Table
	// numbered is the greatest value that the log has inserted in its AUTO_INCREMENT column.
	numbered uint64
}

func (t *tracked) known() bool { return t.rows != nil && t.rows.Lost == nil }

func (t *tracked) noteNumber(c *Change) {
	for i := range c.Definition.Columns {
		if c.Definition.Columns[i].Declared.AutoIncrement {
			n, _ := strconv.ParseUint(c.After[i].Data, 10, 63) // A negative one moves no counter.
			t.numbered = max(t.numbered, n)
		}
	}
}

// track returns nil for a table that is of no concern.
func (f *fold) track(t *inventory.Table) *tracked {
	if _, wanted := f.survey.tracked[t.ID]; wanted && f.tracked[t] == nil {
		f.tracked[t] = &tracked{Table: t}
	}
	return f.tracked[t]
}

// begin takes a table of the snapshot, or one that has just been created.
func (f *fold) begin(table *inventory.Table, at stream.Position) error {
	t := f.track(table)
	if t == nil || !f.survey.tracked[t.ID] || f.source.Snapshot == nil {
		return nil
	}
	if err := f.empty(t, at); err != nil || t.Copy == nil || !t.known() {
		return err
	}
	if t.Copy.NoRows {
		f.spoil(t, "the snapshot has no rows of "+t.Name.String()+", as they were left out or could not be read")
		return nil
	}
	rows, definition := t.rows, t.rows.Definition
	tuples, err := extract.NewTuples(*t.Copy, definition, f.survey.catalog.Server)
	if err != nil {
		return err
	}
	rows.base = &base{snapshot: f.source.Snapshot, tuples: tuples, blank: make(rowvalue.Row, len(definition.Columns))}
	for _, piece := range f.source.Snapshot.Pieces {
		if piece.Table == t.Number {
			rows.base.pieces = append(rows.base.pieces, piece)
		}
	}
	for _, c := range t.Copy.Columns[len(t.Copy.Dumped()):] {
		if place := definition.ColumnNamed(c.Name); place >= 0 {
			rows.base.blank[place], rows.doubted[place] = f.unknown("the snapshot lacks the column "+c.Name), true
		}
	}
	if slices.ContainsFunc(rows.key, func(i int) bool { return rows.doubted[i] }) {
		return f.fail(t, errUnknownKey)
	}
	return nil
}

// empty gives a table no rows, and the definition that it has at a position.
func (f *fold) empty(t *tracked, at stream.Position) error {
	described := f.Dictionary.Describe(t.Name, at)
	t.rows = &Table{Definition: described.Table}
	if !f.admits(t, described) {
		return nil
	}
	t.rows = newTable(f.store, described.Table)
	if f.Key == nil || f.survey.isParent(t.ID) {
		return nil
	}
	t.rows.only = newNarrowing(f.Key, described.Table)
	if t.rows.only == nil || !t.rows.only.primary {
		return errNeedsAllRows
	}
	return nil
}

// These engines keep no rows of their own.
var hollowEngines = []string{"blackhole", "federated", "mrg_myisam", "merge", "connect", "spider", "oqgraph", "sphinx"}

// admits reports whether the log has all that happens to a table of some definition. If not, it spoils the table.
func (f *fold) admits(t *tracked, described engine.Description) bool {
	t.engine = described.Engine
	switch name, unshipped := t.Name.String(), f.source.Unshipped(t.Name); {
	case unshipped != nil:
		t.rows.Lost = cmp.Or(t.rows.Lost, unshipped)
	case described.Table == nil:
		f.spoil(t, "the definition of "+name+" is not known: "+described.Reason)
	case described.Table.Versioned:
		f.spoil(t, name+" is system-versioned, and has its own history: read it with FOR SYSTEM_TIME")
	case dictionary.IsSequence(described.Table):
		f.spoil(t, name+" is a sequence")
	case slices.Contains(hollowEngines, described.Engine):
		f.spoil(t, name+" has the engine "+described.Engine+", which keeps its rows elsewhere")
	default:
		return true
	}
	return false
}

func (f *fold) spoil(t *tracked, cause string) {
	if t != nil && t.known() {
		t.rows.Lost = f.inexact(cause)
	}
}

// fail spoils a table for an error that is about its rows, and returns any other.
func (f *fold) fail(t *tracked, err error) error { return f.failRows(t.Name, t.rows, err) }

func (f *fold) failRows(name change.TableName, rows *Table, err error) error {
	if inexact, is := errors.AsType[*asof.Inexact](err); is {
		rows.Lost = inexact
		return nil
	}
	if errors.Is(err, errUnknownKey) || errors.Is(err, errUnplaced) {
		rows.Lost = f.inexact(name.String() + ": " + err.Error())
		return nil
	}
	return err
}

// Unreadable implements decode.Visitor.
func (f *fold) Unreadable(why string) {
	for _, t := range f.byName {
		f.spoil(t, why)
	}
}

func (f *fold) restart() {
	f.Inventory.Restart()
	for _, t := range f.byName {
		if t.known() && (t.engine == "memory" || t.engine == "heap") {
			t.rows.clear()
		}
	}
}

// checkDefinitions notices DDL that was not logged, where the agent has read the table since.
func (f *fold) checkDefinitions() {
	for _, t := range f.byName {
		now := f.Dictionary.Describe(t.Name, f.Until)
		same := func(a, b engine.Column) bool {
			return strings.EqualFold(a.Name, b.Name) && a.Type == b.Type && a.Charset == b.Charset &&
				a.Unsigned == b.Unsigned && slices.Equal(a.Labels, b.Labels)
		}
		if t.known() && now.Table != nil && !slices.EqualFunc(t.rows.Definition.Columns, now.Table.Columns, same) {
			f.txn.Begin = now.Since
			f.spoil(t, t.Name.String()+" was found altered without the log")
		}
	}
}
