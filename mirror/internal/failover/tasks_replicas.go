package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/link/wire"
)

const (
	// A switchover waits long for the source's replicas while others can write, and briefly once they cannot.
	replicasTimeout       = time.Minute
	fencedReplicasTimeout = 5 * time.Second
	replicasEvery         = 20 * time.Millisecond
)

// awaitReplicas returns once each has been seen to have been sent all. On a busy source they never all are at once.
func (t *tasks) awaitReplicas(ctx context.Context, f control.Failover) error {
	timeout := fencedReplicasTimeout
	if f.At(control.StepFence) {
		timeout = replicasTimeout
	}
	var behind []string
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); retry.Pause(ctx, replicasEvery) {
		answer, err := askLive(ctx, t.agent, wire.ServerRequest{Replicas: true})
		if err != nil {
			return fmt.Errorf("ask after the source's replicas: %w", err)
		}
		unsent := answer.Condition.Unsent
		if unsent == nil {
			return errors.New("the agent is of an older release, and cannot tell whether the source's replicas " +
				"have all of its log")
		}
		if behind == nil && len(*unsent) > 0 {
			behind = *unsent
			t.source.Log.Info("a switchover waits for the source's replicas", "connections", behind)
		}
		behind = slices.DeleteFunc(behind, func(name string) bool { return !slices.Contains(*unsent, name) })
		if len(behind) == 0 {
			return nil
		}
	}
	return fmt.Errorf("after %s the source has not sent all of its log to the replicas at %s", timeout,
		strings.Join(behind, ", "))
}
