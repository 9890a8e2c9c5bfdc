// Package sink applies transactions to MySQL and MariaDB, for package applier.
//
// Invariant: the checkpoint row on the standby moves in the same transaction as the
// changes that it covers. What no transaction can cover, such as DDL, runs between a
// committed intent and a committed done mark, so that a successor knows what to doubt.
package sink

import (
	"context"
	"errors"
	"fmt"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
)

var (
	errUnreachable = errors.New("cannot connect")
	errNotReady    = errors.New("the server cannot take writes")
)

// Config says which server gets which tables, and how.
type Config struct {
	applier.Job
	Standby dbconn.DSN
	Mode    applier.Mode
	// Lanes is how many connections may replay rows at once, beside the main one.
	Lanes int
	// Include and Exclude are patterns of the tables that the standby keeps.
	Include, Exclude []string
	// Synced says that the source has had --sync, and so may the standby.
	Synced bool
	// AskSettings returns once Archive has the source's unlogged settings as they are now. It may be nil.
	AskSettings func(context.Context) error
	// Catalog returns the definitions in the last snapshot at or before a position, or nil, and where that lies. It
	// may be nil.
	Catalog func(stream.Position) (*extract.Catalog, stream.Position, error)
}

// Sink implements applier.Sink.
type Sink struct{ config Config }

// New returns a Sink, and does not connect.
func New(config Config) *Sink {
	if config.Catalog == nil {
		config.Catalog = func(at stream.Position) (*extract.Catalog, stream.Position, error) { return nil, at, nil }
	}
	return &Sink{config}
}

func (s *Sink) String() string { return s.config.Standby.String() }

// Connect implements applier.Sink.
func (s *Sink) Connect(ctx context.Context) (applier.Conn, error) {
	t, err := connect(ctx, &s.config)
	if err != nil {
		return nil, err
	}
	conn := newSession(t)
	for _, step := range []func(context.Context) error{
		t.checkSemiSync, t.readAccount, t.timeRoundTrip, t.context.prepare, t.context.keepKeysAsLogged,
		t.context.findRefused, conn.batches.settings.prepare,
	} {
		if err := step(ctx); err != nil {
			conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

// Transient implements applier.Sink.
func (s *Sink) Transient(err error) bool {
	return dbconn.Transient(err) || errors.Is(err, errUnreachable) || errors.Is(err, errNotReady)
}

// Explain implements applier.Sink.
func (s *Sink) Explain(err error) error {
	if !dbconn.Denied(err) && dbconn.Code(err) != dbconn.ErrReadOnly {
		return err
	}
	return fmt.Errorf("prepare the standby %s: %w; grant its account ALL PRIVILEGES ON *.* WITH GRANT OPTION, "+
		"turn super_read_only off, and run: afterimage source resume %s", s, err, s.config.Label().Target())
}
