package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/change"
	"github.com/afterimage-db/afterimage/internal/inspect"
)

func newInspectCommand() *cobra.Command {
	var s *search
	command := action("inspect FILE...", "Search binary log files (plain, gzip or zstd), with no mirror and no server",
		func(ctx context.Context, paths []string) error {
			if err := s.prepare(); err != nil {
				return err
			}
			inspector := inspect.Inspector{
				Filter: s.filter,
				Emit: func(record change.Record) error {
					if err := ctx.Err(); err != nil {
						return err
					}
					return s.print(record)
				},
				Warn: func(message string) { fmt.Fprintln(os.Stderr, "afterimage: note:", message) },
			}
			return s.finish(inspector.Read(paths))
		})
	s = searchFlags(command)
	return command
}
