package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
)

// CheckArming says why a source with some settings may not be armed.
func (a *Automatic) CheckArming(ctx context.Context, settings control.Source) error {
	_, unfit := a.targets(func(standby *pipeline.Standby) error {
		return cmp.Or(firstFault(CompletenessOf(a.source, standby).Faults()), a.checkPromotable(ctx, standby))
	})
	reasons := []error{a.checkCluster(), unfit}
	if !settings.Sync.Strict {
		reasons = slices.Insert(reasons, 0,
			errors.New("only --sync strict keeps the old source from confirming writes too; set that first"))
	}
	if errors.Join(reasons...) == nil && !a.answers(ctx) {
		reasons = append(reasons, fmt.Errorf("the source does not answer the mirror at %q, so a dead agent would "+
			"pass for a dead source; open that port to the nodes, and give the agent a --dsn over TCP", a.address()))
	}
	if err := errors.Join(reasons...); err != nil {
		return fmt.Errorf("--auto-failover is refused: %w", err)
	}
	return nil
}

// checkPromotable asks the server what a promotion would.
func (a *Automatic) checkPromotable(ctx context.Context, standby *pipeline.Standby) error {
	settings, err := a.servers.Inspect(ctx, standby.Settings().DSN, "")
	if err != nil {
		return err
	}
	obstacles := a.failover.planner.promotionObstacles(settings)
	return firstFault(slices.DeleteFunc(obstacles, func(check checkup.Check) bool { return !check.Failed() }))
}

func firstFault(faults []checkup.Check) error {
	if len(faults) == 0 {
		return nil
	}
	fault := faults[0]
	if fault.Name == "verification" {
		return fmt.Errorf("it takes a clean verification: %s; %s", fault.Finding, fault.Remedy)
	}
	return fmt.Errorf("%s; %s", fault.Finding, fault.Remedy)
}

func (a *Automatic) checkCluster() error {
	voters := slices.DeleteFunc(a.source.Role.Nodes().Members, func(m cluster.Member) bool { return !m.Voter })
	if len(voters) < fewestVoters {
		return errors.New("it takes a cluster of at least three voting nodes, as writes stop whenever the mirror does")
	}
	return nil
}

func (a *Automatic) checkProtected() error {
	switch sync := a.ingest.Sync; {
	case sync.Protects(time.Now()):
		return nil
	case sync.InForce():
		return fmt.Errorf("no agent has seen the source lately, so its semi-sync may have been turned off; "+
			"start its agent, or if it is lost, run `afterimage promote %s`", a.source.Name)
	}
	return errors.New("--sync strict is not in force, so the source may have confirmed commits that the mirror lacks")
}

// checkStillFit lets a verification age. It need only be of this standby, against this primary.
func (a *Automatic) checkStillFit(standby *pipeline.Standby) error {
	whole, verified := CompletenessOf(a.source, standby), standby.Noted().Verification
	if verified.Verification == nil || standby.ReplacedSince(verified.Time) ||
		a.source.LastPromotion().Began.After(verified.Time) {
		return firstFault(whole.Faults())
	}
	if stopped := standby.Stage.Failure.Get(); stopped != nil {
		return fmt.Errorf("it has stopped: %w", stopped)
	}
	if standby.Paused.Get() {
		return fmt.Errorf("it is paused; run `afterimage source resume %s`", standby.Label().Target())
	}
	return firstFault(whole.shortfalls())
}

// Obstacle says why an armed source would not be replaced now, or why its successor could then take no writes.
func (a *Automatic) Obstacle() error {
	if !a.source.Settings.Get().AutoFailover || a.source.Failover().Running() {
		return nil
	}
	if err := a.heldBack.Get(); err != nil {
		return err
	}
	targets, unfit := a.targets(a.checkStillFit)
	if err := errors.Join(a.checkCluster(), a.checkProtected(), unfit); err != nil {
		return fmt.Errorf("no standby would take over by itself: %w", err)
	}
	stranded := func(standby *pipeline.Standby) bool { return standby.Status.Get().Stranded != "" }
	if targets = slices.DeleteFunc(targets, stranded); len(targets) == 0 {
		return errors.New("no standby would take over by itself while it has a replica; move that replica")
	}
	if !a.hasAgent(targets[0]) {
		return fmt.Errorf("no agent stands by beside %s, so after a failover its writes would wait for one; "+
			"start one there, with the same join token", targets[0].Label())
	}
	return nil
}

// drillChecks has none for a source without --sync.
func (a *Automatic) drillChecks() (checks []checkup.Check) {
	settings, sync := a.source.Settings.Get(), a.ingest.Sync
	switch obstacle := sync.Obstacle(); {
	case obstacle != nil:
		checks = append(checks, checkup.Failed("sync", "the agent cannot carry out --sync", obstacle.Error()))
	case !sync.InForce():
		checks = append(checks, checkup.Failed("sync", fmt.Sprintf("--sync %s is not in force", settings.Sync),
			"see `afterimage status`"))
	case settings.Sync.On():
		checks = append(checks, checkup.Passed("sync", fmt.Sprintf("--sync %s is in force", settings.Sync)))
	}
	if obstacle := a.Obstacle(); obstacle != nil {
		checks = append(checks, checkup.Failed("automatic", "--auto-failover would not be enough", obstacle.Error()))
	} else if settings.AutoFailover {
		checks = append(checks, checkup.Passed("automatic", "a standby would take over by itself"))
	}
	return checks
}
