package mirror

import (
	"time"

	"github.com/afterimage-db/afterimage/applier"
)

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
