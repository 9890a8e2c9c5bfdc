package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/api"
	"github.com/afterimage-db/afterimage/internal/audit"
	"github.com/afterimage-db/afterimage/internal/change"
)

func newDictionaryCommand() *cobra.Command {
	var at string
	show := report("show NAME DB.TABLE", "Show a table's definition, now or as it was",
		func(ctx context.Context, client api.Client, args []string) (api.Definition, error) {
			return client.Describe(ctx, args[0], args[1], at)
		}, showDefinition)
	show.Flags().StringVar(&at, "at", "", "a `time` or a position")
	return group("dictionary", "Read table definitions at any point of the log", show)
}

func showDefinition(d api.Definition) error {
	heading := fmt.Sprintf("%s.%s at %s", d.Database, d.Table, change.InEpoch(d.AtEpoch, d.At))
	if !d.Resolved {
		_, err := fmt.Println(audit.Harmless(heading + " is unresolved: " + d.Reason))
		return err
	}
	if d.Since != "" {
		heading += ", as it has been since " + change.InEpoch(d.SinceEpoch, d.Since)
	}
	fmt.Print(audit.Harmless(heading), "\n\n")
	rows := [][]string{{"COLUMN", "TYPE", "CHARSET", "NOTES"}}
	for _, c := range d.Columns {
		var notes []string
		if slices.Contains(d.PrimaryKey, c.Name) {
			notes = append(notes, "primary key")
		}
		if c.Generated {
			notes = append(notes, "generated")
		}
		if c.Invisible {
			notes = append(notes, "invisible")
		}
		rows = append(rows, []string{c.Name, c.Type, c.Charset, strings.Join(notes, ", ")})
	}
	return printTable(os.Stdout, rows)
}
