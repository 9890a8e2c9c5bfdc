package monitor

import (
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// lackOfSnapshot says what cannot be done for want of one, and how to mend that. It says nothing while one is on its
// way, or before the log has begun.
func (s *Monitor) lackOfSnapshot(status api.SourceStatus) (finding, remedy string) {
	takesOne := func(task progress.Report) bool { return task.Kind == source.SnapshotTask }
	if status.Restorable != nil || status.Archived == "" || slices.ContainsFunc(status.Tasks, takesOne) ||
		slices.ContainsFunc(s.Pipeline.Standbys.OrDefault(), (*pipeline.Standby).NeedsSnapshot) {
		return "", ""
	}
	cause := "it has no snapshot from which the archive leads to the present"
	if !s.Source.Archive.State().Noted.EverSnapshot {
		cause = "it has no snapshot, as its agent started with --from or --dir"
	}
	return cause + ", so " + checkup.WithoutSnapshot, "afterimage snapshot create " + s.Source.Name
}

func (s *Monitor) describeNotices(status *api.SourceStatus) {
	if finding, remedy := s.lackOfSnapshot(*status); finding != "" {
		status.Notices = append(status.Notices,
			fmt.Sprintf("%s; run `%s`, which serves for all that happens after it", finding, remedy))
	}
}
