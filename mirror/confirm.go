package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/applier"
)

// confirmPatience allows for a batch that is being applied.
const confirmPatience = 5 * time.Second

// askStandby has the applier check that the standby is up, and where it stands. The function reports whether
// a status rests on such a check. Any other is only remembered: the standby may have died or been restored since.
func (s *source) askStandby() (confirmed func(applier.Status) bool) {
	var asked time.Time
	s.standbyAsked.Update(func(last *time.Time) {
		asked = time.Now()
		*last = asked
	})
	return func(status applier.Status) bool { return status.Connected && !status.Confirmed.Before(asked) }
}

// confirmStandby returns nil once the applier's position rests on a fresh word from the standby.
func (s *source) confirmStandby(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, confirmPatience, fmt.Errorf("no answer within %s", confirmPatience))
	defer cancel()
	confirmed := s.askStandby()
	w := &waiter{source: s, began: time.Now(), stagesMayStop: true}
	return w.until(ctx, func() (bool, error) {
		applied := s.applied.Get()
		if applied.Problem != "" {
			return false, errors.New(applied.Problem)
		}
		return confirmed(applied), s.applier.failure.Get()
	})
}
