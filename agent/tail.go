package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/afterimage-db/afterimage/internal/archive"
	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/wire"
)

// Polling is the net under fsnotify. It is quick after a change of the index, when
// a new file is about to appear, and slows down from there.
const (
	quickPoll = 2 * time.Millisecond
	slowPoll  = 250 * time.Millisecond
)

// tailer follows the log, one file at a time.
type tailer struct {
	*shipment
	// watcher watches single files: the folder's would report every write of the engine.
	watcher *fsnotify.Watcher
	poll    *time.Timer
	delay   time.Duration

	at     binlog.Position
	file   *os.File
	buffer []byte
}

// tail ships the log from at on. It returns only with an error.
func (s *shipment) tail(ctx context.Context, at binlog.Position) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watch the log: %w; raise fs.inotify.max_user_instances", err)
	}
	defer watcher.Close()
	t := &tailer{shipment: s, watcher: watcher, poll: time.NewTimer(0), delay: quickPoll, at: at, buffer: make([]byte, wire.MaxBlock)}
	defer t.poll.Stop()
	for {
		if err := t.shipFile(ctx); err != nil {
			return err
		}
	}
}

// shipFile sends the rest of one file, and moves on to the start of the next.
func (t *tailer) shipFile(ctx context.Context) (err error) {
	if t.file, err = t.folder.open(t.at); err != nil {
		return err
	}
	defer t.file.Close()
	// Where a watch cannot be set, polling still finds every byte.
	_ = t.watcher.Add(t.file.Name())
	defer func() { _ = t.watcher.Remove(t.file.Name()) }()

	for checkIndex := true; ; {
		if checkIndex {
			next, closed, err := t.nextFile()
			if err != nil {
				return err
			} else if closed {
				return t.rotate(ctx, next)
			}
		}
		if err := t.drain(ctx); err != nil {
			return err
		}
		if checkIndex, err = t.wait(ctx); err != nil {
			return err
		}
	}
}

// drain sends what the file has beyond at.
func (t *tailer) drain(ctx context.Context) error {
	for ctx.Err() == nil {
		n, readErr := t.file.ReadAt(t.buffer, t.at.Offset)
		if n > 0 {
			if err := t.conn.Send(wire.Message{Block: &archive.Block{At: t.at, Data: t.buffer[:n], ReadAt: time.Now()}}); err != nil {
				return err
			}
			t.at.Offset += int64(n)
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
	return ctx.Err()
}

// wait returns when there may be news, and says whether it may be a new file.
func (t *tailer) wait(ctx context.Context) (checkIndex bool, err error) {
	select {
	case <-ctx.Done():
		return false, ctx.Err()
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

// nextFile reports whether the source has finished with the open file. Only the
// index can tell: a file that a crash cut off has no closing event.
func (t *tailer) nextFile() (next binlog.Position, closed bool, err error) {
	_ = t.watcher.Add(t.folder.Index) // MySQL replaces the index, and the watch goes with it.
	files, err := t.folder.list()
	if err != nil {
		return next, false, err
	}
	ours, err := t.file.Stat()
	if err != nil {
		return next, false, err
	}
	named, err := os.Stat(t.file.Name())
	next, closed = successor(files, t.at)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return next, false, err
	case closed && next.Base != t.at.Base:
		return next, false, divergedError(t.at)
	case err == nil && os.SameFile(ours, named), err != nil && closed:
		return next, closed, nil
	}
	// Its bytes are still ours to send. The next connection finds out what happened.
	return next, false, errors.Join(t.drain(context.Background()), fmt.Errorf("%s has been removed or replaced", t.file.Name()))
}

func (t *tailer) rotate(ctx context.Context, next binlog.Position) error {
	if err := t.drain(ctx); err != nil {
		return err
	}
	if size, err := sizeOf(t.file); err != nil {
		return err
	} else if size < t.at.Offset {
		return fmt.Errorf("the source has cut %s short, as MySQL does after a crash", t.file.Name())
	}
	var flags [1]byte
	if _, err := t.file.ReadAt(flags[:], binlog.InUseOffset); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	rotate := &archive.Rotate{End: t.at, LeftInUse: flags[0]&1 != 0, Next: next.File}
	t.at = next
	return t.conn.Send(wire.Message{Rotate: rotate})
}
