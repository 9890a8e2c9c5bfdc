package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newStatusCommand() *cobra.Command {
	return report("status", "Show each source's state, lag and positions", fetchStatus, showStatus)
}

func fetchStatus(ctx context.Context, client api.Client, _ []string) (api.Status, error) {
	return client.Status(ctx)
}

func showStatus(status api.Status) error {
	if len(status.Sources) == 0 {
		_, err := fmt.Print("No sources yet. Add one with `afterimage setup`, ",
			"or with: afterimage source add NAME --standby DSN\n",
			describeBucket(status.Bucket, true))
		return err
	}
	rows := [][]string{{"SOURCE", "STATE", "LAG", "ARCHIVED", "IN TRAIL", "ON STANDBY", "APPLY"}}
	var remarks strings.Builder
	for _, s := range status.Sources {
		rows = append(rows, statusRows(s)...)
		fmt.Fprintf(&remarks, "\n%s: %s\n", s.Name, describeUpkeep(s))
		if s.Sync != nil {
			fmt.Fprintf(&remarks, "%s: %s\n", s.Name, s.Sync)
		}
		for _, task := range s.Tasks {
			fmt.Fprintf(&remarks, "%s: %s\n", s.Name, describeTask(task))
		}
		for _, replica := range s.Replicas {
			if replica.Refused == "" { // Otherwise it is among the warnings.
				fmt.Fprintf(&remarks, "%s: %s\n", s.Name, describeReplica(replica))
			}
		}
		for _, notice := range s.Notices {
			fmt.Fprintf(&remarks, "%s: note: %s\n", s.Name, notice)
		}
		remark(&remarks, s.Name, s.Error, s.Warnings)
	}
	if err := printTable(os.Stdout, rows); err != nil {
		return err
	}
	_, err := fmt.Print(remarks.String(), describeBucket(status.Bucket, false))
	return err
}

// statusRows has one for the source, and one below it for each standby that needs its name.
func statusRows(s api.SourceStatus) [][]string {
	only := s.Target("")
	applied, apply := change.InEpoch(only.AppliedEpoch, only.Applied), describeApply(only)
	if s.NamesStandbys() {
		applied, apply = "", ""
	} else if s.Standby == "" {
		applied = "(no standby)"
	}
	rows := [][]string{{
		s.Name, string(s.State), fmt.Sprintf("%.1fs", s.LagSeconds), change.InEpoch(s.ArchivedEpoch, s.Archived),
		change.InEpoch(s.AuditedEpoch, s.Audited), applied, apply,
	}}
	if !s.NamesStandbys() {
		return rows
	}
	for _, b := range s.Standbys {
		rows = append(rows, []string{
			s.Name + "/" + b.Name, string(b.State), fmt.Sprintf("%.1fs", b.LagSeconds), "", "",
			change.InEpoch(b.AppliedEpoch, b.Applied), describeApply(b),
		})
	}
	return rows
}

func describeUpkeep(s api.SourceStatus) string {
	sizes := fmt.Sprintf("on disk: archive %s, snapshots %s, trail %s",
		describeSize(s.Disk.Archive), describeSize(s.Disk.Snapshots), describeSize(s.Disk.Trail))
	if s.State == api.Stopped && s.Archived == "" { // Its stores may not be open, and then the rest is not known.
		return sizes
	}
	restorable, verified := "no snapshot to restore from", ""
	if span := s.Restorable; span != nil {
		restorable = "restorable from " + span.From.Format(timeLayout) + " to " + span.To.Format(timeLayout)
	}
	if s.NamesStandbys() {
		for _, standby := range s.Standbys {
			verified += fmt.Sprintf("; %s verified: %s", standby.Name, describeVerified(standby.Verified))
		}
	} else if v := s.Verified; v != nil {
		verified = "; last verified " + v.Time.Format(timeLayout)
		if v.Outdated != "" {
			verified += ", which " + v.Outdated
		}
	} else if s.Standby != "" {
		verified = "; never verified with this standby"
	}
	return restorable + verified + "; " + sizes
}

// describeApply gives the mode, and whatever keeps the standby from being a full and current copy.
func describeApply(s api.StandbyStatus) string {
	text := cmp.Or(s.Apply, "-")
	if len(s.Include)+len(s.Exclude) > 0 {
		text += ", some tables"
	}
	if s.DelaySeconds > 0 {
		text += fmt.Sprintf(", delayed %s", time.Duration(s.DelaySeconds*float64(time.Second)))
	}
	if !s.HeldUntil.IsZero() {
		text += " (next at " + s.HeldUntil.Format(time.RFC3339) + ")"
	}
	return text
}
