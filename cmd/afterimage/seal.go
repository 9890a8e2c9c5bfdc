package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/proof"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/base/userfile"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/mysql"
	"github.com/afterimage-db/afterimage/internal/store/object"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newSealCommand() *cobra.Command {
	return report("seal", "Seal all that the mirror has accepted, and print the seal, to be kept somewhere else",
		func(ctx context.Context, client api.Client, _ []string) (api.Seal, error) { return client.Seal(ctx) },
		func(s api.Seal) error {
			_, err := fmt.Print(s.Text)
			return err
		})
}

func newProofCommand() *cobra.Command {
	var data, dataKey, sealPath, pack string
	var asJSON bool
	var copied object.Config
	command := clientAction("verify", "Check the archive against the seals, and the trail against the archive",
		func(ctx context.Context, client api.Client, _ []string) error {
			text, kept, err := readSeal(sealPath)
			if err != nil {
				return usageError(fmt.Errorf("--seal %s: %w", sealPath, err))
			}
			var result proof.Result
			switch {
			case pack != "" && data+copied.Address != "":
				return usageError(errors.New("--evidence needs no folder and no bucket; check those by themselves"))
			case pack != "":
				return verifyEvidence(pack, kept, asJSON)
			case data != "":
				result, err = checkStopped(ctx, data, dataKey, copied, kept)
			case copied.Address != "":
				return usageError(errors.New("--bucket goes with --data; a running mirror uses its own"))
			default:
				result, err = client.CheckSeals(ctx, api.Seal{Text: text})
			}
			if err == nil && asJSON {
				err = printJSON(result)
			} else if err == nil {
				showProof(result, kept != nil)
			}
			if err == nil && result.Faults > 0 {
				return exitError{
					exitFound, fmt.Errorf("the check found %s; keep a copy of the data folder as it is",
						english.Plural(result.Faults, "fault", "")),
				}
			}
			return err
		})
	command.Flags().StringVar(&data, "data", "", "check this `folder` of a stopped mirror, and ask no running one")
	command.Flags().StringVar(&dataKey, "data-key", "", "`file` of the key to that folder, if it is encrypted")
	bucketFlags(command.Flags(), &copied.Address, &copied.Endpoint,
		"`s3://BUCKET/PREFIX` that has that folder's old files and locked seals")
	command.Flags().StringVar(&sealPath, "seal", "",
		"`file` with a seal that was kept elsewhere, to find a history that was rolled back or rebuilt")
	command.Flags().StringVar(&pack, "evidence", "", "check this `file` from 'audit evidence', and ask no mirror")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	// Otherwise a variable that is not set would have something else checked, and found sound.
	refuseEmpty(command, "evidence", "seal", "data")
	return command
}

func checkStopped(
	ctx context.Context, data, dataKey string, copied object.Config, kept *seal.Kept,
) (proof.Result, error) {
	files, err := crypt.ToRead(data, dataKey)
	if err != nil {
		return proof.Result{}, err
	}
	config := proof.Config{
		Files: files, Folder: data, Control: control.Folder{Files: files, Data: data}, Engine: mysql.Engine{},
		Against: seal.Against{Kept: kept},
	}
	if err := openCopy(ctx, &config, copied); err != nil {
		return proof.Result{}, err
	}
	return proof.Check(ctx, config)
}

// readSeal takes the output of `audit seal`, with --json or without.
func readSeal(path string) (string, *seal.Kept, error) {
	if path == "" {
		return "", nil, nil
	}
	content, err := userfile.ReadText(path, userfile.Secret)
	if err != nil {
		return "", nil, err
	}
	given := api.Seal{}
	if json.Unmarshal(content, &given) != nil {
		given.Text = string(content)
	}
	kept, err := seal.ParseKept(given.Text)
	return given.Text, kept, err
}

func showProof(result proof.Result, againstKept bool) {
	for _, finding := range result.Findings {
		fmt.Println("FAULT:", trail.Harmless(finding))
	}
	if more := result.Faults - len(result.Findings); more > 0 {
		fmt.Printf("and %d more\n", more)
	}
	if s := result.Seals; result.Faults == 0 {
		fmt.Printf("Sound: %s seals from %s to %s cover %s, and the archive bears out %s records.\nKey: %s\n",
			humanize.Comma(s.Rounds), trail.Minute(s.First), trail.Minute(s.Last), describeSize(s.Bytes),
			humanize.Comma(result.Records), s.Key)
	}
	if locked := result.Seals.Locked; locked > 0 && result.Faults == 0 {
		fmt.Printf("The history agrees with the %s locked in the bucket.\n", english.Plural(int(locked), "seal", ""))
	} else if locked == 0 && !againstKept {
		result.Notes = append(result.Notes,
			"without --seal, a history that was rolled back or rebuilt as a whole would not be found")
	}
	for _, note := range result.Notes {
		printNote(note)
	}
}
