package control

import (
	"cmp"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/base/watch"
)

// Read returns the state at path, and leaves the file as it is.
func Read(files vfs.FS, path string) (State, error) {
	state := newState()
	_, err := journal.Read(files, path, format, state.replay)
	return state, err
}

// ReadAt returns the state as it was at some time.
func ReadAt(files vfs.FS, path string, at time.Time) (State, error) {
	state, passed := newState(), false
	_, err := journal.Read(files, path, format, func(c Command) error {
		if passed = passed || c.Time.After(at); passed {
			return nil
		}
		return state.replay(c)
	})
	return state, err
}

// Store is the control state. It is safe for concurrent use.
type Store struct {
	writing   sync.Mutex
	journal   *journal.Journal[Command]
	state     watch.Value[State]
	beforeAck func(size int64)
	// reader takes the place of journal in a store that only reads.
	reader *journal.Reader[Command]
}

// Open opens or creates the state at path.
func Open(files vfs.FS, path string) (s *Store, err error) {
	s, state := &Store{}, newState()
	s.journal, err = journal.Open(files, path, format, state.replay)
	s.state.Set(state)
	return s, err
}

// OpenToRead opens a state that another writes. It must not be given a command.
func OpenToRead(files vfs.FS, path string) (*Store, error) {
	s := &Store{reader: journal.NewReader[Command](files, path, format)}
	s.state.Set(newState())
	return s, s.Refresh()
}

// Refresh takes in what has been written to a state since OpenToRead.
func (s *Store) Refresh() error {
	state := s.State()
	before := len(state.Actions)
	err := s.reader.More(state.replay)
	if len(state.Actions) > before {
		s.state.Set(state)
	}
	return err
}

// BeforeAck has each Apply call a function with the journal's new size, before it returns.
func (s *Store) BeforeAck(call func(size int64)) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.beforeAck = call
}

// Apply returns once the command is durable.
func (s *Store) Apply(c Command) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := cmp.Or(s.State().checkSource(c), s.State().checkGrant(c.Grant)); err != nil {
		return err
	}
	next, err := s.State().after(c)
	if err == nil {
		err = s.journal.Append(c)
	}
	if err == nil {
		s.state.Set(next)
	}
	if err == nil && s.beforeAck != nil {
		s.beforeAck(s.journal.Size())
	}
	return err
}

// State returns the state.
func (s *Store) State() State { return s.state.Get() }

// Watch returns the state, and a channel that is closed at its next change.
func (s *Store) Watch() (State, <-chan struct{}) { return s.state.Watch() }

// WatchRules is Watch for the profiles alone.
func (s *Store) WatchRules() (rules.History, <-chan struct{}) {
	state, changed := s.Watch()
	return state.Profiles, changed
}

// Size returns the bytes of the journal that are durable.
func (s *Store) Size() int64 {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.journal.Size()
}
