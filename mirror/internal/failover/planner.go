package failover

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/snapshot"
)

const (
	// agentGrace is how long an agent may take to find a mirror that has just started, or taken the lead.
	agentGrace = 5 * time.Second
	// startingGrace is for an agent that has been started just before the promotion.
	startingGrace = time.Second
)

// planner refuses a failover that is sure to go wrong, while nothing has been touched.
type planner struct {
	source  *source.Source
	agent   agent
	standby standby
	servers Servers
	checks  Checks
	history *gtidHistory
	// automatic says that the source has been found lost already.
	automatic bool
}

// checkIdle lets an emergency take the place of a switchover that cannot get its source back.
func (p *planner) checkIdle(planned bool) error {
	if f := p.source.Failover(); f.Running() && (planned || !f.At(control.StepRollBack)) {
		return fmt.Errorf("a failover of %s is running, at the step %q; see `afterimage status`", p.source.Name, f.Step)
	}
	return nil
}

// plan returns the record with which a failover begins.
func (p *planner) plan(ctx context.Context, request api.FailoverRequest) (control.Failover, error) {
	if err := p.checkIdle(request.Planned); err != nil {
		return control.Failover{}, err
	}
	target, err := p.standby.pipeline.Standbys.Pick(request.Target)
	if err != nil {
		return control.Failover{}, err
	}
	own := *p // Several commands may be planning at once.
	own.standby = p.standby.as(target)
	return own.planForStandby(ctx, request)
}

func (p *planner) planForStandby(ctx context.Context, request api.FailoverRequest) (control.Failover, error) {
	name, state := p.source.Name, p.source.Archive.State()
	f := control.Failover{
		Source: name, Step: control.StepFence, Planned: request.Planned, Force: request.Force,
		Primary: p.standby.Settings().DSN, Standby: request.Standby, Target: archive.StoredStandby(p.standby.Name),
		OldServer: state.Epoch(state.Received).Server, Sync: p.source.Settings.Get().Sync, Automatic: p.automatic,
	}
	if !f.Planned {
		f.Since = time.Now().UTC()
	}
	// An epoch that began from a folder names no server, and a MariaDB server is another after a change of its host's
	// name.
	if agent := p.agent.connection(); agent != nil && agent.Hello.Server != "" {
		f.OldServer = agent.Hello.Server
	}
	if err := p.standby.CheckAddress(f.Standby); err != nil {
		return f, fmt.Errorf("--standby is for the old source: %w", err)
	}
	primary, dsnErr := p.source.Engine.ParseLogin(f.Primary)
	partial := p.standby.completeness().checkFilters()
	switch {
	case dsnErr != nil || state.Received.IsZero():
		return f, fmt.Errorf("%s has no standby that follows it, so there is nothing to promote", name)
	case p.standby.State() == pipeline.Unloaded:
		return f, fmt.Errorf("the standby of %s has not been loaded, and no snapshot leads to the present; "+
			"see `afterimage status`", name)
	case p.standby.Repairing.Load() && (f.Planned || !f.Force):
		return f, errors.New("the standby is being repaired; wait for that to end")
	case partial.Failed() && !f.Force:
		return f, fmt.Errorf("%s; pass --force to promote it all the same", partial.Finding)
	case f.Standby == f.Primary:
		return f, errors.New("--standby names the server that is being promoted; give the old source's DSN")
	}
	f.Receipt = checkup.Receipt{
		Source: name, Primary: primary.String(),
		Lacks: []string{}, InDoubt: []string{}, Notes: []string{}, Failures: []string{},
	}
	standby, err := p.servers.Inspect(ctx, f.Primary, "")
	if err != nil {
		return f, fmt.Errorf("the standby %s cannot be promoted: %w", primary, err)
	}
	if f.Planned {
		err = p.planSwitchover(ctx, &f, standby)
	} else {
		err = p.planPromotion(ctx, &f, standby, request.Until)
	}
	return f, err
}

// refuseFor refuses for the checks that have failed, unless the failover is forced.
func refuseFor(f *control.Failover, checks []checkup.Check) error {
	var reasons []string
	for _, check := range checks {
		if check.Failed() {
			reasons = append(reasons, check.Finding+"; "+check.Remedy)
		}
	}
	if len(reasons) == 0 || f.Force {
		return nil
	}
	if f.Automatic {
		return fmt.Errorf("%s; or run `afterimage promote %s --force`", strings.Join(reasons, "; "), f.Source)
	}
	return fmt.Errorf("%s.\nNothing has been changed. To go on all the same, pass --force",
		strings.Join(reasons, ".\n"))
}

// warnOf has the receipt say what the failed checks have found.
func warnOf(f *control.Failover, checks []checkup.Check) {
	for _, check := range checks {
		if check.Failed() {
			f.Receipt.Warn("before the failover, %s", check.Finding)
		}
	}
}

func (p *planner) planSwitchover(ctx context.Context, f *control.Failover, standby engine.ServerSettings) error {
	name := p.standby.Label().Target()
	if err := p.agent.await(ctx); err != nil {
		return fmt.Errorf("a switchover needs the source and its agent: %w; "+
			"if they are lost, use `afterimage promote %s`", err, name)
	}
	next, _ := p.source.Engine.ParseLogin(f.Standby) // Without one, there is no account to look at.
	answer, err := p.agent.ask(ctx, wire.ServerRequest{Portray: true, Successor: next.User})
	if err != nil {
		return err
	}
	if down := answer.Condition.Down; down != "" {
		return fmt.Errorf("the source cannot be fenced: %s; if it is lost, use `afterimage promote %s`", down, name)
	}
	f.ReadOnlyState = &answer.Condition.ReadOnlyState
	source := *answer.Condition.Settings
	obstacles := append(p.checks.Obstacles(source, standby, next.User), p.standby.completeness().shortfalls()...)
	if err := refuseFor(f, obstacles); err != nil {
		return err
	}
	if !source.Complete {
		f.Receipt.Warn("the agent is of an older release, " +
			"so the old source's own replication has been neither looked for nor stopped")
	}
	f.Replicas = source.Replicas
	warnOf(f, p.checks.CheckReplication(source, standby))
	warnOf(f, p.checks.CompareAudit(source, standby))
	if err := errors.Join(p.standby.failure(), p.standby.InterruptedRepair()); err != nil {
		return fmt.Errorf("only a standby that is following can take over with nothing lost, and %w", err)
	}
	if p.standby.Paused.Get() {
		return fmt.Errorf("the standby is paused; run `afterimage source resume %s` first", name)
	}
	return nil
}

func (p *planner) promotionObstacles(standby engine.ServerSettings) []checkup.Check {
	obstacles := []checkup.Check{p.checks.CheckPrivileges(standby)}
	// If the archive does not tell, the step that gives it the history finds out.
	previous, err := p.history.previous(p.source.Progress().Committed)
	if err == nil && (previous.MariaDB || previous.Set != "") {
		obstacles = append(obstacles, p.checks.CheckHistory(previous.MariaDB, standby))
	}
	return obstacles
}

func (p *planner) planPromotion(
	ctx context.Context, f *control.Failover, standby engine.ServerSettings, until string,
) (err error) {
	if err := refuseFor(f, p.promotionObstacles(standby)); err != nil {
		return err
	}
	warnOf(f, p.checks.CheckReplication(engine.ServerSettings{Synced: f.Sync.On()}, standby))
	if err := p.settleAgent(ctx); err != nil || p.automatic {
		return err
	}
	if err := p.checkSourceIsLost(ctx, f); err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil || until == "" {
		return err
	}
	// What --until names may be among the last bytes. If they cannot be had, the receipt will say so.
	if err := p.agent.fetchLog(ctx); err != nil && ctx.Err() != nil {
		return err
	}
	start := p.source.Archive.State().Start()
	if f.Until, err = p.standby.pipeline.Moment(until, []snapshot.Info{{Position: start}}); err != nil {
		return err
	}
	return p.standby.checkNotPast(f.Until)
}

// settleAgent returns once the agent is there or gone. It waits only for one that could bring commits.
func (p *planner) settleAgent(ctx context.Context) error {
	in := p.standby.pipeline.Ingest
	if err := in.Link.DropIfSilent(ctx); err != nil || p.agent.connection() != nil || in.Sync.Protects(time.Now()) {
		return err
	}
	grace := startingGrace
	if in.Link.Departures.Load() == 0 {
		grace = max(grace, agentGrace-time.Since(p.source.Opened))
	}
	p.source.Log.Info("a promotion waits for the agent, which alone can fence the source", "timeout", grace)
	patient, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	_ = p.agent.await(patient) // The next request finds out.
	return nil
}
