package sealing

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/base/retry"
)

const (
	compressEvery = time.Second
	// retryCompression is how long a failure holds compression off.
	retryCompression = 10 * time.Second
)

// KeepCompressing compresses the segments of the seals and of the access log as they close, until ctx ends.
func (l *Sealer) KeepCompressing(ctx context.Context) {
	for retry.Pause(ctx, compressEvery) {
		l.Compression.DoIfDue(time.Time{}, retryCompression, func() error {
			return errors.Join(l.Compress(ctx, l.Seals.Series, l.Seals.End()),
				l.Compress(ctx, l.access.Series, l.access.End()))
		})
	}
}

// Compress compresses the closed segments of a journal that ends at a place, once they are sealed as they came.
func (l *Sealer) Compress(ctx context.Context, series journal.Series, end journal.Place) error {
	extents := series.Extents(end)
	// For a while each would be there twice.
	if !extents[0].Closed || extents[0].Size > l.volume.Spare() {
		return nil
	}
	err := l.Seal()
	for _, extent := range extents {
		err = cmp.Or(err, l.unread.Get()[extent.Path])
	}
	if err == nil {
		err = series.Compress(extents, ctx.Err)
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // The next start goes on.
	}
	return err
}
