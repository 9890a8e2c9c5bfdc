package undosql

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// restoration brings back one thing that DDL has destroyed.
type restoration struct {
	at stream.Position
	// define comes before all rows, and objects after all tables. Stage puts rows in a temporary table, fill moves
	// them within the script's transaction, and finish follows its commit.
	define       []step
	objects      []*inventory.Object
	stage        *spool
	fill, finish []step
	// temporary is the name of that table, if there is one.
	temporary string
}

// restorer writes one.
type restorer struct {
	*follower
	*restoration
	state *past.State
	trial *trial
	loss  *past.Loss
	ddl   change.Record
	// made has the definitions of the tables that newer restorations create.
	made map[change.TableName]*past.Loss

	// target is the table that gets the rows. Live is what the log shows of its rows, and is nil if nothing.
	target *table
	live   *past.Table
	rows   int
	// unfilled counts the rows that have been inserted since a column was dropped, and have no value for it.
	unfilled int
}

// errCannot wraps the cause for which something stays lost.
type errCannot struct{ error }

func cannot(format string, args ...any) error { return errCannot{fmt.Errorf(format, args...)} }

func (p *Plan) warnOfLoss(r change.Record, why string) {
	p.warnings.add(undo.DDL,
		describe(r)+" is not reversed in full, and what it may have destroyed does not come back ("+why+")")
}

func (f *follower) restoreAll(state *past.State, trial *trial) error {
	if f.source.Snapshot == nil {
		return nil
	}
	losses, made := slices.Clone(state.Losses), map[change.TableName]*past.Loss{}
	slices.Reverse(losses)
	// With GTIDs, MySQL takes MyISAM in a transaction only before InnoDB.
	rank := func(l *past.Loss) int {
		return slices.Index([]bool{l.Database != nil, slices.Contains(nontransactionalEngines, l.Engine), true}, true)
	}
	slices.SortStableFunc(losses, func(a, b *past.Loss) int { return cmp.Or(b.At.Compare(a.At), rank(a)-rank(b)) })
	spared := maps.Clone(f.needs.destructions)
	maps.DeleteFunc(spared, func(at stream.Position, _ change.Record) bool { return !f.source.From.Before(at) })
	f.mariaDB = state.MariaDB
	for _, loss := range losses {
		delete(spared, loss.At)
		r := &restorer{
			follower: f, restoration: &restoration{at: loss.At, stage: newSpool(f.store)}, state: state, trial: trial,
			loss: loss, ddl: f.needs.destructions[loss.At], made: made,
		}
		if err := r.run(); err != nil {
			return err
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(spared), stream.Position.Compare) {
		f.PassOver(spared[at])
	}
	return nil
}

func (r *restorer) run() error {
	err := r.plan()
	_, impossible := errors.AsType[errCannot](err)
	if _, inexact := errors.AsType[*asof.Inexact](err); impossible || inexact {
		r.warnOfLoss(r.ddl, err.Error())
		return nil
	}
	lost := r.target != nil && len(r.target.triggers.lost) > 0
	if err != nil || len(r.define)+len(r.objects)+len(r.fill)+len(r.finish) == 0 && !lost {
		return err
	}
	r.restorations = append(r.restorations, r.restoration)
	if r.loss.Database == nil || len(r.state.Losses) == 1 {
		r.rows = max(r.rows, 1)
	}
	r.share.Changes += int64(r.rows)
	if r.ddl.Actor.Account != "" {
		r.share.Attributed += int64(r.rows)
	}
	return nil
}

func (r *restorer) plan() error {
	switch loss := r.loss; {
	case loss.Database != nil:
		return r.database()
	case !r.Tables.Keeps(loss.Name):
		return nil
	case loss.Rows.Lost != nil:
		return loss.Rows.Lost
	case loss.Converted:
		r.warnOfLoss(r.ddl, "a column of "+loss.Name.String()+" was converted; `audit show --at` has its old values")
	}
	if r.loss.Kind == inventory.Altered && len(r.loss.Columns) == 0 {
		return nil
	}
	if err := r.findTarget(); err != nil {
		return err
	}
	if r.loss.Kind == inventory.Altered {
		return r.columns()
	}
	for _, next := range []func() error{r.partitions, r.copyRows} {
		if err := next(); err != nil {
			return err
		}
	}
	r.triggers()
	if r.target.fresh && r.made[r.target.name] == nil {
		r.made[r.target.name] = r.loss
	}
	return nil
}

// definition adds DDL to the steps that come before all rows.
func (r *restorer) definition(what string, d inventory.Definition) {
	r.define = append(r.define, definitionStep(what+", for "+about(r.ddl), d))
}

func (r *restorer) absent(what, from string) {
	r.define = append(r.define, step{
		Kind: checkThat, SQL: "NOT EXISTS (SELECT 1 FROM information_schema." + from + ")",
		About: what + " must not be there yet; if it is, as after a run that failed, ask for the script again",
	})
}

func (r *restorer) masked(what ...string) error {
	return &Refusal{what: describe(r.ddl), cause: masks(what), remedy: askAnAdmin}
}

func tableIs(name change.TableName) string {
	return "table_schema = " + textOf(name.Database) + " AND table_name = " + textOf(name.Table)
}

func (r *restorer) database() error {
	d := r.loss.Database
	whole := r.Tables.Keeps(change.TableName{Database: d.Name, Table: "\x00"}) // Only a wildcard matches that.
	if !r.state.Inventory.HasDatabase(d.Name) {
		r.absent("the database "+d.Name, "schemata WHERE schema_name = "+textOf(d.Name))
		for _, definition := range d.Definitions() {
			r.definition("the database "+d.Name, definition)
		}
	}
	for _, o := range d.Objects {
		switch {
		case !whole && (o.Kind != "VIEW" || !r.Tables.Keeps(o.Name)), r.state.Inventory.Has(o):
		case r.canMake(o, change.TableName{}):
			r.objects = append(r.objects, o)
		default:
			r.warnOfLoss(r.ddl, fmt.Sprintf("the %s %s %s", strings.ToLower(o.Kind), o.Name,
				r.flawOf(o, change.TableName{})))
		}
	}
	return nil
}

// findTarget takes the table itself if it is still there, and else whichever has its name. It makes a dropped one
// again if none has.
func (r *restorer) findTarget() error {
	name, own := r.loss.Table.Name, r.loss.Table
	if newer := r.made[name]; own.Dropped && (newer == nil || newer.Table != own) {
		name = r.loss.Name
	}
	var definition *engine.Table
	switch newer := r.made[name]; {
	case newer != nil:
		definition = newer.Rows.Definition
	case r.state.Inventory.Find(name) != nil:
		definition = r.state.Dictionary.Describe(name, r.Until).Table
		if live := r.state.Table(name); live != nil && live.Lost == nil {
			r.live, definition = live, live.Definition
		}
	case r.loss.Kind != inventory.Dropped:
		return cannot("%s has been dropped since; undo that too", name)
	default:
		definition = r.loss.Rows.Definition
		if err := r.create(own); err != nil {
			return err
		}
	}
	if definition == nil {
		return cannot("the definition of %s is not known", name)
	}
	r.target = r.table(name)
	r.learnTriggersOf(r.target)
	r.target.fresh = r.target.fresh || len(r.define) > 0
	r.shapeOf(r.target, definition).use()
	return nil
}

func (r *restorer) create(t *inventory.Table) error {
	comesBack := func(l *past.Loss) bool { return l.Database != nil && l.Database.Name == t.Name.Database }
	if !r.state.Inventory.HasDatabase(t.Name.Database) && !change.IsSystemDatabase(t.Name.Database) &&
		!slices.ContainsFunc(r.state.Losses, comesBack) {
		return cannot("the database %s has been dropped since; undo that too", t.Name.Database)
	}
	definitions := t.Definitions()
	if definitions == nil {
		return cannot("the definition of %s cannot be put together; `audit show --at` has its rows", t.Name)
	}
	r.absent("the table "+t.Name.String(), "tables WHERE "+tableIs(t.Name))
	for _, d := range definitions {
		if !r.mayShow(r.Masks, d, t.Name, t.Name) {
			return r.masked("a part of its definition")
		}
		r.definition("the table "+t.Name.String(), d)
	}
	return nil
}

// triggers makes again those of a dropped table that no other has taken the name of.
func (r *restorer) triggers() {
	t := r.target
	for _, o := range r.loss.Table.Triggers {
		named := func(other *inventory.Object) bool { return other.Name == o.Name }
		switch {
		case r.loss.Kind != inventory.Dropped, r.held.Has(o), slices.ContainsFunc(t.triggers.lost, named):
		case r.canMake(o, t.name):
			t.triggers.lost, t.fires = append(t.triggers.lost, o), t.fires|sqltext.Inserts
		default:
			r.warnOfLoss(r.ddl, "the trigger "+o.Name.String()+" "+r.flawOf(o, t.name))
		}
	}
}

func (r *restorer) partitions() error {
	loss, name := r.loss, r.target.name
	if loss.Kind != inventory.PartitionsEmptied || loss.Partitions == nil {
		return nil
	}
	now := r.state.Inventory.Find(name)
	if newer := r.made[name]; newer != nil {
		now = newer.Table
	}
	clauses, possible := now.Partitioning.Restore(loss.Partitioning, loss.Partitions)
	if !possible {
		r.warnings.add(harmless, name.String()+" has been partitioned anew since, so only the rows come back")
	}
	for _, clause := range clauses {
		d := inventory.Definition{Text: "ALTER TABLE " + inventory.Qualified(name) + " " + clause.SQL}
		if !r.mayShow(r.Masks, d, name, name) {
			return r.masked("a part of its definition")
		}
		r.absent("the partition "+clause.Partition,
			"partitions WHERE "+tableIs(name)+" AND partition_name = "+textOf(clause.Partition))
		r.definition("a partition of "+name.String(), d)
	}
	return nil
}
