package procedure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/control"
)

// Note words for the trail that a failover has come to its step.
func Note(f control.Failover) string {
	kind, r := "promotion", f.Receipt
	if f.Planned {
		kind = "switchover"
	} else if f.Automatic {
		kind = "automatic failover"
	}
	switch {
	case f.At(control.StepDone) && f.GivenUp:
		return fmt.Sprintf("the %s to %s has ended: %s", kind, r.Primary, r.Failures[0])
	case f.At(control.StepDone):
		return fmt.Sprintf("the %s is done: %s", kind, strings.Join(slices.Concat(r.Lines(), r.Failures), "; "))
	case f.At(control.StepRollBack, control.StepRolledBack):
		return fmt.Sprintf("%s to %s: %s, because %s", kind, r.Primary, f.Step, r.Failures[0])
	}
	return fmt.Sprintf("%s to %s: %s", kind, r.Primary, f.Step)
}
