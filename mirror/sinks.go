package mirror

import (
	"context"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/dump"
	"github.com/afterimage-db/afterimage/internal/mysql/sink"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// mysqlSinks implements source.Sinks.
type mysqlSinks struct{ connections int }

func (mysqlSinks) Check(dsn string) error {
	_, err := dbconn.CheckDSN(dsn)
	return err
}

func (mysqlSinks) Probe(ctx context.Context, dsn string) (applier.Mode, string, error) {
	standby, err := dbconn.ParseDSN(dsn)
	if err != nil {
		return applier.Automatic, "", err
	}
	return sink.Probe(ctx, standby)
}

func (mysqlSinks) Identity(ctx context.Context, dsn string) (string, error) {
	server, err := dbconn.ParseDSN(dsn)
	if err != nil {
		return "", err
	}
	return dump.Target{DSN: server}.Identity(ctx)
}

func (m mysqlSinks) New(s *source.Source, config source.SinkConfig) (applier.Sink, error) {
	standby, err := standbyOf(s, config.DSN)
	if err != nil {
		return nil, err
	}
	return sink.New(sink.Config{
		Job: config.Job, Standby: standby, Mode: config.Mode, Include: config.Include, Exclude: config.Exclude,
		Lanes:       m.connections,
		AskSettings: config.AskSettings, Catalog: dump.Catalogs{Store: s.Snapshots}.By,
		Synced: s.Settings.Get().Sync.On() || s.Archive.State().Noted.Sync.Number > 0,
	}), nil
}

// standbyOf reads the DSN of a server that the mirror writes a source's data to.
func standbyOf(s *source.Source, dsn string) (dbconn.DSN, error) {
	parsed, err := dbconn.ParseDSN(dsn)
	return parsed.Unlogged(func(identity string) bool {
		return s.IsOldPrimary(s.Archive.State().Server(identity))
	}), err
}
