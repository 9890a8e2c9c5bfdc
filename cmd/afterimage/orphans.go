package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newOrphansCommand() *cobra.Command {
	var l *listing
	var asSQL bool
	var epoch uint32
	command := clientAction("orphans NAME", "List the changes that the old source has and the new primary lacks",
		func(ctx context.Context, client api.Client, args []string) error {
			l.query.Sources = args
			asked := api.OrphanQuery{Epoch: epoch, Query: *l.query} // Before it gets a table's default limit.
			if asSQL {
				return printRedo(ctx, client, args[0], asked)
			}
			if err := l.prepare("Orphaned " + asked.String()); err != nil {
				return err
			}
			l.defaultLimit, l.hasEpochs = false, func(string) bool { return true }
			return l.finish(l.receive(func(out io.Writer) error {
				return client.Orphans(ctx, args[0], asked, out)
			}), nil)
		})
	l = listingFlags(command, filterFlags(command))
	flags := command.Flags()
	flags.Lookup("limit").Usage = "at most this many changes; 0 for all"
	flags.StringVar(&l.query.Transaction, "transaction", "", "only the transaction at this `position`")
	flags.BoolVar(&asSQL, "sql", false,
		"print SQL that makes them on the new primary; an admin's has the true values of masked columns, on the record")
	flags.Uint32Var(&epoch, "epoch", 0, "only those of the server that was the source in the epoch with this `number`")
	return command
}

func printRedo(ctx context.Context, client api.Client, name string, asked api.OrphanQuery) error {
	script, sink := io.Pipe()
	defer script.Close()
	go func() { sink.CloseWithError(client.RedoOrphans(ctx, name, asked, sink)) }()
	share, err := undo.Relay(script, os.Stdout, printWarning)
	switch {
	case err != nil || share.Changes > 0:
	case asked.Filtered():
		fmt.Fprintln(os.Stderr, "No orphaned rows match.")
	default:
		fmt.Fprintln(os.Stderr, "No rows are orphaned.")
	}
	return err
}
