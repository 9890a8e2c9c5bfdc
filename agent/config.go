package agent

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/filter"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

const (
	defaultSpoolLimit = 10 << 30
	// slowestRate leaves room for heartbeats.
	slowestRate = 1000
)

// Config says which log to ship, and where to.
type Config struct {
	// Mirrors are addresses, as host:port. Of several, the one that leads their cluster is used.
	Mirrors []string
	// Join is the token that `afterimage source add` printed.
	Join string
	// Data is a folder for this agent alone.
	Data string
	// From is where a new source starts: "oldest", "now", or a position such as
	// "binlog.000007:4711". If it is empty, the source starts with a snapshot. Once the
	// mirror holds any of the log, it has no effect.
	From string

	// DSN reaches the source.
	DSN string
	// RereadDSN, if it is set, is asked for a newer DSN whenever the source refuses a login.
	RereadDSN func() (string, error)
	// Capture is "file" or "protocol". If it is empty, files are read where they can be.
	Capture string
	// Dir is a folder of archived logs. With a DSN, it is where this host sees the source's log folder.
	Dir string
	// Schema is an SQL file that defines the tables as they were at the start, for a Dir with no DSN.
	Schema string
	// ConnectionLog is MySQL's general log or MariaDB's server_audit log, which name even the shortest connection.
	// With "auto", the agent runs that log itself.
	ConnectionLog string

	// Include and Exclude are DB.TABLE patterns. The values of other tables, and of
	// excluded ones, never leave this host.
	Include, Exclude []string
	// Withhold holds the positions of transactions to leave out whole.
	Withhold []string

	// Channels is the number of connections to the mirror. It defaults to 1.
	Channels int
	// MaxRate is in bytes per second, over all channels. Zero is no limit.
	MaxRate int64
	// Gather is how long the bytes of a busy log may wait for more, which saves some of the agent's
	// work. It defaults to 5 ms, and a negative one ships each commit at once.
	Gather time.Duration
	// SpoolLimit bounds the unshipped files that are kept in Data, in bytes. It
	// defaults to 10 GiB, and a negative one keeps none.
	SpoolLimit int64
	// PurgeShipped is the age at which files that the mirror holds are deleted from the source. Zero is never.
	PurgeShipped time.Duration

	// Log defaults to slog.Default().
	Log *slog.Logger
}

// Validate reports what is wrong with the settings themselves, without using them.
func (c Config) Validate() error {
	_, err := newAgent(c)
	return err
}

func (c Config) filter() archive.Filter {
	return archive.Filter{Include: c.Include, Exclude: c.Exclude, Withhold: c.Withhold}
}

func (c Config) checkCombination() error {
	switch {
	case len(c.Mirrors) == 0 || c.Data == "":
		return errors.New("an agent needs a mirror's address and a data folder")
	case c.DSN == "" && c.Dir == "":
		return errors.New("name the source with --dsn, or a folder of its logs with --dir")
	case c.Capture != "" && c.Capture != "file" && c.Capture != "protocol":
		return fmt.Errorf("--capture %q: choose file or protocol", c.Capture)
	case c.Capture == "protocol" && c.Dir != "":
		return errors.New("--capture protocol reads no folder; leave out --dir")
	case c.Schema != "" && c.DSN != "":
		return errors.New("--schema is for a folder with no server; with --dsn, definitions come from the source")
	case c.ConnectionLog != "" && c.DSN == "":
		return errors.New("--connection-log follows a running server; add --dsn")
	case c.Channels < 0 || c.Channels > wire.MaxChannels:
		return fmt.Errorf("--channels %d: choose from 1 to %d", c.Channels, wire.MaxChannels)
	case c.Gather > time.Second:
		return fmt.Errorf("--gather %s: choose at most 1s", c.Gather)
	case c.MaxRate < 0 || c.MaxRate > 0 && c.MaxRate < slowestRate:
		return fmt.Errorf("--max-rate: give at least %d bytes per second, or 0 for no limit", slowestRate)
	case c.PurgeShipped > 0 && c.filter().String() != "":
		return errors.New("--purge-shipped would delete the only copy of what the filter leaves out; " +
			"use one or the other")
	}
	for _, address := range c.Mirrors {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return fmt.Errorf("the mirror's address %q is not host:port, such as mirror.example.com:7070", address)
		}
	}
	return nil
}

func newAgent(config Config) (*agent, error) {
	config.Gather = cmp.Or(config.Gather, DefaultGather)
	if err := config.checkCombination(); err != nil {
		return nil, err
	}
	config.Log, config.SpoolLimit = cmp.Or(config.Log, slog.Default()), cmp.Or(config.SpoolLimit, defaultSpoolLimit)
	a := &agent{Config: config, started: time.Now(), dialer: wire.Dialer{Channels: config.Channels}}
	if config.MaxRate > 0 {
		a.dialer.Rate = wire.NewRate(config.MaxRate)
	}
	a.rules.Reach = new(filter.Reach)
	var problems []error
	note := func(flag string, err error) {
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", flag, err))
		}
	}
	var err error
	a.dialer.Token, err = wire.ParseToken(config.Join)
	note("--join", err)
	if config.DSN != "" {
		a.source = &capture.Source{}
		a.monitor = &capture.Monitor{Source: a.source, Log: config.Log}
		a.source.DSN, err = dbconn.CheckDSN(config.DSN)
		note("--dsn", err)
		if config.RereadDSN != nil {
			a.source.DSN = a.source.DSN.Rereading(config.RereadDSN)
		}
	} else {
		config.From = cmp.Or(config.From, "oldest")
	}
	a.from, err = parseStart(config.From)
	note("--from", err)
	a.rules.Tables.Include, err = change.ParsePatterns(config.Include)
	note("--include", err)
	a.rules.Tables.Exclude, err = change.ParsePatterns(config.Exclude)
	note("--exclude", err)
	for _, text := range config.Withhold {
		position, err := stream.ParseTyped(text)
		a.rules.Withhold = append(a.rules.Withhold, position)
		note("--withhold", err)
	}
	a.memory.path = filepath.Join(config.Data, "state")
	a.locator = locator{given: config.Mirrors, dialer: &a.dialer}
	a.fencer = fencer{source: a.source, memory: &a.memory, log: config.Log}
	return a, errors.Join(problems...)
}
