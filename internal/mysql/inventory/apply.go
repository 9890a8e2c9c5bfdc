package inventory

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Effect is what a statement did to one table, or to a database.
type Effect struct {
	Kind  EffectKind
	Table *Table
	// Name is what the table was called before the statement.
	Name change.TableName
	// Cause goes with Spoiled and Thinned.
	Cause string
	// Partitions are those that were emptied, of the Partitioning before the statement.
	Partitions   []string
	Partitioning *Partitioning
	Database     *Database
}

// EffectKind says what became of the rows.
type EffectKind uint8

// The kinds of effect.
const (
	Created EffectKind = iota
	Dropped
	Truncated
	// Altered covers any change of the definition, and Renamed one of the name alone.
	Altered
	Renamed
	PartitionsEmptied
	// Spoiled says that the rows have changed in a way that the log does not show.
	Spoiled
	// Thinned does too, unless there were none, and so does Repaired, unless the table is InnoDB's.
	Thinned
	Repaired
	DatabaseDropped
)

// application is that of one statement.
type application struct {
	*Inventory
	Statement
	p       sqltext.Parser
	head    sqltext.Head
	summary sqltext.Summary
	effects []Effect
}

// Restart forgets the temporary tables, as the server has.
func (i *Inventory) Restart() { clear(i.temporary) }

// Apply takes the next DDL, and returns its effects in order.
func (i *Inventory) Apply(s Statement) []Effect {
	d := s.Definition
	a := &application{Inventory: i, Statement: s, p: d.parser()}
	a.head, a.summary = a.p.Head(), sqltext.Summarize(d.Text, d.Dialect, d.Database)
	for n, name := range a.summary.Tables {
		a.summary.Tables[n] = i.stored(name)
	}
	switch object := a.head.Object; {
	case object == "DATABASE":
		a.database()
	case object != "TABLE" && object != "SEQUENCE" && object != "INDEX":
		a.object()
	case len(a.summary.Tables) == 0:
	case s.Logged.Failed && !a.head.Temporary:
		for _, name := range a.summary.Tables {
			a.spoil(a.Table(name), "a "+a.head.Verb+" failed part of the way through")
		}
	default:
		a.relation()
	}
	return a.effects
}

func (a *application) add(kind EffectKind, t *Table) *Effect {
	a.effects = append(a.effects, Effect{Kind: kind, Table: t, Name: t.Name})
	return &a.effects[len(a.effects)-1]
}

func (a *application) spoil(t *Table, cause string) {
	a.add(Spoiled, t).Cause, t.steps = cause, nil
}

func (a *application) temporaryName(name change.TableName) temporaryName {
	return temporaryName{a.Logged.ThreadID, name}
}

func (a *application) relation() {
	name := a.summary.Tables[0]
	shadowed := a.temporary[a.temporaryName(name)]
	switch verb := a.head.Verb; {
	case a.head.Object == "INDEX", verb == "ALTER":
		if !shadowed && (!a.head.Conditional || a.head.Object == "INDEX" || a.tables[name] != nil) {
			a.alter(a.Table(name))
		}
		a.renameAll(true)
	case verb == "CREATE" && a.head.Temporary:
		a.temporary[a.temporaryName(name)] = true
	case verb == "CREATE":
		a.create(name)
	case verb == "RENAME":
		a.renameAll(a.Definition.Dialect.MariaDB) // MySQL's does not see temporary tables.
	case verb == "TRUNCATE" && !shadowed:
		a.add(Truncated, a.Table(name))
	case verb == "DROP", verb == "REPAIR":
		for _, name := range a.summary.Tables {
			a.dropOrRepair(name)
		}
	}
}

func (a *application) dropOrRepair(name change.TableName) {
	switch t, temporary := a.tables[name], a.temporaryName(name); {
	case a.head.Verb == "DROP" && (a.temporary[temporary] || a.head.Temporary):
		delete(a.temporary, temporary)
	case t == nil:
	case a.head.Verb == "DROP":
		a.drop(t)
	default:
		a.add(Repaired, t)
	}
}

func (a *application) drop(t *Table) {
	a.add(Dropped, t)
	t.Dropped, t.renames = true, slices.Clip(a.renames)
	delete(a.tables, t.Name)
	for _, trigger := range t.Triggers {
		delete(a.triggers, trigger.Name)
	}
}

func (a *application) create(name change.TableName) {
	old := a.tables[name]
	// MySQL logs an IF NOT EXISTS that finds the table.
	mayBeThere := old != nil || !a.whole && a.databases[name.Database] == nil
	if a.head.Conditional && !a.Definition.Dialect.MariaDB && mayBeThere {
		return
	}
	if old != nil {
		a.drop(old)
	}
	t := &Table{ID: ID{a.Logged.At, name}, Name: name, Known: true}
	a.tables[name] = t
	a.add(Created, t)
	a.p.TableName("")
	switch like := a.p.Is("LIKE") || a.p.Is("(") && a.p.Peek().Is("LIKE"); {
	case a.summary.Selects:
		a.spoil(t, "CREATE TABLE .. SELECT was logged as a statement, without its rows")
	case like:
		if model := a.summary.Tables[len(a.summary.Tables)-1]; !a.temporary[a.temporaryName(model)] && model != name {
			t.copyDefinition(a.Table(model))
		}
	case a.head.Object == "TABLE":
		t.repartition(a.p)
		t.steps = []step{a.creation(t)}
	}
}

func (a *application) alter(t *Table) {
	a.add(Altered, t)
	if t.steps != nil {
		t.steps = append(t.steps, a.alteration(t)...)
	}
	if a.head.Ignore {
		a.add(Thinned, t).Cause = "ALTER IGNORE may have deleted rows"
	}
	if a.head.Verb == "ALTER" {
		a.alterStorage(t)
	}
}

var movingVerbs = []string{"EXCHANGE", "CONVERT", "DISCARD", "IMPORT"}

// alterStorage follows the clauses that move rows.
func (a *application) alterStorage(t *Table) {
	p, verb := a.p, ""
	p.TableName("")
	for ; !p.Done() && !p.IsAny("PARTITION", "PARTITIONING", "TABLESPACE", "TABLE"); p.Skip() {
		verb = ""
		if p.IsAny("ADD", "DROP", "TRUNCATE", "REORGANIZE", "COALESCE", "REMOVE") || p.IsAny(movingVerbs...) {
			verb = strings.ToUpper(p.Text)
		}
	}
	switch before := t.Partitioning; {
	case p.Done():
	case slices.Contains(movingVerbs, verb):
		for _, name := range a.summary.Tables {
			a.spoil(a.Table(name), "ALTER TABLE .. "+verb+" moved rows without the log")
		}
	case verb == "REMOVE":
		t.Partitioning = nil
	case verb == "", !p.Is("PARTITION"):
		t.repartition(p)
	default:
		var names []string
		t.Partitioning, names = before.altered(verb, p)
		if verb == "DROP" || verb == "TRUNCATE" {
			e := a.add(PartitionsEmptied, t)
			e.Partitions, e.Partitioning = names, before
		}
	}
}

func (a *application) renameAll(seesTemporary bool) {
	for _, rename := range a.summary.Renames {
		from, to := a.stored(rename.From), a.stored(rename.To)
		switch view := a.objects[objectKey{"VIEW", from}]; {
		case from == to:
		case seesTemporary && a.temporary[a.temporaryName(from)]:
			delete(a.temporary, a.temporaryName(from))
			a.temporary[a.temporaryName(to)] = true
		case view != nil:
			a.renameView(view, to)
		case !a.head.Conditional || a.tables[from] != nil:
			t := a.Table(from)
			a.add(Renamed, t)
			delete(a.tables, from)
			t.Name, a.tables[to], a.renames = to, t, append(a.renames, change.Rename{From: from, To: to})
		}
	}
}
