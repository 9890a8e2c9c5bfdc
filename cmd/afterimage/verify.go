package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newVerifyCommand() *cobra.Command {
	var request api.VerifyRequest
	var rate string
	var confirm confirmation
	var result api.Verification
	command := report("verify NAME", "Compare source and standby while both are written, and name what differs",
		func(ctx context.Context, client api.Client, args []string) (_ api.Verification, err error) {
			if request.Rate, err = parseRate("--rate", rate); err != nil {
				return result, usageError(err)
			}
			// In a script, the flag says enough.
			if request.Repair && confirm.asks() {
				ctx, err = confirm.askAboutSource(ctx, client, args[0], func(s api.SourceStatus) string {
					return fmt.Sprintf("Overwrite what differs on the %s of %s?", standbyOf(s, request.Target), s.Name)
				})
				if err != nil {
					return result, err
				}
			}
			result, err = showingProgress(ctx, client, args[0], []string{"verify"}, func() (api.Verification, error) {
				return client.Verify(ctx, args[0], request)
			})
			return result, err
		}, showVerification)
	command.PostRunE = func(_ *cobra.Command, args []string) error {
		label := applier.Label{Source: args[0], Name: strings.TrimSpace(request.Target)}
		switch {
		case len(result.Differences) == 0:
			return nil
		case request.Repair:
			return exitError{
				exitFound, fmt.Errorf("%s of %s still differs; a repair drops no table, database, "+
					"account or grant, "+
					"and fills no table that the agent leaves out; "+
					"the mirror's log says why the standby refused an account", label, args[0]),
			}
		}
		return exitError{
			exitFound, fmt.Errorf("%s of %s differs from its source; "+
				"mend it with `afterimage verify %s --repair`", label, args[0], label.Target()),
		}
	}
	command.Flags().BoolVar(&request.Repair, "repair", false, "make the standby equal to the source, and compare again")
	command.Flags().StringVar(&rate, "rate", "0",
		"most `bytes` to read from each server per second, such as 20MB (default: the source's --verify-rate)")
	targetFlag(command, &request.Target, onlyOne)
	confirm.addFlag(command)
	return command
}

func showVerification(v api.Verification) error {
	var out strings.Builder
	for _, d := range v.Repaired {
		fmt.Fprintln(&out, "repaired:", trail.Harmless(d.String()))
	}
	for _, d := range v.Differences {
		fmt.Fprintln(&out, trail.Harmless(d.String()))
	}
	for _, name := range v.Unread {
		fmt.Fprintln(&out, trail.Harmless(name.String())+
			": its rows were not compared, as the agent's filter or its engine keeps them from the mirror")
	}
	if v.Shallow {
		out.WriteString("the servers are of different releases, so definitions were compared only in outline\n")
	}
	verdict := "no difference"
	if len(v.Differences) > 0 {
		verdict = fmt.Sprintf("differences: %d", len(v.Differences))
	}
	if len(v.NotCompared) > 0 {
		verdict += "; not compared: " + trail.Harmless(strings.Join(v.NotCompared, "; "))
	}
	_, err := fmt.Printf("%scompared %s in %s at %s: %s\n", &out, english.Plural(int(v.Rows), "row", ""),
		english.Plural(v.Tables, "table", ""),
		change.InEpoch(v.Epoch, v.Position), verdict)
	return err
}
