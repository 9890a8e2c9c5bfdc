package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newShowCommand() *cobra.Command {
	var request asof.Request
	var command *cobra.Command
	command = clientAction("show", "Print a table, or the rows with a key, as they were at a moment",
		func(ctx context.Context, client api.Client, _ []string) error {
			request.Format = strings.ToLower(strings.TrimSpace(request.Format))
			if request.Format == "table" && !command.Flags().Changed("limit") {
				request.Limit = tableLimit
			}
			if err := request.Check(); err != nil {
				return usageError(err)
			}
			out := &watchedWriter{}
			heading, err := client.Show(ctx, request, out)
			if err == nil {
				printHeading(heading, !out.written)
			}
			return err
		})
	flags := command.Flags()
	flags.StringVar(&request.Source, "source", "", "the `source`, if there are several")
	flags.StringVar(&request.Table, "table", "", "`DB.TABLE`, as it was called at that moment")
	flags.StringArrayVar(&request.Keys, "key", nil, "only rows with `COLUMN=VALUE`")
	flags.StringVar(&request.At, "at", "",
		"the `moment`: a time, an age such as 2h, a position or a GTID; by default the end of the archive")
	flags.StringVar(&request.Format, "format", "table", "table, jsonl, csv or sql")
	flags.IntVar(&request.Limit, "limit", 0,
		fmt.Sprintf("at most this many rows; 0 for all (a table has %d by default)", tableLimit))
	return command
}

// watchedWriter is standard output.
type watchedWriter struct{ written bool }

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.written = true
	return os.Stdout.Write(p)
}

func printHeading(h asof.Heading, empty bool) {
	line := fmt.Sprintf("%s as of %s (%s), from the snapshot %s.", h.Table, h.Position, trail.Instant(h.Time),
		h.Snapshot)
	if empty && h.Erased == 0 {
		line += " There was no such row."
	}
	fmt.Fprintln(os.Stderr, trail.Harmless(line))
	if len(h.Masked) > 0 {
		fmt.Fprintln(os.Stderr, trail.Harmless("A rule hides the values of "+strings.Join(h.Masked, ", ")+"."))
	}
	if h.Erased > 0 {
		fmt.Fprintf(os.Stderr, "Erased rows are left out, and the table may have had %d of them then.\n", h.Erased)
	}
	if len(h.LeftOut) > 0 {
		printWarning(trail.Harmless("these generated columns are left out, as neither snapshot nor log has all their " +
			"values: " + strings.Join(h.LeftOut, ", ")))
	}
}
