package trail

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// mostGroups bounds a report's memory.
const mostGroups = 200_000

// groupings are the ways to group a report.
var groupings = map[string]func(change.Record) string{
	"source": func(r change.Record) string { return r.Source },
	"table":  subject,
	"day":    func(r change.Record) string { return r.Time.UTC().Format(time.DateOnly) },
	"account": func(r change.Record) string {
		if r.Actor.Account == "" {
			return change.Nobody.Evidence
		}
		return r.Actor.Account
	},
}

// Report counts records by group.
type Report struct {
	// By names the parts of each line's Group.
	By       []string     `json:"by"`
	Lines    []ReportLine `json:"lines"`
	Coverage Coverage     `json:"coverage"`
}

// ReportLine is one group's counts.
type ReportLine struct {
	Group  []string            `json:"group"`
	Counts map[change.Op]int64 `json:"counts"`
	// Copied counts the rows that were written to a true copy of a table. They are in Total, and not in Counts.
	Copied int64 `json:"copied,omitempty"`
	Total  int64 `json:"total"`
}

// CheckGrouping refuses a way to group that there is not.
func CheckGrouping(by []string) error {
	for _, name := range by {
		if groupings[name] == nil {
			return fmt.Errorf("--by %q: choose from %s", name, strings.Join(slices.Sorted(maps.Keys(groupings)), ", "))
		}
	}
	return nil
}

// Tally counts records into a report, whose lines are in the order of their groups. The grouping must have been
// checked.
func Tally(records Records, by []string) (Report, error) {
	report, numbers := Report{By: by, Lines: []ReportLine{}}, map[string]int{}
	group := make([]string, len(by))
	for record, err := range records {
		if err != nil {
			return report, err
		}
		for i, name := range by {
			group[i] = groupings[name](record)
		}
		key := strings.Join(group, "\x00")
		number, known := numbers[key]
		if !known {
			number = len(report.Lines)
			if number == mostGroups {
				return report, fmt.Errorf("the report has over %d lines; narrow it with filters, or group by less",
					mostGroups)
			}
			numbers[key] = number
			report.Lines = append(report.Lines, ReportLine{Group: slices.Clone(group), Counts: map[change.Op]int64{}})
		}
		if record.CopyOf == "" {
			report.Lines[number].Counts[record.Op]++
		} else {
			report.Lines[number].Copied++
		}
		report.Lines[number].Total++
		report.Coverage.Count(record)
	}
	slices.SortFunc(report.Lines, func(a, b ReportLine) int { return slices.Compare(a.Group, b.Group) })
	return report, nil
}
