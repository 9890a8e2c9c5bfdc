package main

import (
	"context"
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newRestoreCommand() *cobra.Command {
	var request api.RestoreRequest
	command := report("restore NAME",
		"Build an empty server as the source was at some time, from a snapshot and the archive",
		func(ctx context.Context, client api.Client, args []string) (api.Restored, error) {
			return showingProgress(ctx, client, args[0], []string{"restore"}, func() (api.Restored, error) {
				return client.Restore(ctx, args[0], request)
			})
		}, func(r api.Restored) error {
			for _, omission := range r.Omissions {
				fmt.Fprintln(os.Stderr, "left out:", trail.Harmless(omission))
			}
			for _, row := range r.Erased {
				printWarning(trail.Harmless(row))
			}
			if r.DisabledEvents > 0 {
				fmt.Fprintf(os.Stderr, "%s disabled; start each with ALTER EVENT .. ENABLE\n",
					english.Plural(r.DisabledEvents, "scheduled event is", "scheduled events are"))
			}
			_, err := fmt.Printf("restored %s as of %s (%s), from the snapshot %s\n",
				english.Plural(r.Tables, "table", ""),
				change.InEpoch(r.Epoch, r.Position), r.Time.Format(timeLayout), r.Snapshot)
			return err
		})
	command.PreRunE = func(*cobra.Command, []string) error { return required(command, "to") }
	secretFlag(command, &request.To, "to", "the empty server's `DSN`, as the mirror reaches it")
	command.Flags().StringVar(&request.Until, "until", "",
		"the last `time`, position or GTID to include (default: all that is archived)")
	command.Flags().StringArrayVar(&request.Tables, "table", nil,
		"restore only these tables: `DB.TABLE`, in which * is any text; repeatable")
	new(confirmation).addFlag(command) // It destroys nothing, but scripts may say --yes.
	return command
}
