package mirror

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/failover"
	"github.com/afterimage-db/afterimage/internal/seal"
)

func (s *source) checkArchive(ctx context.Context) failover.Check {
	s.keeping.RLock()
	defer s.keeping.RUnlock()
	var faults []string
	summary, err := seal.Check(ctx, vfs.Default, s.notary.data, nil, func(finding string) { faults = append(faults, finding) })
	if err = errors.Join(err, s.notary.failure.Get()); err != nil {
		faults = append(faults, err.Error())
	}
	for _, info := range s.snapshots.List() {
		if info.Damage != "" {
			faults = append(faults, info.Damage)
		}
	}
	if len(faults) > 0 {
		return failover.Check{Name: "archive", Finding: faults[0], Remedy: "run `afterimage audit verify` for all of it, and restore those files from a backup"}
	}
	return failover.Check{Name: "archive", Finding: fmt.Sprintf("it is intact under %s, and has %s", english.Plural(int(summary.Rounds), "seal", ""), english.Plural(len(s.snapshots.List()), "snapshot", ""))}
}
