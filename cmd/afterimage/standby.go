package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newStandbyCommand() *cobra.Command {
	list := report("list SOURCE", "List a source's standbys, each with its state and lag",
		func(ctx context.Context, client api.Client, args []string) ([]api.StandbyStatus, error) {
			return client.Standbys(ctx, args[0])
		}, showStandbys)
	return group("standby", "Add, change and remove a source's standbys",
		newStandbyAdd(), list, newStandbySet(), newStandbyRemove())
}

func targetFlag(command *cobra.Command, target *string, without string) {
	command.Flags().StringVar(target, "target", "", "the standby's `name`; "+without)
}

const onlyOne = "not needed if there is only one"

// standbyFlags defines the flags of one standby, and returns those that were given.
func standbyFlags(command *cobra.Command, dsnFlag, dsnUsage string) func() api.StandbySettings {
	var dsn, apply, delay string
	var include, exclude []string
	flags := command.Flags()
	flags.StringVar(&apply, "apply", "auto",
		"the `mode` in which rows reach the standby: replay, sql, or auto to probe it")
	flags.StringVar(&delay, "delay", "", "keep the standby this `age` behind, such as 1h; 0 for no delay")
	flags.StringArrayVar(&include, "include", nil,
		"keep only tables that match this `pattern` (DB.TABLE, with *) on the standby; repeatable; '' for all")
	flags.StringArrayVar(&exclude, "exclude", nil,
		"leave tables that match this `pattern` off the standby; repeatable; '' for none")
	secretFlag(command, &dsn, dsnFlag, dsnUsage)
	return func() api.StandbySettings {
		return api.StandbySettings{
			DSN: ifGiven(command, dsnFlag, &dsn), Apply: ifGiven(command, "apply", &apply),
			Delay:   ifGiven(command, "delay", &delay),
			Include: ifGiven(command, "include", &include), Exclude: ifGiven(command, "exclude", &exclude),
		}
	}
}

func newStandbyAdd() *cobra.Command {
	var settings func() api.StandbySettings
	command := report("add SOURCE NAME", "Give a source one more standby, which is loaded from a snapshot",
		func(ctx context.Context, client api.Client, args []string) (api.StandbyStatus, error) {
			return client.AddStandby(ctx, args[0], api.NewStandby{Name: args[1], StandbySettings: settings()})
		}, showStandby)
	settings = standbyFlags(command, "dsn", "the `DSN` of an empty server, or of an old source")
	command.PreRunE = func(*cobra.Command, []string) error { return required(command, "dsn") }
	return command
}

func newStandbySet() *cobra.Command {
	var settings func() api.StandbySettings
	command := report("set SOURCE NAME", "Change a standby's settings",
		func(ctx context.Context, client api.Client, args []string) (api.StandbyStatus, error) {
			if settings() == (api.StandbySettings{}) {
				return api.StandbyStatus{}, usageError(errors.New("name a setting to change, such as --delay"))
			}
			status, err := client.SetStandby(ctx, args[0], args[1], settings())
			if err == nil {
				explainFilter(settings())
			}
			return status, err
		}, showStandby)
	settings = standbyFlags(command, "dsn", "its server's `DSN`")
	// In the environment or a settings file, that is the agent's DSN for the source.
	typedOnly(command, "dsn", "dsn"+fileSuffix)
	return command
}

func explainFilter(given api.StandbySettings) {
	if given.Include != nil || given.Exclude != nil {
		fmt.Fprintln(os.Stderr, "The filter holds from here on: "+
			"a table that it lets in again lacks the changes that were left out.")
	}
}

func newStandbyRemove() *cobra.Command {
	var sure confirmation
	command := report("remove SOURCE NAME", "Stop applying to a standby for good; its server is left as it is",
		func(ctx context.Context, client api.Client, args []string) (removal, error) {
			ctx, err := sure.askAboutSource(ctx, client, args[0], func(s api.SourceStatus) string {
				return fmt.Sprintf("Remove the %s of %s? The log that it lacks is no longer kept for it.",
					standbyOf(s, args[1]), s.Name)
			})
			if err != nil {
				return removal{}, err
			}
			return removal{args[1]}, client.RemoveStandby(ctx, args[0], args[1])
		}, showRemoval)
	sure.addFlag(command)
	return command
}

func showStandby(s api.StandbyStatus) error {
	_, err := fmt.Printf("%s: %s\n", s.Name, s.State)
	return err
}

func showStandbys(standbys []api.StandbyStatus) error {
	rows := [][]string{{"STANDBY", "SERVER", "STATE", "LAG", "APPLIED", "APPLY", "VERIFIED"}}
	var remarks strings.Builder
	for _, s := range standbys {
		rows = append(rows, []string{
			s.Name, s.Server, string(s.State), fmt.Sprintf("%.1fs", s.LagSeconds),
			change.InEpoch(s.AppliedEpoch, s.Applied), describeApply(s), describeVerified(s.Verified),
		})
		remark(&remarks, s.Name, s.Error, s.Warnings)
	}
	if err := printTable(os.Stdout, rows); err != nil {
		return err
	}
	_, err := fmt.Print(remarks.String())
	return err
}

func describeVerified(v *api.LastVerification) string {
	switch {
	case v == nil:
		return "never"
	case v.Differences > 0:
		return "differs"
	case v.Outdated != "":
		return "out of date"
	}
	return v.Time.Format(timeLayout)
}

// remark words what is wrong with a source or a standby, for below a table.
func remark(remarks *strings.Builder, name, cause string, warnings []string) {
	for line := range strings.Lines(cause) {
		line = strings.TrimPrefix(strings.TrimSpace(line), name+": ")
		fmt.Fprintf(remarks, "\n%s: %s\n", name, trail.Harmless(line))
	}
	for _, warning := range warnings {
		fmt.Fprintf(remarks, "\n%s: warning: %s\n", name, trail.Harmless(strings.TrimPrefix(warning, name+": ")))
	}
}
