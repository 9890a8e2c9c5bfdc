package main

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/export"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newAuditCommand() *cobra.Command {
	search, l := newAskingCommand(api.Searching, "Search the trail, oldest first")
	search.Flags().BoolVar(&l.endless, "follow", false, "go on with each new record, until interrupted")
	history, _ := newAskingCommand(api.Tracing,
		"Show the life of the row that --table and --key name, through renames and changes of its key")
	return group("audit", "Ask the trail, and check it", search, history, newReportCommand(), newShowCommand(),
		newUndoCommand(), newReviewCommand(), newEraseCommand(),
		newEvidenceCommand(), newSealCommand(), newProofCommand())
}

func newAskingCommand(asking api.Asking, short string) (*cobra.Command, *listing) {
	var l *listing
	command := clientAction(string(asking), short, func(ctx context.Context, client api.Client, _ []string) error {
		if err := l.prepare(l.query.Title()); err != nil {
			return err
		}
		// It is taken first, so that it claims no more than the answer has.
		coverage, err := client.Coverage(ctx, *l.query)
		if err != nil {
			return err
		}
		if l.endless {
			asking = api.Following
		}
		l.hasEpochs = coverage.HasEpochs
		err = l.receive(func(out io.Writer) error { return client.Ask(ctx, asking, *l.query, l.format, out) })
		if l.endless && ctx.Err() != nil {
			err = nil
		}
		return l.finish(err, &coverage)
	})
	l = listingFlags(command, queryFlags(command))
	return command, l
}

func newReportCommand() *cobra.Command {
	var query *trail.Query
	var by []string
	var format string
	command := clientAction("report", "Count changes by account, table and day",
		func(ctx context.Context, client api.Client, _ []string) error {
			if err := errors.Join(usageError(export.WriteReport(format, trail.Report{}, io.Discard)),
				checkOutput(format)); err != nil {
				return err
			}
			report, err := client.Report(ctx, *query, by)
			if err == nil {
				err = export.WriteReport(format, report, os.Stdout)
			}
			if err == nil && !export.HoldsCoverage(format) {
				printCoverage(report.Coverage)
			}
			return err
		})
	query = queryFlags(command)
	command.Flags().StringSliceVar(&by, "by", []string{"day", "account", "table"},
		"`groups`: account, table, day, source, or several")
	command.Flags().StringVar(&format, "format", "table", "table, json, csv, xlsx or html")
	return command
}
