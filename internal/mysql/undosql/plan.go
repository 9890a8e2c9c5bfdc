// Package undosql writes SQL that reverses row changes, or makes them again, and brings back what DDL has destroyed.
//
// Invariant: the SQL commits only if each of its steps found the values that the
// change left, and left those that the change found. What cannot be reversed exactly is
// refused before any SQL is written, unless it is an undo.Risk that the user has accepted.
package undosql

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/decode"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"github.com/afterimage-db/afterimage/internal/mysql/sqlaudit"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Wanted says whether to reverse a record, and returns it as the trail has it. It sees every record once, in order.
type Wanted = func(change.Record) (asStored change.Record, ok bool)

// Plan collects the changes of one source, and then writes their reversal.
type Plan struct {
	undo.Options
	source string
	// forward makes the changes again, oldest first, in place of reversing them.
	forward bool
	mariaDB bool
	// present has the tables as they are at end, which is where the SQL will find them.
	present engine.Dictionary
	end     stream.Position

	store *scratch.Store
	// entries are the changes to reverse, by their place. Needs says what must be read for them beyond the log.
	entries scratch.Space
	// adopted has, for each event of a logged cascade, the key of its parent's entry.
	adopted scratch.Space
	// looped has the rows of tables that cascade to themselves, as each statement has last logged them.
	looped scratch.Space
	needs  needs
	tables map[change.TableName]*table
	sorted []*table // by name
	shapes []*shape

	// The script's parts. Steps are in the order of their changes, and lastChecks come after all of them.
	steps, lastChecks *spool
	restorations      []*restoration // newest first
	twins             twins
	scalars           scalarTables

	findings
	adding
}

// findings are what the user is told.
type findings struct {
	share     trail.Share
	warnings  warnings
	conflicts undo.Conflicts
	// undone counts the changes that have been reversed already.
	undone   int
	unnamed  unnamed
	unmasked []string
}

// adding is the transaction that is being added.
type adding struct {
	event     []images
	eventErr  error
	statement statement
	defined   map[*rowimage.Layout]*engine.Table
}

// images are those of one row of an event.
type images struct{ before, after rowvalue.Row }

// New returns an empty plan.
func New(options undo.Options) (*Plan, error) {
	store, err := scratch.Open()
	if err != nil {
		return nil, err
	}
	return &Plan{
		Options: options, store: store, entries: store.NewSpace(), adopted: store.NewSpace(), looped: store.NewSpace(),
		needs: newNeeds(),
		steps: newSpool(store), lastChecks: newSpool(store), twins: twins{rows: store.NewSpace()},
		tables: map[change.TableName]*table{}, findings: findings{unnamed: newUnnamed(), warnings: warnings{}},
		adding: adding{defined: map[*rowimage.Layout]*engine.Table{}},
	}, nil
}

// NewRedo returns an empty plan that makes changes again, on a server that lacks them.
func NewRedo() (*Plan, error) {
	p, err := New(undo.Options{Accepted: undo.Risks})
	if err == nil {
		p.forward = true
	}
	return p, err
}

// SetSource must come before Add. The dictionary has followed the source's log up to end.
func (p *Plan) SetSource(name string, present engine.Dictionary, end stream.Position) {
	p.source, p.present, p.end = name, present, end
}

// Close removes the plan's temporary files.
func (p *Plan) Close() error { return p.store.Close() }

// Add takes the wanted changes of the next transaction. The error may be a *Refusal.
func (p *Plan) Add(decoder engine.Decoder, txn stream.Transaction, wanted Wanted) error {
	err := decoder.(*decode.Decoder).Trace(txn, func(record change.Record, origin decode.Origin) error {
		if origin.Row == 0 {
			p.event, p.eventErr = nil, nil
		}
		stored, ok := wanted(record)
		if ok && stored.Erased == change.ErasedRow {
			p.warnOfErased(describe(stored))
			ok = false
		}
		if record.IsRow() && !p.forward {
			p.noteRow(record, place{txn.End(), origin.Event, origin.Row}, origin, ok)
		}
		if !ok {
			return nil
		}
		return p.addRecord(txn, stored, origin)
	})
	p.endStatement()
	return p.refusal(cmp.Or(err, p.store.Err()))
}

func (p *Plan) addRecord(txn stream.Transaction, r change.Record, origin decode.Origin) error {
	switch {
	case r.Op == change.Statement:
		return refuse(r, "it was logged as SQL, without the rows that it changed",
			orRestore+"; binlog_format = ROW logs the rows")
	case r.Op == change.Unknown:
		return refuse(r, r.Note, orRestore)
	case !r.IsRow() && p.forward:
		return refuse(r, "it changes no rows, and so cannot be part of a transaction", "")
	case r.Op == change.DDL && (sqlaudit.SQL{}).Harm(r.SQL).Destroys() && !p.onlyWidens(txn, r):
		p.needs.salvage(txn, r, p.present)
		return nil
	case !r.IsRow():
		p.PassOver(r)
		return nil
	case sqltext.HoldsCredentials(tableOf(r)):
		return refuse(r, "the table holds passwords, which are never printed", leaveOut+", and use ALTER USER or GRANT")
	case !p.reveal(tableOf(r), r.Masked):
		return refuse(r, masks(r.Masked), askAnAdmin)
	case r.Unresolved || origin.Layout.Table == nil:
		return refuse(r, "the table's definition at that point is unresolved", "`dictionary show` says why; "+orRestore)
	case origin.Layout.Table.Versioned:
		return refuse(r, "SQL cannot write the history of a system-versioned table",
			leaveOut+", and read the old rows with FOR SYSTEM_TIME")
	case dictionary.IsSequence(origin.Layout.Table):
		p.warnings.add(harmless, "the sequence "+tableOf(r).String()+" is left as it is")
		return nil
	}
	return p.addRow(txn, r, origin)
}

func (p *Plan) addRow(txn stream.Transaction, r change.Record, origin decode.Origin) error {
	row, err := p.read(origin)
	if err != nil {
		return refuse(r, err.Error(), orRestore)
	}
	if p.defined[origin.Layout] == nil {
		p.defined[origin.Layout], p.mariaDB = origin.Layout.Defined(), origin.Layout.MariaDB()
	}
	e := entry{
		shape: p.enter(tableOf(r), txn, p.defined[origin.Layout]), before: row.before, after: row.after,
		about: about(r),
	}
	if err := p.admit(&e, txn); err != nil {
		return refuse(r, err.cause, err.remedy)
	}
	if r.Op == change.Update && len(e.changed()) == 0 {
		return nil // The server logged an update that changed nothing.
	}
	if origin.CascadesLogged && !p.forward && !p.mendLoop(&e) {
		return nil
	}
	e.set(keysWereOff, !origin.ForeignKeys)
	e.set(cascadesLogged, origin.CascadesLogged)
	e.set(inCascade, p.statement.rows != nil)
	e.set(attributed, r.Actor.Account != "")
	if p.forward { // To make a change is to reverse its opposite.
		e.before, e.after = e.after, e.before
		return p.reverse(&e, reverseIt)
	}
	e.set(needsChildren, len(r.Cascades) > 0 && (r.Op == change.Delete || !p.cascadesBack(r, txn)))
	p.unnamed.reversed[likenessOf(r)] = true
	p.needs.add(txn, r, &e, p.present)
	p.keep(place{txn.End(), origin.Event, origin.Row}, loggedRow, e)
	return nil
}

func about(r change.Record) string {
	return fmt.Sprintf("%s, %s, %s", describe(r), trail.Instant(r.Time), trail.Who(r.Actor))
}

// admit holds a row against its table as that is now. The refusal lacks its subject.
func (p *Plan) admit(e *entry, txn stream.Transaction) *Refusal {
	t := e.shape.table
	if lacking := t.lacking(e.before, e.after); lacking != "" {
		return &Refusal{cause: "its row image is not full, as it lacks " + lacking,
			remedy: orRestore + "; binlog_row_image = FULL logs whole rows"}
	}
	if column := t.renumbered(txn, e.before, e.after); column != "" {
		return &Refusal{remedy: orRestore,
			cause: "the members of the column " + column + " have changed since, so the SQL would mean another value"}
	}
	if !p.forward {
		p.warnOfColumns(t, e)
	}
	return nil
}

// PassOver notes a matching record that is no change of rows.
func (p *Plan) PassOver(r change.Record) {
	p.warnings.add(harmless, describe(r)+" is not reversed: only changes of rows are, and DDL that destroys them")
}

// Warn adds a comment to the head of the script.
func (p *Plan) Warn(text string) { p.warnings.add(harmless, text) }

// LeaveOut notes that a whole transaction is not in the script, and why.
func (p *Plan) LeaveOut(txn stream.Transaction, why string) {
	p.warnings.add(harmless, fmt.Sprintf("the transaction at %s is left out: %s", txn.Begin.Long(), why))
}

// read decodes an event once, for the first of its rows that is wanted.
func (p *Plan) read(origin decode.Origin) (images, error) {
	if p.event == nil && p.eventErr == nil {
		p.eventErr = origin.Layout.Values(origin.Kind, origin.Images, func(before, after rowvalue.Row) error {
			p.event = append(p.event, images{slices.Clone(before), slices.Clone(after)})
			return nil
		})
	}
	if origin.Row >= len(p.event) {
		return images{}, fmt.Errorf("its values cannot be written as SQL: %w", p.eventErr)
	}
	return p.event[origin.Row], nil
}
