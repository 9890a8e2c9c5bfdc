package procedure

import (
	"fmt"
	"strings"

	"github.com/afterimage-db/afterimage/internal/control"
)

// hasReplicas is true of a switchover from a source that replicas hang on.
func hasReplicas(f control.Failover, _ Observation) bool { return len(f.Replicas) > 0 }

func afterAwaitReplicas(f *control.Failover, seen Observation) error {
	if seen.Err != nil && !f.Force {
		return fmt.Errorf("%w; let them catch up or stop them, or pass --force", seen.Err)
	}
	if !f.At(control.StepDrain) {
		return nil
	}
	if seen.Err != nil {
		f.Receipt.Warn("%v", seen.Err)
	}
	f.Receipt.Warn("the old source has replicas (%s), which get nothing new from it; let each apply all of its log, "+
		"and only then point it at the new primary or at the mirror", strings.Join(f.Replicas, "; "))
	return nil
}
