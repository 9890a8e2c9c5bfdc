package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newUserGrant() *cobra.Command {
	var request api.GrantRequest
	command := report("grant NAME",
		"Let an operator read and recover rows for a while, on the record and with an alert",
		func(ctx context.Context, client api.Client, args []string) (api.GivenGrant, error) {
			given, err := client.GiveGrant(ctx, args[0], request)
			for _, warning := range given.Warnings {
				printWarning(warning)
			}
			return given, err
		}, func(given api.GivenGrant) error { return showGrantsToUsers(given.Grant) })
	command.PreRunE = func(*cobra.Command, []string) error {
		if command.Flags().Changed("source") && len(request.Sources) == 0 { // As from a variable that is not set.
			return usageError(errors.New("--source is empty; name one, or leave the flag out to grant all"))
		}
		return required(command, "for", "reason")
	}
	command.Flags().StringVar(&request.For, "for", "", "how long it lasts: a `duration` such as 1h, and at most 24h")
	command.Flags().StringVar(&request.Reason, "reason", "", "`text` that says why; every user can read it")
	command.Flags().StringSliceVar(&request.Sources, "source", nil,
		"only this `source`; repeatable (default: all that you see)")
	return command
}

func newUserGrants() *cobra.Command {
	return report("grants", "List the grants that are in force",
		func(ctx context.Context, client api.Client, _ []string) (api.GrantList, error) {
			return client.Grants(ctx)
		},
		func(list api.GrantList) error {
			if len(list.Grants) == 0 {
				_, err := fmt.Println("No grant is in force.")
				return err
			}
			return showGrantsToUsers(list.Grants...)
		})
}

func newUserUngrant() *cobra.Command {
	command := report("ungrant NAME [ID]", "End an operator's grants early, or one of them, with what they opened",
		func(ctx context.Context, client api.Client, args []string) (api.EndedGrants, error) {
			ended, err := client.EndGrants(ctx, args[0], strings.Join(args[1:], ""))
			for _, warning := range ended.Warnings {
				printWarning(warning)
			}
			return ended, err
		}, func(ended api.EndedGrants) error {
			for _, grant := range ended.Ended {
				if _, err := fmt.Printf("%s: the grant %s has ended\n", grant.User, grant.ID); err != nil {
					return err
				}
			}
			return nil
		})
	new(confirmation).addFlag(command) // It destroys nothing, but scripts may say --yes.
	return command
}

func showGrantsToUsers(grants ...api.Grant) error {
	rows := [][]string{{"GRANT", "USER", "SOURCES", "UNTIL", "BY", "REASON"}}
	for _, g := range grants {
		rows = append(rows, []string{
			g.ID, g.User, cmp.Or(strings.Join(g.Sources, ", "), "all"), g.Until.Format(timeLayout), g.By, g.Reason,
		})
	}
	return printTable(os.Stdout, rows)
}
