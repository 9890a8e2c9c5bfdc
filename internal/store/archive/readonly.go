package archive

import (
	"errors"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// ErrOvertaken means that an archive which another writes has lost bytes that its readers had, or needed. It must be
// opened anew.
var ErrOvertaken = errors.New("the archive has moved on from under its readers")

// OpenToRead opens an archive as it is on disk now, and changes nothing there. It must not be given a command.
func OpenToRead(files vfs.FS, folder string, format engine.Format) (*Archive, error) {
	return Checkpoint{}.OpenToRead(files, folder, format)
}

// OpenToRead is the package's OpenToRead, from the checkpoint on.
func (c Checkpoint) OpenToRead(files vfs.FS, folder string, format engine.Format) (*Archive, error) {
	a, reader := c.begin(files, folder, format)
	a.reader = reader
	state, _, err := a.readOn()
	a.state.Set(state)
	return a, err
}

// Refresh takes in what has been written since OpenToRead, for readers that need what follows a position.
func (a *Archive) Refresh(needed stream.Position) error {
	before := a.State()
	state, commands, err := a.readOn()
	switch {
	case err != nil:
		return err
	case state.Received.Before(before.Received), state.Trimmed.Before != before.Trimmed.Before &&
		needed.Before(state.Trimmed.Last):
		return ErrOvertaken
	case commands > 0 || state.Received != before.Received:
		a.state.Set(state)
	}
	return nil
}

func (a *Archive) readOn() (state State, commands int, err error) {
	state = a.State()
	for try := 0; ; try++ {
		before := commands
		err = a.reader.More(func(c Command) (err error) {
			state.journal = a.reader.Mark()
			state, err = state.after(c)
			commands++
			return err
		})
		if state = state.sharedAt(a.reader.Mark()); err != nil || state.Received.IsZero() {
			return state, commands, err
		}
		// The file may just have been closed and compressed.
		state.Received.Offset, err = soundSize(a.files, a.Path(state.Received))
		if !errors.Is(err, fs.ErrNotExist) || try > 0 && commands == before {
			return state, commands, err
		}
	}
}

func soundSize(files vfs.FS, path string) (_ int64, err error) {
	t := &tail{}
	if t.data, err = files.Open(path); err != nil {
		return 0, err
	}
	if t.receipts, err = files.Open(path + receiptsSuffix); err != nil {
		return 0, errors.Join(err, t.data.Close())
	}
	err = errors.Join(t.findEnd(path), t.close())
	return t.size, err
}
