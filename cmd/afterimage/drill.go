package main

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/audit/export"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/userfile"
	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

type drillFlags struct {
	request               api.DrillRequest
	check, maxLag, format string
	last, asJSON          bool
}

func newDrillCommand() *cobra.Command {
	var f drillFlags
	command := clientAction("drill NAME", "Say whether a failover would work, and change nothing in production",
		func(ctx context.Context, client api.Client, args []string) error {
			if !slices.Contains([]string{"text", "json", "html"}, f.format) {
				return usageError(fmt.Errorf("--format %q: choose text, json or html", f.format))
			}
			drill, err := f.fetch(ctx, client, args[0])
			switch {
			case err != nil:
			case f.asJSON || f.format == "json":
				err = printJSON(drill)
			case f.format == "html":
				err = export.WriteDrill(drill, os.Stdout)
			default:
				showDrill(drill)
			}
			if err == nil && !drill.Ready {
				return exitError{exitFound, fmt.Errorf("%s is NOT READY for a failover", args[0])}
			}
			return err
		})
	flags := command.Flags()
	secretFlag(command, &f.request.Scratch, "scratch",
		"`DSN` of an empty server, on which to restore and promote a copy")
	flags.StringVar(&f.check, "check", "",
		"`file` of SQL to run on that copy; a query fails the drill if it gives 0 or NULL")
	flags.StringVar(&f.maxLag, "max-lag", "10s", "the `time` in which archive and standby must catch up")
	targetFlag(command, &f.request.Target, onlyOne)
	flags.BoolVar(&f.last, "last", false, "print the report of the last drill, and run none")
	flags.StringVar(&f.format, "format", "text", "text, json or html")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	return command
}

func (f *drillFlags) fetch(ctx context.Context, client api.Client, name string) (checkup.Drill, error) {
	if f.last {
		return lastDrill(ctx, client, name, strings.TrimSpace(f.request.Target))
	}
	maxLag, err := when.Age(f.maxLag)
	f.request.MaxLagSeconds = maxLag.Seconds()
	if err != nil {
		return checkup.Drill{}, usageError(fmt.Errorf("--max-lag: %w", err))
	}
	if f.check != "" {
		script, err := userfile.ReadText(f.check, userfile.Document)
		f.request.CheckSQL = string(script) + "\n"
		if err != nil {
			return checkup.Drill{}, usageError(fmt.Errorf("--check: %w", err))
		}
	}
	return showingProgress(ctx, client, name, []string{"restore"}, func() (checkup.Drill, error) {
		return client.Drill(ctx, name, f.request)
	})
}

// lastDrill returns the target's, or without one the last of all.
func lastDrill(ctx context.Context, client api.Client, name, target string) (checkup.Drill, error) {
	drills, err := client.Drills(ctx, name)
	if err != nil {
		return checkup.Drill{}, err
	}
	drills = slices.DeleteFunc(drills, func(d checkup.Drill) bool {
		return target != "" && archive.StandbyName(d.Standby) != target
	})
	if len(drills) == 0 {
		return checkup.Drill{}, fmt.Errorf("%s has had no drill; leave out --last", path.Join(name, target))
	}
	last := drills[len(drills)-1]
	status, err := statusOf(ctx, client, name)
	current := status.Drilled
	if last.Standby != "" {
		current = status.StandbyCalled(last.Standby).Drilled
	}
	if err == nil && current == nil {
		printWarning("this drill was of another standby; run one without --last")
	} else if err == nil && current.Outdated != "" {
		printWarning("this drill no longer holds, as " + current.Outdated)
	}
	return last, err
}

func showDrill(drill checkup.Drill) {
	fmt.Printf("%s: %s, at %s\n\n", drill.Subject(), drill.Verdict(), trail.Minute(drill.Time))
	for _, check := range drill.Checks {
		mark := "ok"
		if check.Failed() {
			mark = "FAIL"
		}
		fmt.Printf("%-4s  %-12s  %s\n", mark, check.Name, trail.Harmless(check.Finding))
		if check.Failed() {
			fmt.Printf("%20sremedy: %s\n", "", trail.Harmless(check.Remedy))
		}
	}
}
