package undo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
)

// Risk is a way in which an undo can succeed and not be whole. It is refused unless the user accepts that by name.
type Risk string

// The risks.
const (
	Cascades         Risk = "cascades"
	Triggers         Risk = "triggers"
	Columns          Risk = "columns"
	DDL              Risk = "ddl"
	Unseen           Risk = "unseen"
	Nontransactional Risk = "nontransactional"
	Duplicates       Risk = "duplicates"
	Dangling         Risk = "dangling"
)

// Risks lists every Risk.
var Risks = []Risk{Cascades, Triggers, Columns, DDL, Unseen, Nontransactional, Duplicates, Dangling}

// Meaning says what a user who accepts the risk agrees to.
func (r Risk) Meaning() string {
	return map[Risk]string{
		Cascades:         "child rows that the mirror does not know stay as a foreign key has left them",
		Triggers:         "triggers fire, and may change the restored values and other tables",
		Columns:          "a column that has been altered since may get another value than it had",
		DDL:              "what cannot be rebuilt stays lost, and rows go to whichever table has the name now",
		Unseen:           "changes that the filters cannot judge are not reversed",
		Nontransactional: "if a step fails, what earlier steps did to MyISAM and its like stays",
		Duplicates:       "a table without a primary key gets a row even if it has an identical one",
		Dangling:         "a row comes back, or goes, even if that leaves a row without its parent",
	}[r]
}

// ParseRisks reads names, and lists of them with commas.
func ParseRisks(lists []string) (risks []Risk, err error) {
	for _, name := range strings.Fields(strings.ReplaceAll(strings.Join(lists, ","), ",", " ")) {
		risk := Risk(strings.ToLower(name))
		if !slices.Contains(Risks, risk) {
			return nil, fmt.Errorf("--accept %q: choose from %s", name, joinRisks(Risks, ", "))
		}
		risks = append(risks, risk)
	}
	return risks, nil
}

func joinRisks(risks []Risk, separator string) string {
	names := make([]string, len(risks))
	for i, risk := range risks {
		names[i] = string(risk)
	}
	return strings.Join(names, separator)
}

// NotWhole refuses an undo for the risks that have not been accepted.
type NotWhole struct {
	// Causes has the findings of each such risk.
	Causes map[Risk][]string
	// Accepted are the risks that the request had accepted.
	Accepted []Risk
}

func (e *NotWhole) Error() string {
	var causes []string
	var needed []Risk
	for _, risk := range Risks {
		causes = append(causes, e.Causes[risk]...)
		if len(e.Causes[risk]) > 0 || slices.Contains(e.Accepted, risk) {
			needed = append(needed, risk)
		}
	}
	return trail.Harmless(fmt.Sprintf("this undo may not be whole: %s. Change the filters, take the rows from a "+
		"`restore --until` an earlier position, or go on with --accept %s",
		strings.Join(causes, "; "), joinRisks(needed, ",")))
}
