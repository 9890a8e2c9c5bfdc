package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/afterimage-db/afterimage/internal/audit/export"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/sqlaudit"
)

const tableLimit = 200

// filterFlags are those that need no mirror.
func filterFlags(command *cobra.Command) *trail.Query {
	query, flags := &trail.Query{}, command.Flags()
	flags.StringArrayVar(&query.Tables, "table", nil, "only `DB.TABLE`, or a list of them, in which * is any text")
	flags.StringSliceVar(&query.Ops, "op", nil, fmt.Sprintf("only this `operation`: %v", change.Ops))
	flags.StringArrayVar(&query.Accounts, "account", nil,
		"only changes by this `account`: USER or USER@HOST, in which * is any text, or unknown")
	flags.StringArrayVar(&query.ExceptAccounts, "except-account", nil,
		"leave out the changes that are known to be by this `account`; those with no known account stay")
	flags.StringArrayVar(&query.Keys, "key", nil, "only rows with `COLUMN=VALUE`, before or after the change")
	flags.StringVar(&query.Text, "text", "", "only records with this `text` in their SQL or values, in any case")
	flags.StringVar(&query.Since, "since", "",
		"from this `time`: a date, 2026-03-01 14:00 or 14:00 (UTC), RFC 3339, today, yesterday, or an age such as 2h")
	flags.StringVar(&query.Until, "until", "", "up to this `time`; a date includes its day")
	flags.IntVar(&query.Limit, "limit", 0,
		fmt.Sprintf("at most this many records; 0 for all (a table of records has %d by default)", tableLimit))
	return query
}

// queryFlags are the filters of a question to the mirror.
func queryFlags(command *cobra.Command) *trail.Query {
	query, flags := filterFlags(command), command.Flags()
	flags.StringSliceVar(&query.Sources, "source", nil, "only this `source`")
	flags.StringSliceVar(&query.Profiles, "profile", nil, "only what this `profile` keeps")
	flags.StringVar(&query.Transaction, "transaction", "",
		"only the transaction at this `position`")
	flags.BoolVar(&query.Unreviewed, "unreviewed", false, "only changes whose transaction nobody has reviewed")
	flags.BoolVar(&query.ExceptCopies, "except-copies", false,
		"leave out the rows that an online schema change wrote to a copy that was found true")
	flags.BoolVar(&query.ByReadTime, "by-read-time", false,
		"hold --since and --until against when the agent read a change, which no session can fake")
	return query
}

// listing writes records to standard output, in the format that was asked for.
type listing struct {
	command *cobra.Command
	query   *trail.Query
	format  string
	// endless says that each record is to be shown as it comes, and that there is no default limit.
	endless bool
	// quiet says that the caller words an empty answer.
	quiet bool

	// hasEpochs reports whether a source has more than one, so that its positions need the long form.
	hasEpochs func(source string) bool

	filter trail.Filter
	writer export.Writer
	// defaultLimit says that records after the first tableLimit are only counted.
	defaultLimit bool
	count        int
	share        trail.Share
}

func listingFlags(command *cobra.Command, query *trail.Query) *listing {
	l := &listing{command: command, query: query, hasEpochs: trail.Coverage{}.HasEpochs}
	command.Flags().StringVar(&l.format, "format", "table", "table, jsonl, csv, xlsx or html")
	return l
}

func (l *listing) prepare(title string) (err error) {
	l.defaultLimit = l.format == "table" && !l.endless && !l.command.Flags().Changed("limit")
	if l.defaultLimit {
		l.query.Limit = tableLimit + 1 // The one more says whether there are more.
	}
	if l.filter, err = l.query.Compile(time.Now(), sqlaudit.SQL{}); err != nil {
		return usageError(err)
	}
	if l.endless && export.HoldsCoverage(l.format) {
		return usageError(fmt.Errorf("--follow never ends, and a document in %s must; choose table, jsonl or csv",
			l.format))
	}
	if err := checkOutput(l.format); err != nil {
		return err
	}
	l.writer, err = export.NewWriter(l.format, title, os.Stdout)
	return usageError(err)
}

func checkOutput(format string) error {
	if format == "xlsx" && term.IsTerminal(int(os.Stdout.Fd())) {
		return usageError(errors.New("a workbook cannot be shown on a terminal; add `> changes.xlsx`"))
	}
	return nil
}

func (l *listing) print(record change.Record) error {
	l.count++
	if l.defaultLimit && l.count > tableLimit {
		return nil
	}
	l.share.Count(record)
	record.OtherEpochs = l.hasEpochs(record.Source)
	return l.writer.Write(record)
}

// receive prints the JSON Lines that download writes.
func (l *listing) receive(download func(io.Writer) error) error {
	pipe, sink := io.Pipe()
	defer pipe.Close()
	go func() { sink.CloseWithError(download(sink)) }()
	lines, out := bufio.NewReaderSize(pipe, 64<<10), bufio.NewWriterSize(os.Stdout, 64<<10)
	for {
		line, err := lines.ReadBytes('\n')
		if err == nil && l.format == "jsonl" {
			l.countLine(line)
			_, err = out.Write(line)
		} else if record := new(change.Record); err == nil {
			err = json.Unmarshal(line, record)
			if err == nil {
				err = l.print(*record)
			}
		}
		if err == nil && l.endless && lines.Buffered() == 0 {
			err = out.Flush()
			if err == nil {
				err = l.writer.Flush()
			}
		}
		if errors.Is(err, io.EOF) {
			return out.Flush()
		}
		if err != nil {
			return errors.Join(err, out.Flush())
		}
	}
}

// countLine spares decoding a line. Within a string a quote is escaped, and a row's value is never an object.
func (l *listing) countLine(line []byte) {
	var record change.Record
	head, _, _ := bytes.Cut(line, []byte(`"before":{`))
	if bytes.Contains(head, []byte(`,"op":"admin","note":`)) && !bytes.Contains(head, []byte(`"after":{`)) {
		record.Op = change.Admin
	} else if bytes.Contains(line, []byte(`"actor":{"account":`)) {
		record.Actor.Account = "known"
	}
	l.count++
	l.share.Count(record)
}

// finish ends the output. A document that is incomplete says so in place of its coverage.
func (l *listing) finish(err error, coverage *trail.Coverage) error {
	switch {
	case err != nil && l.count == 0:
		return err
	case err != nil && export.HoldsCoverage(l.format):
		coverage = trail.Incomplete(err, l.share)
	case err != nil:
		coverage = nil
	case coverage != nil:
		coverage.Share = l.share
	}
	err = errors.Join(err, l.writer.Close(coverage))
	if l.defaultLimit && l.count > tableLimit {
		fmt.Fprintf(os.Stderr, "\nThese are the oldest %d records, and there are more. Narrow the search, "+
			"or pass --limit 0.\n", tableLimit)
	} else if l.count == 0 && l.format == "table" && !l.quiet && err == nil {
		fmt.Fprintln(os.Stderr, "No records match.")
	}
	if coverage != nil && !export.HoldsCoverage(l.format) {
		printCoverage(*coverage)
	}
	return err
}

func printCoverage(coverage trail.Coverage) {
	fmt.Fprintln(os.Stderr, "\nCoverage:")
	for _, line := range coverage.Lines() {
		fmt.Fprintln(os.Stderr, " ", trail.Harmless(line))
	}
}
