// Package archive stores a source's log files byte for byte, with a journal of all
// else that the mirror has accepted for it. Everything else can be rebuilt from it.
//
// Invariant: State shows only what is durable, and the files have no gap. Stored
// bytes are never changed, only compressed; the in-use bit is kept clear, and set again on export.
package archive

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

var journalFormat = disk.NewFormat("archive", 1)

// Archive is safe for concurrent use.
type Archive struct {
	// crashes says, by the end of a closed file, whether a crash has ended it.
	crashes sync.Map

	files  vfs.FS
	folder string
	format engine.Format
	state  watch.Value[State]

	writing    sync.Mutex
	journal    *journal.Journal[Command]
	checkpoint Checkpoint
	// checkpointed is how far it covers the journal, and deleted counts the files that have been since.
	checkpointed journal.Mark
	deleted      atomic.Int64
	// reader takes the place of journal after OpenToRead.
	reader *journal.Reader[Command]
	// tail is the open file. It is nil after a failed write, until it has been recovered.
	tail *tail
	// cuts counts its recoveries, as only those take bytes out of a file.
	cuts atomic.Int64
}

// Open opens or creates the archive in folder. What a crash left half written is dropped.
func Open(files vfs.FS, folder string, format engine.Format) (*Archive, error) {
	return Checkpoint{}.Open(files, folder, format)
}

// Open is the package's Open, from the checkpoint on.
func (c Checkpoint) Open(files vfs.FS, folder string, format engine.Format) (*Archive, error) {
	if err := disk.MakeFolder(files, folder); err != nil {
		return nil, err
	}
	a, reader := c.begin(files, folder, format)
	state := a.State()
	var err error
	a.journal, err = reader.Open(func(c Command) (err error) {
		state.journal = reader.Mark()
		state, err = state.after(c)
		return err
	})
	if err != nil {
		return nil, err
	}
	a.state.Set(state.sharedAt(a.journal.Mark()))
	if err := a.Sync(); err != nil {
		return nil, err
	}
	if err := a.removeDropped(); err != nil {
		return nil, err
	}
	return a, nil
}

// begin returns an archive with the checkpoint's state, and a reader of the commands that follow.
func (c Checkpoint) begin(files vfs.FS, folder string, format engine.Format) (*Archive, *journal.Reader[Command]) {
	a := &Archive{files: files, folder: folder, format: format, checkpoint: c}
	reader := journal.NewReader[Command](files, a.journalPath(), journalFormat)
	a.state.Set(c.load(reader))
	a.checkpointed = reader.Mark()
	return a, reader
}

// Format returns that of the log files.
func (a *Archive) Format() engine.Format { return a.format }

// State returns what the archive durably holds.
func (a *Archive) State() State { return a.state.Get() }

// Watch returns the state, and a channel that is closed at its next change.
func (a *Archive) Watch() (State, <-chan struct{}) { return a.state.Watch() }

// Apply accepts a command. A block is durable after the next Sync, and every
// other command at once.
func (a *Archive) Apply(c Command) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	if c.Block != nil {
		return a.append(*c.Block)
	}
	if err := a.sync(); err != nil {
		return err
	}
	state := a.State()
	if c.TakeBack != nil {
		return a.takeBack(*c.TakeBack, state.Received)
	}
	if c.Rotate != nil && c.Rotate.End != state.Received {
		return fmt.Errorf("rotate at %s: %w, which ends at %s", c.Rotate.End, ErrOutOfOrder, state.Received)
	}
	if c.Begin != nil && c.Begin.Ends != state.Received {
		return fmt.Errorf("begin at %s: %w, which ends at %s", c.Begin.Start, ErrOutOfOrder, state.Received)
	}
	return a.record(c)
}

// record journals a command, and carries it out.
func (a *Archive) record(c Command) error {
	state := a.State()
	next, err := state.after(c)
	if err != nil {
		return err
	}
	opensFile := next.Received != state.Received
	if opensFile {
		// The file comes first: should the journal's line be lost, it is made anew.
		if err := createTail(a.files, a.Path(next.Received)); err != nil {
			return err
		}
	}
	if err := a.journal.Append(c); err != nil {
		return err
	}
	a.state.Set(next.sharedAt(a.journal.Mark()))
	if opensFile {
		return a.closeTail()
	}
	if c.Trim != nil {
		return a.removeDropped()
	}
	return nil
}

func (a *Archive) append(block Block) error {
	if err := a.openTail(); err != nil {
		return err
	}
	if a.tail == nil || block.At != a.State().Received.At(a.tail.size) {
		return fmt.Errorf("a block at %s: %w, which ends at %s", block.At, ErrOutOfOrder, a.State().Received)
	}
	a.format.SetInUse(block.Data, block.At.Offset, false)
	return a.closeTailOn(a.tail.append(block.Data, block.ReadAt))
}

func (a *Archive) takeBack(to, received stream.Position) error {
	if a.tail == nil || to != received.At(to.Offset) || received.Before(to) {
		return fmt.Errorf("take back to %s: %w, which ends at %s", to, ErrOutOfOrder, received)
	}
	sum, err := a.sumUpTo(to)
	if err != nil {
		return err
	}
	err = a.tail.takeBack(to.Offset, sum)
	// Opening the file again cuts it to its last receipt.
	if err := errors.Join(err, a.closeTail()); err != nil {
		return err
	}
	return a.sync()
}

func (a *Archive) sumUpTo(end stream.Position) (uint32, error) {
	content, err := a.Open(end)
	if err != nil {
		return 0, err
	}
	defer content.Close()
	if checked, has := content.(*checkedFile); has {
		return checked.sumUpTo(end.Offset)
	}
	return 0, nil
}

// Sync makes every block so far durable.
func (a *Archive) Sync() error {
	a.writing.Lock()
	defer a.writing.Unlock()
	return a.sync()
}

func (a *Archive) sync() error {
	if err := a.openTail(); err != nil || a.tail == nil {
		return err
	}
	if err := a.closeTailOn(a.tail.sync()); err != nil {
		return err
	}
	if size := a.tail.size; size != a.State().Received.Offset {
		a.state.Update(func(s *State) { s.Received.Offset = size })
	}
	return nil
}

func (a *Archive) openTail() (err error) {
	if received := a.State().Received; a.tail == nil && !received.IsZero() {
		a.tail, err = recoverTail(a.files, a.Path(received))
		a.cuts.Add(1)
	}
	return err
}

// closeTailOn forgets the open file after a failed write, so that its next use recovers it.
func (a *Archive) closeTailOn(err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(fmt.Errorf("write to the archive: %w", err), a.closeTail())
}

func (a *Archive) closeTail() error {
	if a.tail == nil {
		return nil
	}
	defer func() { a.tail = nil }()
	return a.tail.close()
}

// Close releases the open file. Blocks since the last Sync may or may not be kept.
func (a *Archive) Close() error {
	a.writing.Lock()
	defer a.writing.Unlock()
	return a.closeTail()
}

// Path returns that of the file that a position lies in.
func (a *Archive) Path(at stream.Position) string {
	return a.files.PathJoin(a.folder, "epoch-"+strconv.FormatUint(uint64(at.Epoch), 10), at.FileName())
}

func (a *Archive) journalPath() string { return a.files.PathJoin(a.folder, "journal") }
