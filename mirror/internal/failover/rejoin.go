package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// Rejoiner makes standbys of old primaries.
type Rejoiner struct {
	source       *source.Source
	records      *records
	oldPrimaries *OldPrimaries
	servers      Servers
	// recognise returns the identity under which failovers know the standby.
	recognise func(ctx context.Context, standby *pipeline.Standby, dsn string) (string, error)
}

// Rejoin makes a standby of an old source. It returns the position that it stands at, or zero if it needs a snapshot
// or is no old source.
func (r *Rejoiner) Rejoin(ctx context.Context, as *pipeline.Standby, dsn string) (at stream.Position, err error) {
	server, err := r.recognise(ctx, as, dsn)
	if err != nil {
		return at, err
	}
	f, isOld := r.source.Control.State().Demotion(r.source.Name, server)
	if !isOld || f.Rejoin == control.Rejoined {
		return at, nil
	}
	standby, err := r.source.Engine.ParseLogin(dsn)
	if err != nil {
		return at, err
	}
	conn, err := r.servers.Connect(ctx, dsn)
	if err != nil {
		return at, err
	}
	defer conn.Close()
	if f.Rejoin == "" {
		if f, err = r.admit(ctx, conn, standby, as.Label(), f); err != nil {
			return at, err
		}
	}
	r.oldPrimaries.awaitRelease(ctx, f.OldServer)
	state, err := conn.ReadOnlyState(ctx)
	if err != nil {
		return at, err
	}
	if f.ReadOnlyState != nil {
		state.Scheduler = f.ReadOnlyState.Scheduler
	}
	if err := conn.Demote(ctx, state.Scheduler); err != nil {
		return at, err
	}
	if f.Rejoin == control.Emptied {
		return at, r.EndRejoin(f.OldServer)
	}
	return f.Epoch.Start, nil
}

// admit puts on record how an old source is to rejoin, if it can.
func (r *Rejoiner) admit(
	ctx context.Context, conn engine.Server, standby engine.Login, label applier.Label, f control.Failover,
) (control.Failover, error) {
	empty, err := conn.Empty(ctx)
	if err == nil {
		err = conn.CheckRejoin(ctx, f.Epoch.Fork, f.History)
	}
	if err == nil && !r.source.Archive.State().Leads(f.Epoch.Start, r.source.Archive.State().Received) {
		err = fmt.Errorf("%w: the archive no longer leads from there to the present", engine.ErrDiverged)
	}
	switch {
	case err == nil:
		f.Rejoin = control.Rejoining
		return f, r.records.amend(f.OldServer,
			fmt.Sprintf("the old source %s rejoins as the standby, at %s", standby, f.Epoch.Start.Long()),
			func(stored *control.Failover) { stored.Rejoin = control.Rejoining })
	case !errors.Is(err, engine.ErrDiverged):
		return f, err
	case !empty:
		return f, fmt.Errorf("the old source %s cannot rejoin: %w. %s lift its fence, drop its databases, and run "+
			"`afterimage source resume %s`, so that a snapshot is loaded", standby, err,
			r.oldPrimaries.adviseOnOrphans(f), label.Target())
	}
	orphaned, err := conn.Executed(ctx)
	if err != nil {
		return f, err
	}
	f.Rejoin = control.Emptied
	return f, r.records.amend(f.OldServer,
		fmt.Sprintf("the old source %s has been emptied, and rejoins as the standby", standby),
		func(stored *control.Failover) {
			stored.Rejoin, stored.Orphaned = control.Emptied, append(slices.Clip(stored.Orphaned), orphaned)
		})
}

// EndRejoin is called before anything is applied to a standby. From then on, an old source
// must never again be taken to stand at the fork.
func (r *Rejoiner) EndRejoin(server string) error {
	server = r.source.Archive.State().Server(server)
	f, isOld := r.source.Control.State().Demotion(r.source.Name, server)
	if !isOld || f.Rejoin == "" || f.Rejoin == control.Rejoined {
		return nil
	}
	return r.records.amend(server, "the old source follows as the standby", func(stored *control.Failover) {
		stored.Rejoin = control.Rejoined
	})
}

// AdviseEmptying says how to make room for a snapshot in a standby that may be an old source.
func (r *Rejoiner) AdviseEmptying() string {
	unaccounted := slices.ContainsFunc(r.source.Control.State().Failovers, func(f control.Failover) bool {
		return f.Source == r.source.Name && f.Promoted() && f.Rejoin == ""
	})
	if !unaccounted {
		return "so drop those"
	}
	return fmt.Sprintf("and this one may be an old source, with orphans that no other server has. Start its "+
		"agent, and see `afterimage orphans %s`, or read its log with `afterimage inspect`. "+
		"Only then drop its databases", r.source.Name)
}
