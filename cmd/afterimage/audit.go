package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/api"
	"github.com/afterimage-db/afterimage/internal/audit"
	"github.com/afterimage-db/afterimage/internal/change"
)

const tableLimit = 200

func newAuditCommand() *cobra.Command {
	var s *search
	command := clientAction("search", "Search the trail, oldest first", func(ctx context.Context, client api.Client, _ []string) error {
		if err := s.prepare(); err != nil {
			return err
		}
		if s.format == "jsonl" {
			return client.Search(ctx, s.query, os.Stdout)
		}
		lines, sink := io.Pipe()
		defer lines.Close()
		go func() { sink.CloseWithError(client.Search(ctx, s.query, sink)) }()
		for decoder := json.NewDecoder(lines); ; {
			var record change.Record
			err := decoder.Decode(&record)
			if errors.Is(err, io.EOF) {
				return s.finish(nil)
			} else if err == nil {
				err = s.print(record)
			}
			if err != nil {
				return s.finish(err)
			}
		}
	})
	s = searchFlags(command)
	command.Flags().StringSliceVar(&s.query.Sources, "source", nil, "only this `source`")
	return group("audit", "Ask the trail", command)
}

// search is what `audit search` and `inspect` share: filters in, records out.
type search struct {
	command *cobra.Command
	query   audit.Query
	format  string

	filter  audit.Filter
	printer audit.Printer
	// defaultLimit says that one record more than tableLimit is fetched, to learn whether there are more.
	defaultLimit bool
	count        int
}

func searchFlags(command *cobra.Command) *search {
	s := &search{command: command}
	flags := command.Flags()
	flags.StringArrayVar(&s.query.Tables, "table", nil, "only `DB.TABLE`, in which * is any text")
	flags.StringSliceVar(&s.query.Ops, "op", nil, fmt.Sprintf("only this `operation`: %v", change.Ops))
	flags.StringArrayVar(&s.query.Accounts, "account", nil, "only changes known to be by this `account`")
	flags.StringArrayVar(&s.query.Keys, "key", nil, "only rows with `COLUMN=VALUE`, before or after the change")
	flags.StringVar(&s.query.Text, "text", "", "only records with this `text` in their SQL or values, in any case")
	flags.StringVar(&s.query.Since, "since", "", "from this `time`: RFC 3339, 2026-03-01 14:00 (UTC), a date, or an age such as 2h")
	flags.StringVar(&s.query.Until, "until", "", "up to this `time`")
	flags.IntVar(&s.query.Limit, "limit", 0, fmt.Sprintf("at most this many records; 0 for all (a table has %d by default)", tableLimit))
	flags.StringVar(&s.format, "format", "table", "table or jsonl")
	return s
}

func (s *search) prepare() (err error) {
	if s.defaultLimit = s.format == "table" && !s.command.Flags().Changed("limit"); s.defaultLimit {
		s.query.Limit = tableLimit + 1
	}
	if s.filter, err = s.query.Compile(time.Now()); err == nil {
		s.printer, err = audit.NewPrinter(s.format, os.Stdout)
	}
	return usageError(err)
}

func (s *search) print(record change.Record) error {
	if s.count++; s.defaultLimit && s.count > tableLimit {
		return nil
	}
	return s.printer.Print(record)
}

func (s *search) finish(err error) error {
	err = errors.Join(err, s.printer.Flush())
	if s.defaultLimit && s.count > tableLimit {
		fmt.Fprintf(os.Stderr, "\nThese are the oldest %d records, and there are more. Narrow the search, or pass --limit 0.\n", tableLimit)
	} else if s.count == 0 && s.format == "table" && err == nil {
		fmt.Fprintln(os.Stderr, "No records match.")
	}
	return err
}
