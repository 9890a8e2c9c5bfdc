// Package checkup holds the reports that an operator reads: those of `afterimage doctor`, of a verification, a drill
// and a failover.
//
// Invariant: a finding holds no password and no value of a row.
package checkup

import "slices"

// Level says how much a finding matters.
type Level string

// The levels.
const (
	OK Level = "ok"
	// Advice is about a feature that would be missing, or a risk.
	Advice Level = "advice"
	// Fault keeps the log from being shipped or applied.
	Fault Level = "fault"
)

// WithoutSnapshot words what a source lacks that has none.
const WithoutSnapshot = "there is no restore, no `afterimage audit show`, and no undo of a cascade, " +
	"a DROP or a TRUNCATE"

// AtRest is the check of stored data. A source has a finding of it only if it encrypts its log.
const AtRest = "at rest"

// Finding is the result of one check.
type Finding struct {
	Check string `json:"check"`
	Level Level  `json:"level"`
	Text  string `json:"text"`
	// Remedy is what to do. If it is just a statement that grants privileges, it is in Grant instead.
	Remedy string `json:"remedy,omitempty"`
	Grant  string `json:"grant,omitempty"`
}

// Part is the findings on one server or program.
type Part struct {
	Subject  string    `json:"subject"`
	Findings []Finding `json:"findings"`
}

// Pass adds a finding that all is well.
func (p *Part) Pass(check, text string) { p.Add(OK, check, text, "") }

// Add adds a finding.
func (p *Part) Add(level Level, check, text, remedy string) {
	p.Findings = append(p.Findings, Finding{Check: check, Level: level, Text: text, Remedy: remedy})
}

// Report is all that was looked at.
type Report struct {
	Parts []Part `json:"parts"`
}

// Faulty reports whether any finding is a Fault.
func (r Report) Faulty() bool {
	return slices.ContainsFunc(r.Parts, func(p Part) bool {
		return slices.ContainsFunc(p.Findings, func(f Finding) bool { return f.Level == Fault })
	})
}
