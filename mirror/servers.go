package mirror

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/mysql/dump"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/verify"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/recovery"
	"github.com/afterimage-db/afterimage/snapshot"
)

// mysqlServers implements recovery.Engine for one source.
type mysqlServers struct{ ingest *ingest.Ingest }

// source must not be called before the stores are open.
func (m mysqlServers) source() extract.Source {
	return extract.Source{Tunnel: m.ingest, Files: m.ingest.Source.Queue}
}

func (m mysqlServers) Dump(
	ctx context.Context, earlier engine.FailedAttempts, task *progress.Task,
) (snapshot.Info, error) {
	return dump.Take(ctx, m.source(), m.ingest.Source.Snapshots, earlier, task)
}

func (m mysqlServers) Target(dsn string) (recovery.Target, error) {
	parsed, err := standbyOf(m.ingest.Source, dsn)
	return dump.Target{DSN: parsed}, err
}

func (m mysqlServers) Comparer(standbyDSN string) (recovery.Comparer, error) {
	parsed, err := standbyOf(m.ingest.Source, standbyDSN)
	return verify.Servers{Source: m.source(), Standby: parsed}, err
}
