package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/failover/procedure"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
)

// These tasks change the roles of the two servers.

const (
	rejoinTimeout = 15 * time.Second
	// loginTimeout is all that an old primary which may be gone adds to the pause.
	loginTimeout = 2 * time.Second
)

func (t *tasks) onPrimary(ctx context.Context, f control.Failover, work func(engine.Server) error) error {
	login, err := t.source.Engine.ParseLogin(f.Primary)
	if err != nil {
		return err
	}
	server, err := t.servers.Connect(ctx, f.Primary)
	if err != nil {
		return fmt.Errorf("%s: %w", login, err)
	}
	defer server.Close()
	same, err := t.pipeline.Ingest.Servers.IsPromoted(ctx, server, f)
	if err == nil && !same {
		return fmt.Errorf("another server answers at %s", login)
	}
	if err == nil {
		err = work(server)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", login, err)
	}
	return nil
}

func (t *tasks) prepare(ctx context.Context, f control.Failover) (p procedure.Prepared, err error) {
	inheritance := engine.KnownGTIDs{History: f.History, Spent: t.history.spent(f.Orphaned), Force: f.Force}
	err = t.onPrimary(ctx, f, func(server engine.Server) (err error) {
		p.Identity = server.Identity()
		p.Prepared, err = server.Prepare(ctx, inheritance)
		return err
	})
	if p.Start.IsZero() { // It has no log, and its epoch stays empty.
		p.Start = stream.Position{Base: f.Epoch.Fork.Base, File: 1, Offset: t.source.Engine.Format().FirstEvent()}
	}
	p.OldServerID, p.Received = t.source.ServerIDAt(f.Epoch.Fork), t.source.Archive.State().Received
	return p, err
}

func (t *tasks) beginEpoch(ctx context.Context, f control.Failover) error {
	s, link := t.source, t.pipeline.Link
	if int(f.Epoch.Start.Epoch) > len(s.Archive.State().Epochs) {
		begin := f.Epoch.Archived()
		note := begin.Note()
		note.Warning = !begin.Beyond.IsZero()
		if err := s.Archive.Apply(archive.Command{Note: &note}); err != nil {
			return err
		}
		if err := s.Archive.Apply(archive.Command{Begin: &begin}); err != nil {
			return err
		}
	}
	link.State.Update(func(state *ingest.LinkState) { state.Why = nil }) // That was the old primary's agent.
	t.oldPrimaries.set(f.OldServer, oldPrimary{heard: link.State.Get().Left})
	if err := s.Queue.CatchUp(ctx); err != nil {
		return err
	}
	// No agent will say any more of the old log.
	if err := s.Facts.Accept(nil, f.Epoch.Start); err != nil {
		return err
	}
	return t.standby.Replace("")
}

// fenceDirectly may log in, now that the server is no source any more.
func (t *tasks) fenceDirectly(ctx context.Context, f control.Failover) error {
	login, err := t.source.Engine.ParseLogin(f.Standby)
	if err != nil {
		return errors.New("no --standby leads to it")
	}
	ctx, cancel := context.WithTimeout(ctx, procedure.FencedTimeout)
	defer cancel()
	brief, stop := context.WithTimeout(ctx, loginTimeout)
	defer stop()
	server, err := t.servers.Connect(brief, f.Standby)
	if err != nil {
		return fmt.Errorf("%s: %w", login, err)
	}
	defer server.Close()
	if t.source.Archive.State().Server(server.Identity()) != f.OldServer {
		return fmt.Errorf("%s is another server", login)
	}
	return server.Fence(ctx)
}

func (t *tasks) readScheduler(ctx context.Context, f control.Failover) (on bool, err error) {
	err = t.onPrimary(ctx, f, func(server engine.Server) error {
		state, err := server.ReadOnlyState(ctx)
		on = state.Scheduler
		return err
	})
	return on, err
}

// setUpSync returns a server's refusal apart from a failure that is worth another try.
func (t *tasks) setUpSync(ctx context.Context, f control.Failover) (refusal, err error) {
	err = t.onPrimary(ctx, f, func(server engine.Server) error {
		refusal = server.SetUpSync(ctx, f.Sync)
		_, err := server.ReadOnlyState(ctx) // Or it was the connection that failed.
		return err
	})
	if err == nil && refusal != nil {
		err = t.pipeline.Ingest.Sync.NoteLapse(engine.Lapse{From: time.Now(), Cause: "the new primary was not set up"})
	}
	return refusal, err
}

func (t *tasks) makeWritable(ctx context.Context, f control.Failover) (opened engine.Opened, err error) {
	err = t.onPrimary(ctx, f, func(server engine.Server) (err error) {
		opened, err = server.Open(ctx, f.ReadOnlyState.Scheduler)
		return err
	})
	return opened, err
}

func (t *tasks) nameStandby(dsn string) error {
	if err := t.standby.Replace(dsn); err != nil {
		return err
	}
	t.standby.Stage.Start(t.source.Life)
	return nil
}

func (t *tasks) awaitStandby(ctx context.Context, f control.Failover) procedure.Observation {
	ctx, cancel := context.WithTimeoutCause(ctx, rejoinTimeout, errors.New("see `afterimage status`"))
	defer cancel()
	err := t.pipeline.NewLongWaiter(t.standby.Standby).Until(ctx, func() (bool, error) {
		status := t.standby.status()
		if status.Problem() != nil && !f.Planned { // It is most likely down.
			return false, status.Problem()
		}
		return status.Connected(), t.standby.failure()
	})
	fault := cmp.Or(t.standby.failure(), t.standby.status().Problem())
	return procedure.Observation{Err: err, Fault: fault, Name: t.source.DescribeDSN(f.Standby)}
}
