package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// Failure says why the trail, or one of some standbys, has stopped.
func (p *Pipeline) Failure(standbys ...*Standby) error {
	var failures []error
	for _, standby := range standbys {
		failures = append(failures, standby.Label().Wrap(standby.Stage.Failure.Get()))
	}
	if err := p.Recorder.Stage.Failure.Get(); err != nil {
		failures = append(failures,
			fmt.Errorf("the trail stopped: %w; mend that, and run `afterimage source resume %s`", err, p.Source.Name))
	}
	return errors.Join(append(failures, p.SnapshotFailure(standbys...))...)
}

// SnapshotFailure says why the snapshot that one of some standbys needs has not been taken. That is over once someone
// has taken one by hand.
func (p *Pipeline) SnapshotFailure(standbys ...*Standby) error {
	if err := p.Snapshotter.Failure.Get(); err != nil && slices.ContainsFunc(standbys, (*Standby).NeedsSnapshot) {
		return err
	}
	return nil
}

// OwnFailure says why a store that each node has for itself is not being kept up.
func (p *Pipeline) OwnFailure() error {
	if p.Source.OpenErr != nil {
		return nil //nolint:nilerr // Its stages never ran, and callers report openErr itself.
	}
	err := cmp.Or(p.indexer.Failure.Get(), p.Recorder.Stage.Failure.Get(), p.Source.Trail.Err())
	if err == nil {
		return nil
	}
	return fmt.Errorf("its trail of %s has stopped: %s", p.Source.Name, change.Redact(err.Error()))
}

// AuditWarnings are for the status.
func (p *Pipeline) AuditWarnings() (warnings []string) {
	for receiver, err := range p.Alerts.Undelivered.Get() {
		warnings = append(warnings,
			fmt.Sprintf("alerts are waiting for %s, which is not taking them: %v", rules.ReceiverName(receiver), err))
	}
	slices.Sort(warnings)
	warnings = append(warnings, p.Recorder.warnings()...)
	if err := p.Alerts.stage.Failure.Get(); err != nil {
		warnings = append(warnings, fmt.Sprintf("alerts have stopped: %v; mend that, "+
			"and run `afterimage source resume %s`", err, p.Source.Name))
	}
	if err := p.Sealer.FailureOf(p.Source); err != nil {
		warnings = append(warnings, "not everything is being sealed: "+err.Error())
	}
	return warnings
}
