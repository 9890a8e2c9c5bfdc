package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/evidence"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newEvidenceCommand() *cobra.Command {
	var query *trail.Query
	var output string
	command := report("evidence", "Write one signed pack with a period's changes, grants, checks and seal",
		func(ctx context.Context, client api.Client, _ []string) (evidence.Result, error) {
			if output == "" || output == "-" {
				return evidence.Result{}, usageError(errors.New("name the pack's file with --output FILE.zip"))
			}
			if err := query.Check(); err != nil {
				return evidence.Result{}, usageError(err)
			}
			return fetchEvidence(ctx, client, *query, output)
		}, func(result evidence.Result) error {
			fmt.Printf("Wrote %s. Open summary.html in it first.\n", output)
			showEvidence(result)
			return nil
		})
	query = queryFlags(command)
	command.Flags().StringVar(&output, "output", "", "the zip `file` to write")
	return command
}

// fetchEvidence gives the file its name only once it is whole, and its signature holds.
func fetchEvidence(ctx context.Context, client api.Client, query trail.Query, path string) (evidence.Result, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return evidence.Result{}, usageError(fmt.Errorf("--output %s: name a file, as in evidence.zip", path))
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".evidence-*")
	if err != nil {
		return evidence.Result{}, fmt.Errorf("--output %s: %w", path, err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := client.Evidence(ctx, query, file); err != nil {
		return evidence.Result{}, err
	}
	result, err := checkEvidence(file.Name(), nil)
	if err == nil && result.Fault != "" {
		err = fmt.Errorf("the pack has not come whole, as %s; run the command again", result.Fault)
	}
	if err == nil {
		err = file.Sync()
	}
	if err != nil {
		return result, err
	}
	return result, os.Rename(file.Name(), path)
}

func checkEvidence(path string, kept *seal.Kept) (evidence.Result, error) {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a file; give the zip file as it was made", path)
	}
	if err != nil {
		return evidence.Result{}, usageError(fmt.Errorf("--evidence: %w", err))
	}
	file, err := os.Open(path)
	if err != nil {
		return evidence.Result{}, err
	}
	defer file.Close()
	return evidence.Check(file, info.Size(), kept)
}

// verifyEvidence is `audit verify --evidence`.
func verifyEvidence(path string, kept *seal.Kept, asJSON bool) error {
	result, err := checkEvidence(path, kept)
	switch {
	case err != nil:
	case asJSON:
		err = printJSON(result)
	case result.Fault != "":
		fmt.Println("FAULT:", trail.Harmless(path+": "+result.Fault))
	default:
		fmt.Println("Sound: every byte is as it was signed.")
		showEvidence(result)
		if result.Pinned {
			fmt.Println("That is the key of the kept seal.")
		}
		if result.OwnSeal {
			printNote("that seal is also the pack's seal.txt; if it came from there, it proves nothing, so pass " +
				"one from `afterimage audit seal`")
		} else if !result.Pinned {
			printNote("anyone can sign with a key of their own; to know that this is the mirror's, pass --seal " +
				"with a seal that you have kept")
		}
	}
	if err == nil && result.Fault != "" {
		return exitError{exitFound, errors.New("the pack is no evidence; have a new one made")}
	}
	return err
}

func showEvidence(result evidence.Result) {
	m := result.Manifest
	counts := fmt.Sprintf("Changes: %d (%d with a known account, %d copied by online schema changes)",
		m.Counts.Changes, m.Counts.Attributed, m.Counts.Copied)
	if m.Counts.Unreviewed != nil {
		counts += fmt.Sprintf("; unreviewed: %d of %d transactions", *m.Counts.Unreviewed, m.Counts.Transactions)
	}
	for _, line := range []string{
		"Question: " + m.Question, "Period: " + m.Period(), "Sources: " + strings.Join(m.Sources, ", "), counts,
		"Made: " + trail.Minute(m.Made) + ", by " + m.By, "Key: " + result.Key,
	} {
		fmt.Println(trail.Harmless(line))
	}
	for _, warning := range m.Warnings {
		fmt.Println("Warning:", trail.Harmless(warning))
	}
}
