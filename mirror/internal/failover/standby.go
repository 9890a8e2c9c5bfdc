package failover

import (
	"context"
	"errors"
	"fmt"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
)

// standby is one of a pipeline's, as failovers and drills see it.
type standby struct {
	*pipeline.Standby
	pipeline *pipeline.Pipeline
	servers  Servers
}

// target returns the standby that a failover promotes.
func (s standby) target(f control.Failover) standby {
	return s.as(s.pipeline.Standbys.Named(f.TargetName()))
}

// as returns another standby of the same pipeline.
func (s standby) as(other *pipeline.Standby) standby { return standby{other, s.pipeline, s.servers} }

func (s standby) completeness() Completeness { return CompletenessOf(s.pipeline.Source, s.Standby) }

// othersPast returns the names of the other standbys that have gone past a fork.
func (s standby) othersPast(fork stream.Position) (ahead []string) {
	for _, other := range s.pipeline.Standbys.List() {
		if other == s.Standby {
			continue
		}
		// Its applier meets the same error, and is the one that decides.
		src, applied := s.pipeline.Source, other.Status.Get().Applied
		if within, err := src.SameState(fork, applied); err == nil && !within ||
			src.IsBeyond(applied) && fork.Before(applied) {
			ahead = append(ahead, other.Name)
		}
	}
	return ahead
}

func (s standby) status() applier.Status { return s.Status.Get() }

// failure is why its applier has stopped, if it has.
func (s standby) failure() error { return s.Stage.Failure.Get() }

func (s standby) awaitDrained(ctx context.Context, at stream.Position) error {
	confirmed := s.Ask()
	return s.pipeline.NewLongWaiter(s.Standby).Until(ctx, func() (bool, error) {
		status := s.status()
		same, err := s.pipeline.Source.SameState(status.Applied, at)
		reached := same && err == nil && status.Applied.Epoch >= at.Epoch
		failure := s.failure()
		_, stopped := errors.AsType[*applier.StopError](failure)
		if reached && (confirmed(status) || stopped) {
			return true, nil
		}
		return false, errors.Join(err, failure, status.Problem())
	})
}

func (s standby) checkNotPast(at stream.Position) error {
	src, applied := s.pipeline.Source, s.status().Applied
	if within, err := src.SameState(at, applied); err != nil || within {
		return err
	}
	return fmt.Errorf("the standby is at %s already, which is past %s; build a server as of then with "+
		"`afterimage restore %s --until %[2]s`", src.Spell(applied), src.Spell(at), src.Name)
}

// recognise returns the identity under which failovers know it, and has its status say so.
func (s standby) recognise(ctx context.Context, dsn string) (string, error) {
	server, err := s.pipeline.Ingest.Servers.RecogniseStandby(ctx, s.servers, s.Standby.Standby, dsn, s.status().Server)
	s.Status.SetServer(server)
	return server, err
}
