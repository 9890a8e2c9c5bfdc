// Package control holds what a mirror knows apart from any log: its sources and their settings.
//
// Invariant: the state is the result of the journal's commands, and a command carries
// its own ids and times. So applying the same commands anywhere gives the same state.
package control

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/disk"
	"github.com/afterimage-db/afterimage/internal/journal"
)

var format = disk.Format{Name: "control", Version: 1}

// Reasons for which a command is refused.
var (
	ErrNoSource = errors.New("there is no such source")
	ErrExists   = errors.New("a source of that name exists")
)

// Source is a source's settings.
type Source struct {
	Name string `json:"name"`
	// ID is never used again, even if the name is.
	ID         string `json:"id"`
	SecretHash []byte `json:"secret_hash"`
	// Standby is a DSN, or empty.
	Standby string `json:"standby,omitempty"`
	Paused  bool   `json:"paused,omitempty"`
	// Apply is "replay" or "sql", or empty to let the applier choose.
	Apply string `json:"apply,omitempty"`
	// Delay keeps the standby so far behind.
	Delay time.Duration `json:"delay,omitempty"`
	// Include and Exclude are patterns of the tables that the standby keeps.
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`

	// In the rest, zero is never, or no limit.
	SnapshotEvery time.Duration `json:"snapshot_every,omitempty"`
	VerifyEvery   time.Duration `json:"verify_every,omitempty"`
	// VerifyRate is in bytes per second.
	VerifyRate int64 `json:"verify_rate,omitempty"`
	// Retain and RetainSize bound the archive and the snapshots together.
	Retain     time.Duration `json:"retain,omitempty"`
	RetainSize int64         `json:"retain_size,omitempty"`
}

// HashSecret returns what is stored in place of a random secret.
func HashSecret(secret []byte) []byte {
	sum := sha256.Sum256(secret)
	return sum[:]
}

// Admits reports whether secret is the one in the source's join token.
func (s Source) Admits(secret []byte) bool {
	return subtle.ConstantTimeCompare(HashSecret(secret), s.SecretHash) == 1
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

// CheckName refuses a name that would not do in a path, a URL or a command line.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q cannot name a source; use up to 64 letters, digits, '-', '_' and '.', beginning with a letter or digit", name)
	}
	return nil
}

// Command is one change. Exactly one of Add, Set and Remove is set.
type Command struct {
	Time   time.Time `json:"time"`
	Add    *Source   `json:"add,omitempty"`
	Set    *Source   `json:"set,omitempty"`
	Remove string    `json:"remove,omitempty"`
}

// Store is the control state. It is safe for concurrent use.
type Store struct {
	mu      sync.Mutex
	journal *journal.Journal[Command]
	sources map[string]Source
}

// Open opens or creates the state at path.
func Open(files vfs.FS, path string) (*Store, error) {
	s := &Store{sources: map[string]Source{}}
	var err error
	s.journal, err = journal.Open(files, path, format, func(c Command) error { return s.apply(c, nil) })
	return s, err
}

// Apply returns once the command is durable.
func (s *Store) Apply(c Command) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.apply(c, s.journal)
}

func (s *Store) apply(c Command, record *journal.Journal[Command]) error {
	name, settings := c.Remove, c.Add
	if c.Set != nil {
		settings = c.Set
	}
	if settings != nil {
		name = settings.Name
	}
	if _, exists := s.sources[name]; exists && c.Add != nil {
		return fmt.Errorf("add %s: %w; choose another name, or change it with `afterimage source set`", name, ErrExists)
	} else if !exists && c.Add == nil {
		return NoSource(name)
	}
	if record != nil {
		if err := record.Append(c); err != nil {
			return err
		}
	}
	if delete(s.sources, name); settings != nil {
		s.sources[name] = *settings
	}
	return nil
}

// NoSource returns the error for a name that is not registered.
func NoSource(name string) error {
	return fmt.Errorf("%q: %w; `afterimage source list` shows those that there are", name, ErrNoSource)
}

// Sources returns every source, by name.
func (s *Store) Sources() []Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.sources), func(a, b Source) int { return strings.Compare(a.Name, b.Name) })
}
