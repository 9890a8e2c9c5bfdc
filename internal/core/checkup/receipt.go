package checkup

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// Receipt says what a failover has done.
type Receipt struct {
	Source string `json:"source"`
	// Primary is the new one, as user@address.
	Primary string `json:"primary"`
	// Position is where the old source's log ends for the new primary. The last transaction before it has the GTID
	// and the time.
	Position string    `json:"position"`
	Epoch    uint32    `json:"epoch,omitempty"`
	GTID     string    `json:"gtid,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	// LeftOut counts the transactions that the archive has after Position.
	LeftOut int `json:"left_out"`
	// BeyondArchive says that the new primary has transactions that the archive lacks.
	BeyondArchive bool `json:"beyond_archive,omitempty"`
	// MayBeLost says why the old source may have had still more. It is empty if it had not.
	MayBeLost string `json:"may_be_lost"`
	// Lacks says why the new primary may not hold all that the log has up to Position.
	Lacks []string `json:"lacks"`
	// InDoubt are the XA transactions that were prepared, and neither committed nor rolled back. The new primary
	// lacks them.
	InDoubt []string `json:"xa_in_doubt"`
	Events  int      `json:"events_enabled"`
	// PauseSeconds runs until the new primary was writable: from a switchover's order to fence, from the command to
	// promote, or for an automatic failover from when the source was last seen.
	PauseSeconds float64  `json:"pause_seconds"`
	Notes        []string `json:"notes"`
	// Warnings are those of the Notes that need attention.
	Warnings []string `json:"warnings,omitempty"`
	// Failures are the steps that have gone wrong.
	Failures []string `json:"failures"`
}

// Lines words the receipt for a person.
func (r Receipt) Lines() []string {
	last := "none since the archive began"
	if r.BeyondArchive {
		last = "not in the archive"
	} else if !r.Time.IsZero() {
		last = strings.TrimSpace(r.Time.UTC().Format("2006-01-02 15:04:05 UTC ") + r.GTID)
	}
	lines := []string{
		fmt.Sprintf("%s is the primary of %s, and was writable after %.2f s", r.Primary, r.Source, r.PauseSeconds),
		fmt.Sprintf("it has the old source's log up to %s; last transaction: %s", change.InEpoch(r.Epoch, r.Position),
			last),
	}
	if r.LeftOut == 0 && len(r.Lacks) == 0 && r.MayBeLost == "" {
		lines = append(lines, "lost: nothing")
	}
	lines = append(lines, r.losses()...)
	if r.Events > 0 {
		lines = append(lines, fmt.Sprintf("scheduled events enabled: %d", r.Events))
	}
	return append(lines, r.Notes...)
}

// Concerns are those of its lines that need attention.
func (r Receipt) Concerns() []string { return append(r.losses(), r.Warnings...) }

func (r Receipt) losses() (lines []string) {
	if r.LeftOut > 0 {
		lines = append(lines,
			fmt.Sprintf("left out: %s after that, as the trail shows", english.Plural(r.LeftOut, "transaction", "")))
	}
	for _, lack := range r.Lacks {
		lines = append(lines, "incomplete: "+lack)
	}
	if r.MayBeLost != "" {
		lines = append(lines, "may be lost: "+r.MayBeLost)
	}
	if len(r.InDoubt) > 0 {
		lines = append(lines, "XA transactions in doubt, which it does not have: "+strings.Join(r.InDoubt, ", "))
	}
	return lines
}

// Warn adds a note that needs attention, once.
func (r *Receipt) Warn(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes, r.Warnings = append(slices.Clip(r.Notes), note), append(slices.Clip(r.Warnings), note)
	}
}

// Remark adds a note, once.
func (r *Receipt) Remark(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(slices.Clip(r.Notes), note)
	}
}

// Fail adds a failure.
func (r *Receipt) Fail(format string, args ...any) {
	r.Failures = append(slices.Clip(r.Failures), fmt.Sprintf(format, args...))
}
