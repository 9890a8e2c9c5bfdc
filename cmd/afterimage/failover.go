package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newSwitchoverCommand() *cobra.Command {
	command := failoverCommand("switchover NAME", "Fence the source and make its standby the primary, losing nothing",
		"This stops all writes to the source of %s, and makes its %s the primary.", &api.FailoverRequest{Planned: true})
	command.Flag("force").Usage = "go on although a server has replication of its own or lacks an account, " +
		"or the standby is partial or differs"
	return command
}

func newPromoteCommand() *cobra.Command {
	var request api.FailoverRequest
	command := failoverCommand("promote NAME", "Make the standby the primary when the source is lost",
		"This gives up the source of %s for good, and makes its %s the primary.", &request)
	command.Flags().StringVar(&request.Until, "until", "",
		"leave out the transactions after this `moment`: a position, a time or a GTID")
	return command
}

func failoverCommand(use, short, question string, request *api.FailoverRequest) *cobra.Command {
	var sure confirmation
	var receipt checkup.Receipt
	command := report(use, short,
		func(ctx context.Context, client api.Client, args []string) (_ checkup.Receipt, err error) {
			ctx, err = sure.askAboutSource(ctx, client, args[0], func(s api.SourceStatus) string {
				return fmt.Sprintf(question, s.Name, standbyOf(s, request.Target))
			})
			if err != nil {
				return receipt, err
			}
			receipt, err = client.FailOver(ctx, args[0], *request)
			if err != nil && ctx.Err() != nil {
				err = errors.New("cancelled; the mirror takes back what it has done, " +
					"unless the standby had taken over already. " +
					"`afterimage status` shows which server is the standby")
			}
			return receipt, err
		}, func(receipt checkup.Receipt) error {
			for _, line := range receipt.Lines() {
				fmt.Println(trail.Harmless(line))
			}
			if len(receipt.Concerns()) > 0 {
				printWarning("the failover was not clean; read its receipt before you move the traffic")
			}
			fmt.Fprintln(os.Stderr, "Next: move the traffic, "+
				"and run an agent with the same join token beside the new primary, unless one is standing by there.")
			return nil
		})
	command.PostRunE = func(*cobra.Command, []string) error {
		if len(receipt.Failures) > 0 {
			return exitError{
				exitFailed, errors.New("the new primary stands, but:\n" + strings.Join(receipt.Failures, "\n")),
			}
		}
		return nil
	}
	secretFlag(command, &request.Standby, "standby", "the old source's `DSN`, for it to rejoin in that standby's place")
	command.Flags().BoolVar(&request.Force, "force", false, "go on although the source is alive, "+
		"or the standby is partial, has stopped, or cannot be given the GTID history")
	targetFlag(command, &request.Target, onlyOne)
	sure.addFlag(command)
	return command
}

func newOrphansCommand() *cobra.Command {
	var l *listing
	var asSQL bool
	var epoch uint32
	command := clientAction("orphans NAME", "List the changes that the old source has and the new primary lacks",
		func(ctx context.Context, client api.Client, args []string) error {
			if asSQL {
				return printRedo(ctx, client, args[0], epoch)
			}
			if err := l.prepare("Orphaned changes of " + args[0]); err != nil {
				return err
			}
			l.defaultLimit, l.hasEpochs = false, func(string) bool { return true }
			return l.finish(l.receive(func(out io.Writer) error {
				return client.Orphans(ctx, args[0], epoch, out)
			}), nil)
		})
	l = listingFlags(command, &trail.Query{})
	command.Flags().BoolVar(&asSQL, "sql", false, "print SQL that makes them on the new primary")
	command.Flags().Uint32Var(&epoch, "epoch", 0,
		"only those of the server that was the source in the epoch with this `number`")
	return command
}

func printRedo(ctx context.Context, client api.Client, name string, epoch uint32) error {
	script, sink := io.Pipe()
	defer script.Close()
	go func() { sink.CloseWithError(client.RedoOrphans(ctx, name, epoch, sink)) }()
	share, err := undo.Relay(script, os.Stdout, printWarning)
	if err == nil && share.Changes == 0 {
		fmt.Fprintln(os.Stderr, "No rows are orphaned.")
	}
	return err
}
