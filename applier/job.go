package applier

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/queue"
)

// Job is what an applier and its sink share: whose transactions they apply, and what operators have decided.
type Job struct {
	// Source is the source's name. SourceID ties the sink to it, whatever its name.
	Source, SourceID string
	Archive          *archive.Archive
	Queue            *queue.Queue
	// StandbyName says which of the source's standbys the sink is, and StandbyNamed when it became that.
	StandbyName  string
	StandbyNamed time.Time
	// Labelled returns how messages name it now, as other standbys come and go. It may be nil.
	Labelled func() Label
	// Restoring says that the sink is not the source's standby, but a copy that is being
	// built. It is left writable, and gets the transactions that an operator had the standby skip.
	Restoring bool
	Log       *slog.Logger
}

// Label returns how messages name the sink.
func (j *Job) Label() Label {
	if j.Labelled == nil {
		return Label{Source: j.Source}
	}
	return j.Labelled()
}

// Noted returns what is on the record about this standby.
func (j *Job) Noted() archive.StandbyNoted { return j.Archive.State().Noted.Standby(j.StandbyName) }

// Note puts something about this standby on the record.
func (j *Job) Note(note archive.Note) error {
	note.Standby, note.Text = archive.StoredStandby(j.StandbyName), j.Label().Say(note.Text)
	return j.Archive.Apply(archive.Command{Note: &note})
}

// Decision is an operator's latest `source retry` or `source skip` at a position.
type Decision struct {
	// Number is higher for a later decision, and zero if there is none.
	Number int
	Skip   bool
}

// Made reports whether there is one.
func (d Decision) Made() bool { return d.Number > 0 }

// DecisionAt passes over a skip that was meant for another standby, or for this one before it was loaded anew.
func (j *Job) DecisionAt(at stream.Position) Decision {
	decisions := j.Noted().Decisions
	if j.Restoring {
		decisions = j.Archive.State().Noted.Decisions()
	}
	for _, d := range slices.Backward(decisions) {
		another := j.Restoring || d.Reloaded || d.Time.Before(j.StandbyNamed)
		if d.Transaction == at && (!another || !d.Skip) {
			return Decision{Number: d.Number, Skip: d.Skip}
		}
	}
	return Decision{}
}

// Stop returns the error for a transaction that the sink refuses.
func (j *Job) Stop(txn stream.Transaction, cause error) error {
	return j.StopWithRemedy(txn, cause, fmt.Sprintf("Mend the standby and run `afterimage source retry %s`, "+
		"or leave this transaction out with `afterimage source skip %[1]s`", j.Label().Target()))
}

// StopInDoubt returns the error for a transaction that the sink may hold in whole, in part or not at all.
func (j *Job) StopInDoubt(txn stream.Transaction, cause error) error {
	if !j.Restoring {
		cause = fmt.Errorf("an earlier attempt was interrupted, and %w", cause)
	}
	return j.StopWithRemedy(txn, cause, fmt.Sprintf("If the standby has all of it, run `afterimage source skip %s`; "+
		"if it has none, `afterimage source retry %[1]s`", j.Label().Target()))
}

// StopWithRemedy returns a *StopError, except in a restore, which has no decisions to wait for.
func (j *Job) StopWithRemedy(txn stream.Transaction, cause error, remedy string) error {
	at, reason := j.Archive.State().Spell(txn.Begin), strings.TrimSuffix(cause.Error(), ".")
	if _, crosses := errors.AsType[*change.CrossingError](cause); crosses {
		return fmt.Errorf("the restore stopped before the transaction at %s: %w", at, cause)
	}
	if j.Restoring {
		return fmt.Errorf("the restore stopped before the transaction at %s: %s. Restore up to there, or other "+
			"tables, or mend the server and run the restore again", at, reason)
	}
	message := fmt.Sprintf("the standby stopped before the transaction at %s: %s. %s", at, reason, remedy)
	return &StopError{Transaction: txn.Begin, Message: message}
}
