package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newEraseCommand() *cobra.Command {
	var request erasure.Request
	var tables []string
	var sure confirmation
	command := report("erase", "Take one row's values out of the trail for good",
		func(ctx context.Context, client api.Client, _ []string) (erasure.Receipt, error) {
			request.Table = strings.Join(tables, ",") // Check refuses several, of which the last must not win.
			if err := request.Check(); err != nil {
				return erasure.Receipt{}, usageError(err)
			}
			if sure.asks() && !request.DryRun {
				trial := request
				trial.DryRun = true
				found, err := client.Erase(ctx, trial)
				if err != nil || found.Outcome == erasure.AlreadyErased {
					return found, err
				}
				if err := sure.ask(trail.Harmless(fmt.Sprintf("Erase this row of %s, with %s? It cannot be undone.",
					found.Table, found.Counts))); err != nil {
					return erasure.Receipt{}, err
				}
			}
			return client.Erase(ctx, request)
		}, func(r erasure.Receipt) error {
			for _, warning := range r.Warnings {
				printWarning(trail.Harmless(warning))
			}
			_, err := fmt.Printf("%s: %s\n%[1]s: %[3]s\n", r.Source, trail.Harmless(r.Summary()), r.Retention.Text)
			return err
		})
	flags := command.Flags()
	flags.StringVar(&request.Source, "source", "", "its `source`, if there are several")
	flags.StringArrayVar(&tables, "table", nil, "its table, as `DB.TABLE`")
	flags.StringArrayVar(&request.Keys, "key", nil, "`COLUMN=VALUE`, for each column of its primary key")
	flags.StringVar(&request.Reason, "reason", "", "a `text` that stays on the record, such as the request's number")
	flags.BoolVar(&request.DryRun, "dry-run", false, "only say what would be erased")
	sure.addFlag(command)
	return command
}
