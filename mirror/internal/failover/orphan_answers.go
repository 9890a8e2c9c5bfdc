package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// orphanAnswer is the work on one request for orphans.
type orphanAnswer struct {
	*orphans
	caller    access.Caller
	failovers []control.Failover
	choice    *orphanChoice
	// unmasked has the columns whose true values the answer rests on, as DB.TABLE.COLUMN.
	unmasked []string
}

// Orphans implements api.Mirror.
func (m *Service) Orphans(ctx context.Context, name string, asked api.OrphanQuery, printer trail.Printer) error {
	return m.readOrphans(ctx, name, asked, "read the orphaned ", func(ctx context.Context, a *orphanAnswer) error {
		return a.list(ctx, printer)
	})
}

// RedoOrphans implements api.Mirror. It lets go of the source before it writes to a client that may be slow.
func (m *Service) RedoOrphans(ctx context.Context, name string, asked api.OrphanQuery, out io.Writer) error {
	script, err := m.OrphanReader.NewRedo()
	if err != nil {
		return err
	}
	defer script.Close()
	err = m.readOrphans(ctx, name, asked, "read the SQL for the orphaned ",
		func(ctx context.Context, a *orphanAnswer) error { return a.fill(ctx, script) })
	if err != nil {
		return err
	}
	return script.WriteSQL(out)
}

// readOrphans checks a request and puts it on the record, before it has it answered.
func (m *Service) readOrphans(ctx context.Context, name string, asked api.OrphanQuery, operation string,
	answer func(context.Context, *orphanAnswer) error) error {
	s, ctx, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return err
	}
	defer release()
	a := &orphanAnswer{orphans: s.orphans, caller: access.Of(ctx)}
	note := operation + strings.TrimPrefix(asked.WithoutValues().String(), "all ")
	asked.Sources = []string{name}
	if a.choice, err = newOrphanChoice(asked.Query, m.Engine.SQL(), a.caller.May(access.Administer)); err != nil {
		return err
	}
	if err := a.findFailovers(asked.Epoch); err != nil {
		return refusal.Conflict.Wrap(err)
	}
	if err := m.Gate.Log.Add(a.caller, name, note); err != nil {
		return err
	}
	return answer(ctx, a)
}

func (a *orphanAnswer) findFailovers(epoch uint32) error {
	at, err := a.choice.transaction()
	if err != nil {
		return err
	}
	if a.failovers, err = a.askedFor(cmp.Or(epoch, at.Epoch)); err != nil || at.IsZero() {
		return err
	}
	if len(a.failovers) > 1 {
		return fmt.Errorf("--transaction: %d old sources have orphans, and each may have one at %s; add %s",
			len(a.failovers), at.Short(), a.epochFlags())
	}
	at.Epoch = cmp.Or(at.Epoch, a.failovers[0].Epoch.Fork.Epoch)
	a.choice.narrowTo(at)
	return nil
}

func (a *orphanAnswer) epochFlags() string {
	var flags []string
	for _, f := range a.failovers {
		flags = append(flags, fmt.Sprint("--epoch ", f.Epoch.Fork.Epoch))
	}
	return strings.Join(flags, " or ")
}

// list shows no masked value, to an admin either.
func (a *orphanAnswer) list(ctx context.Context, printer trail.Printer) error {
	for _, f := range a.failovers {
		err := a.each(ctx, f, func(t orphaned) error {
			_, err := t.decoder.Decode(t.txn, func(record change.Record) error {
				return a.print(t, t.read(record), printer)
			})
			return err
		})
		if errors.Is(err, trail.ErrEnough) {
			break
		}
		if err != nil {
			return err
		}
	}
	return a.choice.checkWhole()
}

func (a *orphanAnswer) print(t orphaned, o orphanedChange, printer trail.Printer) error {
	taken, err := a.choice.takes(t, o)
	if !taken {
		return err
	}
	if !t.matches(a.choice.filter, o.shown) && a.unmask(o.shown) {
		if err := a.noteUnmasked("looked among masked values, for a recovery of orphans"); err != nil {
			return err
		}
	}
	if err := printer.Print(o.shown); err != nil || !a.choice.full() {
		return err
	}
	return trail.ErrEnough
}

func (a *orphanAnswer) fill(ctx context.Context, script engine.Redo) error {
	if len(a.failovers) > 1 {
		return refusal.Conflict.Errorf("%d old sources have orphans, and each takes a script of its own; add %s",
			len(a.failovers), a.epochFlags())
	}
	f := a.failovers[0]
	nextIsBad := !f.Until.IsZero() && f.Receipt.LeftOut > 0
	err := a.each(ctx, f, func(t orphaned) error {
		script.SetSource(a.source.Name, t.definitions, t.txn.End())
		if nextIsBad && t.txn.Ending != stream.Restarted {
			nextIsBad = false
			script.LeaveOut(t.txn, "it is the one that --until stopped before")
			return nil
		}
		return script.Add(t.decoder, t.txn, func(record change.Record) (change.Record, bool, error) {
			return a.pick(t, t.read(record))
		})
	})
	if err := cmp.Or(err, a.choice.checkWhole()); err != nil {
		return err
	}
	for _, warning := range a.choice.warnings() {
		script.Warn(warning)
	}
	if len(a.unmasked) == 0 {
		return nil
	}
	script.Warn("this script holds the true values of the masked " + strings.Join(a.unmasked, ", ") +
		", which is on the record")
	return a.noteUnmasked("read masked values, for a recovery of orphans")
}

// pick returns a change as it goes into a script.
func (a *orphanAnswer) pick(t orphaned, o orphanedChange) (change.Record, bool, error) {
	taken, err := a.choice.takes(t, o)
	if !taken || len(o.shown.Masked) == 0 {
		return o.shown, taken, err
	}
	if !a.choice.throughMasks {
		return o.shown, false, refusal.Forbidden.Errorf("%s", trail.Harmless(fmt.Sprintf(
			"cannot write SQL for the %s on %s at %s: a rule masks %s, and the SQL would show the values; "+
				"an admin can do it, or leave it out with the filters, such as --table",
			o.shown.Op, tableOf(o.shown), o.shown.ShownPosition(), strings.Join(o.shown.Masked, ", "))))
	}
	a.unmask(o.shown)
	return o.plain, true, nil
}

// unmask takes a record as it is shown, and reports whether it adds a column.
func (a *orphanAnswer) unmask(shown change.Record) (added bool) {
	columns := shown.Masked
	if len(columns) == 0 { // What is hidden lies in its statement.
		columns = []string{"*"}
	}
	for _, column := range columns {
		name := trail.Harmless(tableOf(shown).String() + "." + column)
		if i, has := slices.BinarySearch(a.unmasked, name); !has {
			a.unmasked, added = slices.Insert(a.unmasked, i, name), true
		}
	}
	return added
}

func (a *orphanAnswer) noteUnmasked(operation string) error {
	return a.source.Gate.Log.Add(a.caller, a.source.Name, operation+": "+strings.Join(a.unmasked, ", "))
}
