package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newUndoCommand() *cobra.Command {
	var query *trail.Query
	var request undo.Request
	command := clientAction("undo", "Print SQL that reverses the matching changes",
		func(ctx context.Context, client api.Client, _ []string) error {
			request.Query = *query
			if err := request.Check(); err != nil {
				return usageError(err)
			}
			// This comes first so that no failure can follow a complete script.
			coverage, err := client.Coverage(ctx, *query)
			if err != nil {
				return err
			}
			script, sink := io.Pipe()
			defer script.Close()
			go func() { sink.CloseWithError(client.Undo(ctx, request, sink)) }()
			if coverage.Share, err = undo.Relay(script, os.Stdout, printWarning); err != nil {
				return err
			}
			if coverage.Changes == 0 {
				fmt.Fprintln(os.Stderr, "No row changes are left to reverse, so there is nothing to undo.")
			}
			printCoverage(coverage)
			return nil
		})
	query = queryFlags(command)
	command.Flags().StringSliceVar(&request.Accept, "accept", nil,
		fmt.Sprint("go on in spite of these `risks`, of ", undo.Risks))
	command.Flags().BoolVar(&request.SkipConflicts, "skip-conflicts", false,
		"leave out, and list, the rows that have changed since")
	return command
}
