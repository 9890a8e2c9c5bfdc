package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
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
