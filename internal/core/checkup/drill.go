package checkup

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// Drill says whether a failover would work.
type Drill struct {
	Source string `json:"source"`
	// Standby is the name of the one that was drilled. It is left out while the default is the only one.
	Standby string    `json:"standby,omitempty"`
	Time    time.Time `json:"time"`
	Ready   bool      `json:"ready"`
	Checks  []Check   `json:"checks"`
	// Rehearsal is nil unless a scratch server has been promoted.
	Rehearsal *Rehearsal `json:"rehearsal,omitempty"`
}

// Rehearsal is what a recovery from the mirror alone has taken.
type Rehearsal struct {
	Scratch  string `json:"scratch"`
	Snapshot string `json:"snapshot"`
	Position string `json:"position"`
	Epoch    uint32 `json:"epoch,omitempty"`
	// RecoverySeconds runs from an empty server to a writable one.
	RecoverySeconds float64 `json:"recovery_seconds"`
	// Lost counts the transactions that the source had, and the archive had not, when the drill began. It is nil if
	// the source could not be asked.
	Lost *int `json:"lost_transactions"`
}

// Loss words what would have been lost.
func (r Rehearsal) Loss() string {
	if r.Lost == nil {
		return "what would have been lost is not known"
	}
	return fmt.Sprintf("%s would have been lost", english.Plural(*r.Lost, "transaction", ""))
}

// Add takes checks in, and keeps the verdict up to date.
func (d *Drill) Add(checks ...Check) {
	for _, check := range checks {
		check.Finding = change.Redact(check.Finding) // The report is kept for good, and operators read it.
		d.Checks = append(d.Checks, check)
	}
	d.Ready = !slices.ContainsFunc(d.Checks, Check.Failed)
}

// Verdict is READY or NOT READY.
func (d Drill) Verdict() string {
	if d.Ready {
		return "READY"
	}
	return "NOT READY"
}

// Summary words a drill on one line.
func (d Drill) Summary() string {
	text := "a drill said " + d.Verdict()
	for _, check := range d.Checks {
		if check.Failed() {
			text += "; " + check.Name + ": " + check.Finding
		}
	}
	return text
}

// Subject names the source, and the standby where that needs a name.
func (d Drill) Subject() string { return strings.TrimSuffix(d.Source+"/"+d.Standby, "/") }
