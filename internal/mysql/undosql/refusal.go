package undosql

import (
	"errors"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// Refusal says why a change cannot be reversed.
type Refusal struct {
	what, cause, remedy string
	// redo says that the change was to be made again, and not reversed.
	redo bool
}

func refuse(r change.Record, cause, remedy string) error {
	return &Refusal{what: describe(r), cause: cause, remedy: remedy}
}

// refusal gives a *Refusal its kind.
func (p *Plan) refusal(err error) error {
	if refused, is := errors.AsType[*Refusal](err); is {
		refused.redo = p.forward
		return refusal.Conflict.Wrap(err)
	}
	return err
}

func (r *Refusal) Error() string {
	if r.redo {
		return trail.Harmless(fmt.Sprintf("cannot write SQL for %s: %s; list the changes without --sql, "+
			"and make them by hand", r.what, r.cause))
	}
	return trail.Harmless(fmt.Sprintf("cannot undo %s: %s; %s", r.what, r.cause, r.remedy))
}

const (
	leaveOut  = "leave it out with the filters"
	orRestore = leaveOut + ", or take the rows from a `restore --until` an earlier position"
)

func describe(r change.Record) string {
	text := "the " + string(r.Op)
	if !r.IsRow() {
		text += " record"
	}
	if r.Table != "" {
		text += " on " + tableOf(r).String()
	}
	if r.Position == "" {
		return text + " of " + trail.Instant(r.Time)
	}
	return text + " at " + r.ShownPosition()
}

func tableOf(r change.Record) change.TableName {
	return change.TableName{Database: r.Database, Table: r.Table}
}
