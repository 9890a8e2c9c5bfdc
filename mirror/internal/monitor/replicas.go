package monitor

import (
	"fmt"

	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/internal/web/metrics"
)

func (s *Monitor) describeReplicas(status *api.SourceStatus) {
	if s.Replicas == nil {
		return
	}
	status.Replicas = s.Replicas()
	for _, r := range status.Replicas {
		if r.Refused != "" {
			status.Warnings = append(status.Warnings, fmt.Sprintf(
				"the replica %s@%s (server_id %d) has been stopped: %s", r.User, r.Host, r.ServerID, r.Refused))
		}
	}
}

// measureReplicas has no label that a client chooses.
func measureReplicas(sheet *metrics.Sheet, s api.SourceStatus) {
	var reading, refused float64
	behind := map[string]int64{}
	for _, r := range s.Replicas {
		if r.Refused != "" {
			refused++
			continue
		}
		reading++
		behind[r.User] = max(behind[r.User], r.BehindBytes)
	}
	sheet.Add("replicas", "Replicas that are fetching the log from the mirror.", reading, "source", s.Name)
	sheet.Add("replicas_refused", "Replicas that were stopped within an hour, and have not come back.", refused,
		"source", s.Name)
	for user, size := range behind {
		sheet.Add("replica_behind_bytes", "Log that the slowest replica of a login has yet to be sent.", float64(size),
			"source", s.Name, "user", user)
	}
}
