package monitor

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/internal/web/metrics"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// bucketTooFar is how far behind a bucket may be without a warning, if nothing has failed.
const bucketTooFar = 30 * time.Second

// describeBucket returns nil without one.
func describeBucket(ctx context.Context, m source.Shared) *api.BucketStatus {
	if m.Copier == nil {
		return nil
	}
	s := m.Copier.Status()
	status := &api.BucketStatus{
		Address: m.Bucket.Objects.Address(), LockSeconds: m.Bucket.Objects.Lock().Seconds(), Recoverable: s.Known,
		BehindSeconds: max(time.Since(s.Copied), 0).Round(time.Millisecond).Seconds(),
		WaitingBytes:  s.Waiting, CacheSize: s.CacheSize,
	}
	if s.Counted {
		status.Sizes = &api.BucketSizes{Stored: s.Stored, Cached: s.Cached}
	}
	if err := cmp.Or(s.Failure, s.Trouble); err != nil && len(access.Of(ctx).Sources) > 0 {
		status.Error = "the copy is failing; an admin can see why" // It may name another source.
	} else if err != nil {
		status.Error = err.Error()
	}
	return status
}

// bucketWarnings are for each source's status, as each depends on it.
func bucketWarnings(ctx context.Context, m source.Shared) []string {
	b := describeBucket(ctx, m)
	if b == nil || b.Error == "" && b.BehindSeconds < bucketTooFar.Seconds() {
		return nil
	}
	if !b.Recoverable {
		return []string{"the bucket is not known to have a whole copy: " + cmp.Or(b.Error, "the first is on its way")}
	}
	behind := (time.Duration(b.BehindSeconds) * time.Second).String()
	return []string{fmt.Sprintf("the bucket is %s behind: %s", behind, cmp.Or(b.Error, "the upload is slow"))}
}

func measureBucket(sheet *metrics.Sheet, b *api.BucketStatus) {
	if b == nil {
		return
	}
	sheet.Add("bucket_behind_seconds", "Age of the last moment that the bucket has.", b.BehindSeconds)
	sheet.Add("bucket_waiting_bytes", "Snapshots and closed files that have yet to go there.", float64(b.WaitingBytes))
	sheet.Flag("bucket_failing", "Whether the last work on the bucket has failed.", b.Error != "")
	sheet.Add("cache_size_bytes", "What --cache-size lets stay on the local disk.", float64(b.CacheSize))
	if b.Sizes != nil {
		sheet.Add("bucket_stored_bytes", "What the copy takes there.", float64(b.Sizes.Stored))
		sheet.Add("cache_bytes", "What log, snapshots and journals take on the local disk.", float64(b.Sizes.Cached))
	}
}

func (m *Service) examineBucket(ctx context.Context, own *checkup.Part) {
	switch b := describeBucket(ctx, m.Shared); {
	case b == nil:
	case b.Error != "":
		own.Add(checkup.Fault, "bucket", b.Error, "")
	case !m.Encrypted:
		own.Add(checkup.Advice, "bucket",
			"whoever can read "+b.Address+" can read every row, and the standbys' passwords",
			"restart the mirror with --data-key FILE")
	default:
		own.Pass("bucket", fmt.Sprintf("%s is %.1f s behind", b.Address, b.BehindSeconds))
	}
}
