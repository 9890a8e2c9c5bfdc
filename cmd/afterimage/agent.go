package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/agent"
	"github.com/afterimage-db/afterimage/internal/base/userfile"
	"github.com/afterimage-db/afterimage/internal/base/when"
)

func newAgentCommand() *cobra.Command {
	var config agent.Config
	var logger func() (*slog.Logger, error)
	var maxRate, spoolLimit, purgeShipped string
	command := action("agent", "Run beside a source, and ship its binary log to the mirror",
		func(ctx context.Context, _ []string) error {
			var logErr, rateErr, limitErr, purgeErr error
			config.Log, logErr = logger()
			config.MaxRate, rateErr = parseRate("--max-rate", maxRate)
			config.SpoolLimit, limitErr = parseSize("--spool-limit", spoolLimit)
			if config.SpoolLimit == 0 {
				config.SpoolLimit = -1
			}
			config.Gather = cmp.Or(config.Gather, -1)
			if purgeShipped != "" {
				if config.PurgeShipped, purgeErr = when.Keeping(purgeShipped); purgeErr != nil {
					purgeErr = fmt.Errorf("--purge-shipped: %w", purgeErr)
				}
				config.PurgeShipped = max(config.PurgeShipped, 1) // An age of 0s means at once, and not never.
			}
			if err := errors.Join(logErr, rateErr, limitErr, purgeErr, config.Validate()); err != nil {
				return usageError(err)
			}
			if os.Getenv("GOMAXPROCS") == "" {
				runtime.GOMAXPROCS(1) // With more, each commit also wakes threads that find nothing to do.
			}
			return agent.Run(ctx, config)
		})
	logger = logFlags(command)
	command.PreRunE = func(*cobra.Command, []string) error {
		config.RereadDSN = rereader(command.Flag("dsn" + fileSuffix).Value.String())
		if config.RereadDSN == nil {
			config.RereadDSN = settingRereader(command, "dsn")
		}
		return required(command, "mirror", "join", "data")
	}
	flags := command.Flags()
	flags.StringSliceVar(&config.Mirrors, "mirror", nil,
		"the mirror's `address` for agents, as host:port; for a cluster, those of its nodes, with commas")
	secretFlag(command, &config.Join, "join",
		"join `token`, from 'afterimage setup' or 'afterimage source add'")
	secretFlag(command, &config.DSN, "dsn",
		"the source's `DSN`: user:password@tcp(host:3306)/ or mysql://user:password@host:3306")
	flags.StringVar(&config.Data, "data", "", "`folder` for the agent's own state and spool")
	flags.StringVar(&config.From, "from", "", "where a new source starts, and its standby stands: a `position`, "+
		"oldest or now (default: take a snapshot, and load the standby)")
	flags.StringVar(&config.Capture, "capture", "", "`file` or protocol (default: files if they can be read)")
	flags.StringVar(&config.Dir, "dir", "",
		"`folder` of archived logs; with --dsn, where this host sees the source's log folder")
	flags.StringVar(&config.Schema, "schema", "",
		"SQL `file` that defines the tables as of the start, for --dir with no --dsn")
	flags.StringVar(&config.ConnectionLog, "connection-log", "",
		"names the account of even a short connection: `auto` to have the agent run the server's log, "+
			"or the file of MySQL's general log or MariaDB's server_audit")
	flags.StringArrayVar(&config.Include, "include", nil,
		"ship the values of only these tables: `DB.TABLE`, in which * is any text")
	flags.StringArrayVar(&config.Exclude, "exclude", nil, "never ship the values of these tables: `DB.TABLE`")
	flags.StringArrayVar(&config.Withhold, "withhold", nil, "leave out the whole transaction at this `position`")
	flags.IntVar(&config.Channels, "channels", 1,
		"`number` of connections to the mirror, for a link with a long round trip")
	flags.StringVar(&maxRate, "max-rate", "0", "most `bytes` to send per second, such as 5MB; 0 for no limit")
	flags.DurationVar(&config.Gather, "gather", agent.DefaultGather,
		"how long the bytes of a busy log may wait for more; 0 ships each commit at once")
	flags.StringVar(&spoolLimit, "spool-limit", "10GiB", "most `bytes` of unshipped log files to keep in --data")
	flags.StringVar(&purgeShipped, "purge-shipped", "",
		"delete log files of this `age` from the source, once the mirror holds them (default: never)")
	return command
}

// rereader returns nil unless a secret has come from a file that can be read twice, as a pipe cannot.
func rereader(path string) func() (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	return func() (string, error) {
		content, err := userfile.ReadText(path, userfile.Secret)
		return strings.TrimSpace(string(content)), err
	}
}

// settingRereader is rereader for a secret that has come from the file of --config itself.
func settingRereader(command *cobra.Command, name string) func() (string, error) {
	path := command.Flag("config").Value.String()
	if rereader(path) == nil {
		return nil
	}
	read := func() (string, error) {
		settings, err := readSettings(path, flagNames(command.Root()))
		return strings.Join(settings[name].values, ""), err
	}
	if value, err := read(); err != nil || value != command.Flag(name).Value.String() {
		return nil
	}
	return read
}
