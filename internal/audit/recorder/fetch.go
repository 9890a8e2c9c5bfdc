package recorder

import (
	"context"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// mostFetched is a log file and its receipts, and the same for where an XA transaction was prepared.
const mostFetched = 4

// fetcher brings old files from a bucket beside the recorder, so that no new transaction waits for that.
type fetcher struct {
	files vfs.FS
	// here are the last files that were asked for and are at hand, the latest last.
	here []fetched
	// arriving is nil unless one is on its way. arrived is closed once it is there.
	arriving *fetched
	arrived  chan struct{}
	cancel   context.CancelFunc
	// waiting says that the last answer was no.
	waiting bool
}

type fetched struct {
	path    string
	release func()
	err     error
}

// has reports whether some files can be read without the bucket. If not, the first that cannot is on its way.
func (f *fetcher) has(ctx context.Context, setBack func(error), paths ...string) (bool, error) {
	if err := f.collect(); err != nil {
		return false, err
	}
	for _, path := range paths {
		i := slices.IndexFunc(f.here, func(h fetched) bool { return h.path == path })
		switch {
		case i >= 0:
			used := f.here[i]
			f.here = append(slices.Delete(f.here, i, i+1), used)
		case !disk.IsAway(f.files, path):
			f.keep(fetched{path: path})
		default:
			if f.arriving == nil {
				f.begin(ctx, path, setBack)
			}
			f.waiting = true
			return false, nil
		}
	}
	f.waiting = false
	return true, nil
}

func (f *fetcher) keep(file fetched) {
	if f.here = append(f.here, file); len(f.here) > mostFetched {
		f.here[0].drop()
		f.here = f.here[1:]
	}
}

func (h fetched) drop() {
	if h.release != nil {
		h.release()
	}
}

func (f *fetcher) begin(ctx context.Context, path string, setBack func(error)) {
	file, arrived := &fetched{path: path}, make(chan struct{})
	ctx, f.cancel = context.WithCancel(ctx)
	f.arriving, f.arrived = file, arrived
	go func() {
		defer close(arrived)
		for delay := retry.NewDelay(); ; delay.Wait(ctx) {
			file.release, file.err = disk.Fetch(ctx, f.files, path)
			if !errors.Is(file.err, disk.ErrAway) || ctx.Err() != nil {
				return
			}
			setBack(file.err)
		}
	}()
}

// collect takes in a file that has arrived.
func (f *fetcher) collect() error {
	select {
	case <-f.arrived:
	default:
		return nil
	}
	file := *f.arriving
	f.cancel()
	f.arriving, f.arrived = nil, nil
	f.keep(file)
	return file.err
}

// stop lets go of all files.
func (f *fetcher) stop() {
	if f.arriving != nil {
		f.cancel()
		<-f.arrived
		_ = f.collect() // Nobody wants it any more.
	}
	for _, file := range f.here {
		file.drop()
	}
	f.here, f.waiting = nil, false
}

// canRead reports whether the transaction's files are at hand: its receipts, and with whole its rows too.
func (r *recorder) canRead(ctx context.Context, txn stream.Transaction, whole bool) (bool, error) {
	end := r.History.Archive.Path(txn.End())
	paths := []string{end + archive.ReceiptsSuffix}
	if whole {
		paths = append(paths, end)
		if changes := txn.Changes().Begin; !changes.SameFile(txn.End()) {
			prepared := r.History.Archive.Path(changes)
			paths = append(paths, prepared, prepared+archive.ReceiptsSuffix)
		}
	}
	task, log := r.backfilling, r.Log
	return r.fetcher.has(ctx, func(err error) {
		if task != nil {
			task.SetBack(err)
		}
		log.Debug("the trail waits for an old file", "cause", err)
	}, paths...)
}
