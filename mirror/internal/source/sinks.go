package source

import (
	"context"

	"github.com/afterimage-db/afterimage/applier"
)

// Sinks reaches the servers that transactions are applied to. The root of the mirror hands in its engine's.
type Sinks interface {
	// Check says what is wrong with a DSN that a user has given.
	Check(dsn string) error
	// Probe returns the mode that applier.Automatic would pick, and why. It changes nothing on the server.
	Probe(ctx context.Context, dsn string) (mode applier.Mode, reason string, err error)
	// Identity tells a server from every other. It changes nothing there.
	Identity(ctx context.Context, dsn string) (string, error)
	// New returns a sink for the transactions of a source whose stores are open.
	New(s *Source, config SinkConfig) (applier.Sink, error)
}

// SinkConfig says which server gets which tables, and how.
type SinkConfig struct {
	applier.Job
	DSN              string
	Mode             applier.Mode
	Include, Exclude []string
	// AskSettings returns once the archive has the source's unlogged settings as they are now. It may be nil.
	AskSettings func(context.Context) error
}

// Job describes the applying of the source's transactions to some server.
func (s *Source) Job() applier.Job {
	return applier.Job{Source: s.Name, SourceID: s.Settings.Get().ID, Archive: s.Archive, Queue: s.Queue, Log: s.Log}
}

// Job describes the applying of the source's transactions to the standby.
func (b *Standby) Job() applier.Job {
	job := b.source.Job()
	job.StandbyName, job.StandbyNamed, job.Labelled, job.Log = b.Name, b.Settings().Named, b.Label, b.Log
	return job
}
