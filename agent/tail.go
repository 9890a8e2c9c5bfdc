package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// Polling is the net under fsnotify. It is quick after a change of the index, when
// a new file is about to appear, and slows down from there.
const (
	quickPoll = 2 * time.Millisecond
	slowPoll  = 250 * time.Millisecond
)

// tailer follows the log, one file at a time.
type tailer struct {
	sender
	// watcher watches single files where it can: a server's folder would report every write of the engine.
	watcher *fsnotify.Watcher
	poll    *time.Timer
	delay   time.Duration
	pace    pace

	gap string
	// notCrashed holds the sizes of a file and of the next, when the first was last found to be incomplete.
	notCrashed [2]int64
}

// tail ships the log. It returns only with an error.
func (s *shipment) tail(ctx context.Context, from resumption) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watch the log: %w; raise fs.inotify.max_user_instances", err)
	}
	defer watcher.Close()
	t := &tailer{
		sender:  sender{shipment: s, ctx: ctx, block: make([]byte, 0, wire.MaxBlock), blockSize: firstBlock},
		watcher: watcher, poll: time.NewTimer(0), delay: quickPoll,
	}
	defer t.poll.Stop()
	for {
		next, err := t.shipFile(from)
		if err != nil {
			return err
		}
		from = resumeAt(next)
	}
}

// shipFile sends the rest of one file, and returns the start of the next.
func (t *tailer) shipFile(from resumption) (next stream.Position, err error) {
	file, err := t.open(from.next)
	if err != nil {
		return next, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return next, err
	}
	t.beginFile(file, from)
	t.tailed.Set(tailed{at: from.next, info: info})
	// Where a watch cannot be set, polling still finds every byte.
	_ = t.watcher.Add(file.Name())
	defer func() { _ = t.watcher.Remove(file.Name()) }()

	for lookAround := true; ; {
		before := t.at.Offset
		if err := t.drain(); err != nil {
			return next, err
		}
		if lookAround {
			if next, err = t.nextFile(); err != nil {
				return next, err
			}
			if !next.IsZero() {
				return next, t.rotate(next)
			}
		}
		if t.Gather > 0 && !t.sync.on.Get() && t.pace.gathers(time.Now(), t.at.Offset-before) {
			t.gather()
		}
		if lookAround, err = t.wait(); err != nil {
			return next, err
		}
	}
}

// gather pauses, unless the mirror is waiting for something.
func (t *tailer) gather() {
	select {
	case <-t.ctx.Done():
	case <-t.wake:
		t.hurry()
	case <-time.After(t.Gather):
	}
}

// wait returns when there may be news, and says whether it may be more than new bytes.
func (t *tailer) wait() (lookAround bool, err error) {
	select {
	case <-t.ctx.Done():
		return false, context.Cause(t.ctx)
	case event := <-t.watcher.Events:
		if event.Name == t.file.Name() && event.Op == fsnotify.Write {
			return false, nil
		}
		t.delay = quickPoll
	case err := <-t.watcher.Errors:
		t.Log.Debug("file events were lost, so everything is looked at", "cause", err)
	case <-t.wake:
	case <-t.poll.C:
		t.delay = min(2*t.delay, slowPoll)
	}
	t.poll.Reset(t.delay)
	return true, nil
}

// nextFile returns the file's successor, or zero while the source is not done with it.
// Only the index can tell: a file that a crash cut off has no closing event.
func (t *tailer) nextFile() (stream.Position, error) {
	view, err := t.log.View()
	if err != nil {
		return stream.Position{}, err
	}
	if !view.Unindexed {
		_ = t.watcher.Add(view.Index) // MySQL replaces the index, and the watch goes with it.
	}
	next, followed := view.After(t.at)
	next.Name.Epoch = t.at.Epoch
	ours, listed := view.Find(t.at)
	_, statErr := os.Stat(ours.Path)
	switch detached := replaced(view, t.tailed.Get()); {
	case view.Unindexed && detached:
		return stream.Position{}, fmt.Errorf("%s has been replaced", ours.Path) // The next link checks its content.
	case view.Unindexed && followed:
		return t.nextInFolder(next)
	case view.Unindexed:
		return stream.Position{}, t.reportGap(t.compressedGap())
	case followed && !detached && listed && !ours.Spooled:
		return next.Name, nil
	case listed && statErr == nil && !detached && !followed && !view.Final:
		return stream.Position{}, nil
	}
	if err := t.finishFile(); err != nil {
		return stream.Position{}, err
	}
	if err := t.checkSize(); err != nil {
		return stream.Position{}, err
	}
	ack, err := t.awaitAck(t.ctx, t.at)
	if err != nil {
		return stream.Position{}, err
	}
	// With no index to vouch for it, the next number counts only after a rotation, a shutdown or a crash.
	if followed && !replaced(view, t.tailed.Get()) && next.Name.File == t.at.File+1 {
		if format, err := next.Format(); ack.FileEnded || err == nil && format.AfterStart {
			return next.Name, nil
		}
	}
	return stream.Position{}, t.bridge(t.ctx, ack, t.file)
}

// nextInFolder waits for what is missing before next, and tells the mirror what that is.
func (t *tailer) nextInFolder(next capture.File) (stream.Position, error) {
	ack, err := t.awaitAck(t.ctx, t.at)
	if err != nil {
		return stream.Position{}, err
	}
	gap, missing := "", t.at
	missing.File++
	if next.Name.File != missing.File {
		gap = fmt.Sprintf("gap in the log: %s is missing from %s, which goes on with %s; put it there, "+
			"and shipping goes on",
			missing.FileName(), t.Dir, next.Name.FileName())
	} else if !ack.FileEnded && !t.cutByCrash(ack, next) {
		gap = fmt.Sprintf("gap in the log: %s in %s ends at offset %d, before its closing event; "+
			"put the whole file there, and shipping goes on",
			t.at.FileName(), t.Dir, t.at.Offset)
	}
	if err := t.reportGap(gap); err != nil || gap != "" {
		return stream.Position{}, err
	}
	return next.Name, nil
}

// compressedGap is for the last file that can be read, which would otherwise pass for the end of the log.
func (t *tailer) compressedGap() string {
	folder := capture.Folder{Path: t.Dir}
	if packed := folder.CompressedAfter(t.at); packed != "" {
		return fmt.Sprintf("gap in the log: %s in %s is compressed; uncompress it there, and shipping goes on",
			packed, t.Dir)
	}
	return ""
}

func (t *tailer) reportGap(gap string) error {
	if gap == t.gap {
		return nil
	}
	t.gap = gap
	if gap != "" {
		t.Log.Warn(gap)
	}
	return t.link.Send(wire.Message{Gap: &gap})
}

// cutByCrash reads the whole file, so it is not asked again while neither file has changed.
func (t *tailer) cutByCrash(ack wire.Ack, next capture.File) bool {
	size, sizeErr := t.file.Size()
	nextInfo, err := os.Stat(next.Path)
	if errors.Join(sizeErr, err) != nil || t.notCrashed == [2]int64{size, nextInfo.Size()} {
		return false
	}
	if capture.CutByCrash(t.file, size, ack.Committed.Offset, next) {
		return true
	}
	t.notCrashed = [2]int64{size, nextInfo.Size()}
	return false
}

func (t *tailer) rotate(next stream.Position) error {
	err := t.finishFile()
	// A file that has shrunk explains any failure to read it.
	if err := errors.Join(err, t.checkSize()); err != nil {
		return err
	}
	inUse, err := binlog.InUse(t.file)
	if err != nil {
		return err
	}
	return t.link.Send(wire.Message{Rotate: &archive.Rotate{End: t.at, LeftInUse: inUse, Next: next.File}})
}

// checkSize ends the link if the source has taken bytes back. The next one finds out how many.
func (t *tailer) checkSize() error {
	size, err := t.file.Size()
	if err == nil && size < t.at.Offset {
		return fmt.Errorf("the source has cut %s short, as MySQL does after a crash", t.file.Name())
	}
	return err
}
