package failover

import (
	"context"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

var check = sourcetest.Check

// shipped returns a source whose archive has two transactions.
func shipped(t *testing.T) (*source.Source, *binlogtest.Log) {
	s, log := sourcetest.Open(t), binlogtest.New(true).Insert(1).Insert(2)
	sourcetest.Ship(t, s, log)
	return s, log
}

// promoted puts on record that db2 has taken over from db1, where the archive ends.
func promoted(t *testing.T, s *source.Source, edit func(*control.Failover)) control.Failover {
	f := control.Failover{Source: s.Name, Began: time.Now(), Step: control.StepDone, OldServer: "db1"}
	f.Epoch = archive.Begin{Server: "db2", Fork: s.Progress().Committed, Promoted: true,
		Start: stream.Position{Epoch: 2, Base: "binlog", File: 1, Offset: 4}}
	if edit != nil {
		edit(&f)
	}
	check(t, (&records{source: s}).store(f, "promoted"))
	return f
}

// scriptedAgent gives its answers in turn, and is away once they have run out.
type scriptedAgent struct {
	agent
	answers []wire.Answer
}

func (a *scriptedAgent) ask(context.Context, wire.ServerRequest) (wire.Answer, error) {
	if len(a.answers) == 0 {
		return wire.Answer{}, ingest.ErrNoAgent
	}
	answer := a.answers[0]
	a.answers = a.answers[1:]
	return answer, nil
}

func (a *scriptedAgent) catchUp(ctx context.Context) (stream.Position, error) {
	answer, err := a.ask(ctx, wire.ServerRequest{})
	return answer.End, err
}

func (a *scriptedAgent) connection() *ingest.Connection { return nil }

// standbyOf returns the default, which does not run.
func standbyOf(s *source.Source) standby {
	p := pipeline.New(ingest.New(s), nil, pipeline.NoPeers)
	return standby{Standby: p.Standbys.Named(control.DefaultStandby), pipeline: p}
}
