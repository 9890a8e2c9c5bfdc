package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/agent"
)

func newAgentCommand() *cobra.Command {
	config := agent.Config{Log: newLogger()}
	command := action("agent", "Run beside a source, and ship its binary log to the mirror", func(ctx context.Context, _ []string) error {
		if err := config.Validate(); err != nil {
			return usageError(err)
		}
		return agent.Run(ctx, config)
	})
	command.PreRunE = func(*cobra.Command, []string) error { return required(command, "mirror", "join", "dsn", "data") }
	flags := command.Flags()
	flags.StringSliceVar(&config.Mirrors, "mirror", nil, "the mirror's `address` for agents, as host:port")
	secretFlag(command, &config.Join, "join", "join `token`, from 'afterimage source add'")
	secretFlag(command, &config.DSN, "dsn", "the source's `DSN`: user:password@tcp(host:3306)/ or mysql://user:password@host:3306")
	flags.StringVar(&config.Data, "data", "", "`folder` for the agent's own state")
	flags.StringVar(&config.From, "from", "", "where a new source starts, and its standby stands: a `position`, oldest or now")
	return command
}
