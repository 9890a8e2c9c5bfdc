package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// Verifier compares a source's standbys with it, and repairs them.
type Verifier struct {
	// Stage runs the schedules.
	Stage stage.Stage
	// DrillIfDue takes turns with a standby's verifications, which would make it look slow.
	// It must be set before the pipeline starts.
	DrillIfDue func(context.Context, *pipeline.Standby)

	source     *source.Source
	pipeline   *pipeline.Pipeline
	align      func(*pipeline.Standby) catchingAligner
	comparerOf func(dsn string) (Comparer, error)
	reading    turn
	findings   findings
}

// catchingAligner is what a verification needs of its standby.
type catchingAligner interface {
	engine.Aligner
	CatchUp(ctx context.Context) error
}

// verification is a Verifier at work on one standby.
type verification struct {
	*Verifier
	standby *pipeline.Standby
}

func (v *Verifier) of(standby *pipeline.Standby) verification { return verification{v, standby} }

// run gives each standby's schedule a goroutine, as a verification waits for its standby to catch up.
func (v *Verifier) run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	return v.pipeline.Repeat(ctx, func(agentIsThere bool) error {
		for _, standby := range v.pipeline.Standbys.OrDefault() {
			if !standby.Upkeep.TryLock() {
				continue
			}
			running.Go(func() {
				defer standby.Upkeep.Unlock()
				err := stage.Guarded(standby.Log, func() error {
					v.of(standby).doWhatIsDue(ctx, agentIsThere)
					return nil
				})
				if err != nil {
					standby.Verifying.Failure.Set(err)
				}
			})
		}
		return nil
	})
}

func (v verification) doWhatIsDue(ctx context.Context, agentIsThere bool) {
	following := v.standby.Status.Get().Connected() && !v.standby.Paused.Get()
	if agentIsThere && following && !v.source.Failover().Running() {
		v.verifyIfDue(ctx)
	} else if v.awaitsFirstDrill() {
		return
	}
	v.DrillIfDue(ctx, v.standby) // That matters most when something is away.
}

// awaitsFirstDrill holds a new standby's first drill back for its load and its first verification, up to one
// interval. A NOT READY from before those would stand until the next drill.
func (v verification) awaitsFirstDrill() bool {
	began := slices.MaxFunc([]time.Time{v.source.Opened, v.standby.Settings().Named}, time.Time.Compare)
	return v.standby.Exists() && v.standby.Noted().Drill == nil &&
		time.Since(began) < v.source.Settings.Get().DrillEvery
}

func (v verification) verifyIfDue(ctx context.Context) {
	every, last := v.source.Settings.Get().VerifyEvery, v.standby.Noted().Verification
	// A delayed one cannot be compared. If it is the only one, the failure says that the schedule does nothing.
	if v.standby.Settings().Delay > 0 && v.standby.HasOthers() {
		every = 0
	}
	since := last.Time
	if v.standby.Settings().Delay == 0 && owed(last, v.source.Archive.State().Noted.UnloggedSession, time.Now()) {
		since, every = time.Time{}, time.Hour // That is only how soon a failure is tried again.
	}
	v.standby.Verifying.DoIfDue(since, every, func() error {
		if _, err := v.verify(ctx, api.VerifyRequest{}); err != nil {
			return fmt.Errorf("the scheduled verification failed: %w", err)
		}
		return nil
	})
}

// owed reports whether an unlogged session calls for a verification now. However many there are, they keep the
// source busy for at most a tenth of the time.
func owed(last archive.Note, unlogged, now time.Time) bool {
	const restFactor = 9
	began := last.Time
	if last.Verification != nil {
		began = cmp.Or(last.Verification.Began, began)
	}
	return unlogged.After(began) && now.Sub(last.Time) >= restFactor*last.Time.Sub(began)
}

func (v verification) verify(ctx context.Context, request api.VerifyRequest) (api.Verification, error) {
	ctx, stop := v.source.UntilFailover(ctx)
	defer stop()
	result, err := v.compareAndRepair(ctx, request)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("the verification was cut short: %w", context.Cause(ctx))
	}
	result.Differences, result.Repaired = v.discreet(ctx, result.Differences), v.discreet(ctx, result.Repaired)
	return result, err
}

func (v verification) compareAndRepair(
	ctx context.Context, request api.VerifyRequest,
) (none api.Verification, _ error) {
	settings, label, aligner := v.standby.Settings(), v.standby.Label(), v.align(v.standby)
	if settings.DSN == "" {
		return none, fmt.Errorf("%s has no standby to compare with", v.source.Name)
	}
	if settings.Delay > 0 {
		return none, fmt.Errorf("the standby is kept %s behind, so it is never at the source's position; "+
			"let it catch up first, with `%s --delay 0`", settings.Delay, label.Set())
	}
	comparer, err := v.comparerOf(settings.DSN)
	if err != nil {
		return none, err
	}
	scope, err := change.ParseScope(settings.Include, settings.Exclude)
	if err != nil {
		return none, err
	}
	how := engine.Comparison{
		Aligner: aligner, Scope: scope, Rate: cmp.Or(request.Rate, v.source.Settings.Get().VerifyRate),
		Progress: v.source.Tasks.StartOn(source.VerifyTask, label.Name), Log: v.standby.Log,
	}
	defer how.Progress.End()
	// Before its turn, since a standby that is being loaded may be waiting for a snapshot.
	if err := aligner.CatchUp(ctx); err != nil {
		return none, err
	}
	release, err := v.reading.take(ctx)
	if err != nil {
		return none, err
	}
	defer release()
	result, err := v.compare(ctx, comparer, how)
	if err != nil || !request.Repair || len(result.Differences) == 0 {
		return result, err
	}
	return v.repair(ctx, comparer, how, result)
}

// repair ends with another comparison, which says what it has achieved.
func (v verification) repair(ctx context.Context, comparer Comparer, how engine.Comparison,
	before api.Verification) (api.Verification, error) {
	v.standby.Repairing.Store(true)
	defer v.standby.Repairing.Store(false)
	note := archive.Note{Text: "an operator began a repair of the standby", Repair: true}
	if err := v.standby.Note(ctx, note); err != nil {
		return before, err
	}
	if err := comparer.Repair(ctx, how, before.Differences); err != nil {
		return before, fmt.Errorf("%w; run the repair again", err)
	}
	after, err := v.compare(ctx, comparer, how)
	remains := func(d checkup.Difference) bool { return slices.Contains(after.Differences, d) }
	after.Repaired = slices.DeleteFunc(before.Differences, remains)
	return after, err
}

// compare puts its result on the record.
func (v verification) compare(ctx context.Context, comparer Comparer, how engine.Comparison) (api.Verification, error) {
	var began time.Time
	if !disk.Upgrading(v.source.Files) { // A node of an earlier release would stop at the field.
		began = time.Now().UTC()
	}
	report, err := comparer.Compare(ctx, how)
	if err != nil {
		return api.Verification{}, err
	}
	if now, err := v.comparerOf(v.standby.Settings().DSN); err != nil || now.String() != comparer.String() {
		return api.Verification{}, errors.New("the standby has been changed meanwhile; run the verification again")
	}
	result := api.Verification{
		Standby:  v.standby.Name,
		Position: report.Position.Short(), Epoch: v.source.Archive.State().NamedEpoch(report.Position),
		Tables: report.Tables, Rows: report.Rows, Unread: report.Unread, Shallow: report.Shallow,
		Differences: append([]checkup.Difference{}, report.Differences...), NotCompared: report.NotCompared,
	}
	err = v.standby.Note(ctx, archive.Note{
		Text: summarize(report, v.source.Spell(report.Position)),
		Verification: &archive.Verification{
			Position: report.Position, Differences: len(report.Differences), Began: began,
		},
	})
	if err == nil {
		v.findings.keep(result)
	}
	return result, err
}

func summarize(report checkup.Verification, position string) string {
	text := fmt.Sprintf("verified %s in %s from %s on: ",
		english.Plural(int(report.Rows), "row", ""), english.Plural(report.Tables, "table", ""), position)
	switch {
	case len(report.Differences) == 0 && report.Partial:
		text += "no difference in what could be read"
	case len(report.Differences) == 0:
		text += "the standby equals the source"
	default:
		const named = 10
		var some []string
		for _, d := range report.Differences[:min(len(report.Differences), named)] {
			if d.Key != "" { // The record is kept for good, and no mask reaches it.
				d.Key = change.Private(d.Key)
			}
			some = append(some, d.String())
		}
		text += fmt.Sprintf("%s: %s", english.Plural(len(report.Differences), "difference", ""),
			strings.Join(some, "; "))
	}
	if report.Shallow {
		text += "; definitions were compared only in outline"
	}
	if len(report.Unread) > 0 {
		text += "; the agent's filter withholds the rows of " + english.Plural(len(report.Unread), "more table", "")
	}
	if len(report.NotCompared) > 0 {
		text += "; not compared: " + strings.Join(report.NotCompared, "; ")
	}
	return text
}

// past lists every verification on the record, oldest first.
func (v *Verifier) past() ([]api.PastVerification, error) {
	past := []api.PastVerification{}
	notes, err := v.source.Archive.Notes(func(note archive.Note) bool { return note.Verification != nil })
	for _, note := range notes {
		past = append(past, api.PastVerification{Summary: note.Text, By: note.By.Account,
			Standby:          archive.StandbyName(note.Standby),
			LastVerification: v.source.DescribeVerification(note)})
	}
	return past, err
}
