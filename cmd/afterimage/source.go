package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newSourceCommand() *cobra.Command {
	var target string
	pause := report("pause NAME", "Stop applying to the standbys; the archive and the trail go on",
		func(ctx context.Context, client api.Client, args []string) (api.SourceStatus, error) {
			return client.Pause(ctx, args[0], target)
		}, showState)
	resume := report("resume NAME", "End a pause, or start again after a stop",
		func(ctx context.Context, client api.Client, args []string) (api.SourceStatus, error) {
			return client.Resume(ctx, args[0], target)
		}, showState)
	targetFlag(pause, &target, "without it, all of them")
	targetFlag(resume, &target, "without it, all of them")
	list := report("list", "List the sources", fetchStatus, showSources)
	retry := newSourceDecision("retry", "Run again the transaction at which the standby has stopped, on the record")
	skip := newSourceDecision("skip", "Leave out the transaction at which the standby has stopped, on the record")
	return group("source", "Register and control sources", awaitingMirror(newSourceAdd()), list, newSourceSet(), pause,
		resume, retry, skip, newSourceToken(), newSourceRemove())
}

// settingsFlags defines the flags that add and set share, and returns those that were given.
func settingsFlags(command *cobra.Command) func() api.SourceSettings {
	standby := standbyFlags(command, "standby",
		"the `DSN` of the standby called default; without any, only archive and trail are kept")
	upkeep, protection := upkeepFlags(command), protectionFlags(command)
	return func() api.SourceSettings {
		given := standby()
		return api.SourceSettings{
			Upkeep: upkeep(), Protection: protection(),
			Standby: given.DSN, Apply: given.Apply, Delay: given.Delay, Include: given.Include, Exclude: given.Exclude,
		}
	}
}

func upkeepFlags(command *cobra.Command) func() api.Upkeep {
	var snapshotEvery, verifyEvery, drillEvery, retain string
	var verifyRate, retainSize int64
	flags := command.Flags()
	flags.StringVar(&snapshotEvery, "snapshot-every", "", "take a snapshot at this `interval`, such as 1d; 0 for never")
	flags.StringVar(&verifyEvery, "verify-every", "", "compare source and standby at this `interval`; 0 for never")
	flags.StringVar(&drillEvery, "drill-every", "",
		"run a drill, without a scratch server, at this `interval`; 0 for never")
	flags.Var((*sizeFlag)(&verifyRate), "verify-rate",
		"most `bytes` that a verification reads from each server per second, such as 20MB")
	flags.StringVar(&retain, "retain", "",
		"drop log files and snapshots that a restore to this `age` does not need, such as 14d; 0 keeps all")
	flags.Var((*sizeFlag)(&retainSize), "retain-size",
		"drop the oldest log files and snapshots while they take more than these `bytes`, such as 500GB")
	return func() api.Upkeep {
		return api.Upkeep{
			SnapshotEvery: ifGiven(command, "snapshot-every", &snapshotEvery),
			VerifyEvery:   ifGiven(command, "verify-every", &verifyEvery),
			DrillEvery:    ifGiven(command, "drill-every", &drillEvery),
			Retain:        ifGiven(command, "retain", &retain),
			VerifyRate:    ifGiven(command, "verify-rate", &verifyRate),
			RetainSize:    ifGiven(command, "retain-size", &retainSize),
		}
	}
}

func ifGiven[T any](command *cobra.Command, flag string, value *T) *T {
	if !command.Flags().Changed(flag) {
		return nil
	}
	return value
}

// explainMode goes to standard error, since scripts take standard output for the token.
func explainMode(added api.Added) {
	switch reason := trail.Harmless(added.ApplyReason); {
	case added.Apply == "replay":
		fmt.Fprintf(os.Stderr, "%s: rows will be applied by replay, "+
			"as %s (by sql if the source turns out to be of the other flavor)\n", added.Name, reason)
	case added.Apply != "":
		fmt.Fprintf(os.Stderr, "%s: rows will be applied by %s, as %s\n", added.Name, added.Apply, reason)
	case reason != "":
		fmt.Fprintf(os.Stderr, "%s: %s; replay or sql will be picked once it answers, "+
			"and `afterimage status` will show which\n", added.Name, reason)
	}
}

func newSourceAdd() *cobra.Command {
	var settings func() api.SourceSettings
	var sure confirmation
	command := report("add NAME", "Register a source, and print its agent's join token",
		func(ctx context.Context, client api.Client, args []string) (api.Added, error) {
			if err := confirmStrict(&sure, settings()); err != nil {
				return api.Added{}, err
			}
			return client.AddSource(ctx, api.NewSource{Name: args[0], SourceSettings: settings()})
		}, func(added api.Added) error {
			explainMode(added)
			for _, warning := range added.Warnings {
				printWarning(trail.Harmless(warning))
			}
			_, err := fmt.Println(added.JoinToken)
			return err
		})
	settings = settingsFlags(command)
	sure.addFlag(command)
	return command
}

func newSourceToken() *cobra.Command {
	var sure confirmation
	command := report("token NAME", "Print a new join token, and end the old one",
		func(ctx context.Context, client api.Client, args []string) (api.Added, error) {
			ctx, err := sure.askAboutSource(ctx, client, args[0], func(s api.SourceStatus) string {
				stopping := "Its agents stop"
				if s.Sync != nil && s.Sync.Mode == "strict" {
					stopping = "Its agents, and with them all writes, stop"
				}
				return fmt.Sprintf("Replace the join token of %s? %s until they are started with the new one.", s.Name,
					stopping)
			})
			if err != nil {
				return api.Added{}, err
			}
			return client.RotateToken(ctx, args[0])
		}, func(added api.Added) error {
			_, err := fmt.Println(added.JoinToken)
			return err
		})
	sure.addFlag(command)
	return command
}

func newSourceSet() *cobra.Command {
	var settings func() api.SourceSettings
	var sure confirmation
	command := report("set NAME", "Change a source's settings",
		func(ctx context.Context, client api.Client, args []string) (api.SourceStatus, error) {
			if settings() == (api.SourceSettings{}) {
				return api.SourceStatus{}, usageError(errors.New("name a setting to change, such as --standby"))
			}
			if err := confirmStrict(&sure, settings()); err != nil {
				return api.SourceStatus{}, err
			}
			status, err := client.SetSource(ctx, args[0], settings())
			if err == nil {
				explainFilter(settings().OfStandby())
				explainProtection(settings().Protection)
			}
			return status, err
		}, showState)
	settings = settingsFlags(command)
	sure.addFlag(command)
	return command
}

// newSourceDecision makes retry, or skip. Only a skip asks first, but scripts may say --yes to both.
func newSourceDecision(verb, short string) *cobra.Command {
	decision := api.Decision{Skip: verb == "skip"}
	var confirm confirmation
	command := report(verb+" NAME [POSITION]", short,
		func(ctx context.Context, client api.Client, args []string) (api.SourceStatus, error) {
			if len(args) > 1 {
				decision.Position = args[1]
			}
			if decision.Skip {
				var err error
				ctx, err = confirm.askAboutSource(ctx, client, args[0], func(s api.SourceStatus) string {
					// The standby may have stopped at another by the time of the answer.
					stopped := slices.DeleteFunc(slices.Clone(s.Standbys), func(b api.StandbyStatus) bool {
						return b.StoppedAt == ""
					})
					if decision.Target == "" && len(stopped) == 1 {
						decision.Target = stopped[0].Name
					}
					decision.Position = cmp.Or(decision.Position, s.Target(decision.Target).StoppedAt)
					return fmt.Sprintf("Skip the transaction of %s at %s? Unless its %s has the effect already, "+
						"it will differ from the source.", s.Name, cmp.Or(decision.Position, "which it stops"),
						standbyOf(s, decision.Target))
				})
				if err != nil {
					return api.SourceStatus{}, err
				}
			}
			return client.Decide(ctx, args[0], decision)
		}, showState)
	command.Flags().StringVar(&decision.Reason, "reason", "", "`text` to keep with the record")
	targetFlag(command, &decision.Target, "not needed if only one has stopped")
	confirm.addFlag(command)
	return command
}

func newSourceRemove() *cobra.Command {
	return removeCommand("remove NAME", "Delete a source, with its archive, its snapshots and its trail",
		"Delete the archive, the snapshots and the trail of %s for good?", sourceRevision, api.Client.RemoveSource)
}

func showState(status api.SourceStatus) error {
	_, err := fmt.Printf("%s: %s\n", status.Name, status.State)
	return err
}

func showSources(status api.Status) error {
	rows := [][]string{{"SOURCE", "STATE", "STANDBY", "AGENT"}}
	for _, s := range status.Sources {
		rows = append(rows, []string{s.Name, string(s.State), s.StandbyServers(), s.Agent})
	}
	return printTable(os.Stdout, rows)
}
