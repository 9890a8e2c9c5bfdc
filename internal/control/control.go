// Package control holds what a mirror knows apart from any log: its sources and their
// settings, its users, the auditors' profiles and windows, and a record of each change to those.
//
// Invariant: the state is the result of the journal's commands, and a command carries
// its own ids and times. So applying the same commands anywhere gives the same state.
package control

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

var format = disk.NewFormat("control", 1)

// ErrExists refuses a command that adds a source under a name which is taken.
var ErrExists = errors.New("a source of that name exists")

// Source is a source's settings.
type Source struct {
	Name string `json:"name"`
	// ID is never used again, even if the name is.
	ID         string `json:"id"`
	SecretHash []byte `json:"secret_hash"`
	// Address is where an admin has said that its first server is, as host:port.
	Address string `json:"address,omitempty"`
	storedStandbys

	Sync engine.Sync `json:"sync,omitzero"`
	// AutoFailover has a standby take over by itself, once, when the source has been lost for FailoverGrace.
	AutoFailover  bool          `json:"auto_failover,omitempty"`
	FailoverGrace time.Duration `json:"failover_grace,omitempty"`

	// In the rest, zero is never, or no limit.
	SnapshotEvery time.Duration `json:"snapshot_every,omitempty"`
	VerifyEvery   time.Duration `json:"verify_every,omitempty"`
	DrillEvery    time.Duration `json:"drill_every,omitempty"`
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
func CheckName(name string) error { return checkName(name, "source") }

func checkName(name, kind string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q cannot name a %s; use up to 64 letters, digits, '-', '_' and '.', "+
			"beginning with a letter or digit", name, kind)
	}
	return nil
}

// NoSource returns the error for a name that is not registered.
func NoSource(name string) error {
	return fmt.Errorf("%q: there is no such source; `afterimage source list` shows those that there are", name)
}

// Path returns that of the control journal in a data folder.
func Path(data string) string { return filepath.Join(data, "control") }

// Folders are the places of a source's data. Facts is a file, and Marks is a mark of package replica.
type Folders struct{ All, Archive, Facts, FactsIndex, Queue, Trail, Snapshots, Orphans, Marks, Checkpoint string }

// Folders returns those in a data folder. With the id in their name, they are never mistaken for an earlier source's.
func (s Source) Folders(data string) Folders {
	all := filepath.Join(data, "sources", s.Name+"-"+s.ID[:8])
	in := func(name string) string { return filepath.Join(all, name) }
	return Folders{
		all, in("archive"), in("archive/facts"), in("facts"), in("queue"), in("trail"), in("snapshots"), in("orphans"),
		in("marks"), in("checkpoint"),
	}
}
