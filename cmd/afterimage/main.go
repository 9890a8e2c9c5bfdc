// Command afterimage keeps a standby of a MySQL or MariaDB server, and an audit
// trail of everything done to it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// Exit statuses.
const (
	exitFound  = 1
	exitUsage  = 2
	exitFailed = 3
)

// exitError is an error with its exit status. Any other comes from parsing the command line.
type exitError struct {
	status int
	error
}

func usageError(err error) error {
	if err == nil {
		return nil
	}
	return exitError{exitUsage, err}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	command, err := newRoot().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	printFailure(command, err)
	if exit, ok := errors.AsType[exitError](err); ok {
		os.Exit(exit.status)
	} else if !logsJSON(command) {
		fmt.Fprintf(os.Stderr, "See `%s --help`.\n", command.CommandPath())
	}
	os.Exit(exitUsage)
}

func newRoot() *cobra.Command {
	root := group("afterimage",
		"Keep a standby of a MySQL or MariaDB server, and an audit trail of everything done to it",
		newMirrorCommand(), newSetupCommand(), newAgentCommand(), newSourceCommand(), newStandbyCommand(),
		newStatusCommand(), newWaitCommand(),
		newSnapshotCommand(), newRestoreCommand(), newVerifyCommand(), newDrillCommand(), newSwitchoverCommand(),
		newPromoteCommand(), newOrphansCommand(),
		newAuditCommand(), newProfileCommand(), newWindowCommand(), newArchiveCommand(), newDictionaryCommand(),
		newInspectCommand(), newReceiverCommand(),
		newReplicationCommand(),
		newUserCommand(), newClusterCommand(), newConsoleCommand(), newDoctorCommand(), newVersionCommand(),
		newManCommand())
	root.Version = version()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentFlags().String("config", "", "YAML `file` of settings, named like the flags")
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error { return usageError(loadSettings(command)) }
	return root
}

// group makes a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: name, Short: short, SuggestionsMinimumDistance: 2}
	command.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			command.SetOut(os.Stderr)
			return errors.Join(command.Help(), usageError(errors.New("name a command")))
		}
		if similar := command.SuggestionsFor(args[0]); len(similar) > 0 {
			return fmt.Errorf("there is no command %q; did you mean %s?", args[0], strings.Join(similar, " or "))
		}
		return fmt.Errorf("there is no command %q", args[0])
	}
	command.Args = cobra.ArbitraryArgs
	command.AddCommand(commands...)
	return command
}

// action makes a command whose arguments are the upper-case words of use. A last
// one may be optional, as [WORD], or repeated, as WORD... .
func action(use, short string, run func(ctx context.Context, args []string) error) *cobra.Command {
	words := strings.Fields(use)[1:]
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(command *cobra.Command, args []string) error {
			fits := len(args) == len(words) || strings.HasSuffix(use, "]") && len(args) == len(words)-1 ||
				strings.HasSuffix(use, "...") && len(args) > len(words)
			if !fits {
				return fmt.Errorf("usage: %s", command.UseLine())
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			err := run(command.Context(), args)
			if _, classified := errors.AsType[exitError](err); err == nil || classified {
				return err
			}
			if errors.Is(err, refusal.Invalid) {
				return usageError(err)
			}
			return exitError{exitFailed, err}
		},
	}
}
