package seal

import (
	"fmt"
	"maps"
	"slices"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// checkpoint is all that a sealer needs of the rounds before it, so a start reads only the last segment.
// It is a part of a round, and so is signed, and covered by each later seal.
type checkpoint struct {
	Key    string      `json:"key"`
	Rounds int64       `json:"rounds"`
	Peaks  []tlog.Hash `json:"peaks"`
	// Sealed and Closed leave out the files that will not be sealed any more.
	Sealed map[string]int64 `json:"sealed"`
	Closed []string         `json:"closed,omitempty"`
	// Reached is that of the Batch.
	Reached map[string]stream.Position `json:"reached,omitempty"`
}

// checkpoint forgets the closed and the dropped files that a batch no longer has. Its paths are relative.
func (l *ledger) checkpoint(offered map[string]bool, reached map[string]stream.Position) *checkpoint {
	c := &checkpoint{Key: l.public, Rounds: l.tree.size, Peaks: slices.Clone(l.tree.roots()),
		Sealed: maps.Clone(l.sealed), Reached: map[string]stream.Position{}}
	maps.DeleteFunc(c.Sealed, func(path string, _ int64) bool {
		return !offered[path] && (l.closed[path] || l.droppedIn(path) > 0)
	})
	for _, path := range slices.Sorted(maps.Keys(l.closed)) {
		if offered[path] {
			c.Closed = append(c.Closed, path)
		}
	}
	for folder, at := range l.reached { // A source that cannot be opened is in no batch.
		if l.droppedIn(folder) == 0 {
			c.Reached[folder] = at
		}
	}
	maps.Copy(c.Reached, reached)
	return c
}

// begin makes the ledger what a checkpoint says.
func (l *ledger) begin(c *checkpoint) error {
	verifier, err := note.NewVerifier(c.Key)
	if err != nil {
		return fmt.Errorf("the first round has no key: %w", err)
	}
	*l = ledger{tree: tree{size: c.Rounds}, public: c.Key, verifier: verifier, reached: c.Reached,
		sealed: map[string]int64{}, closed: map[string]bool{}, dropped: map[string]int64{}}
	copy(l.tree.peaks[:], c.Peaks)
	maps.Copy(l.sealed, c.Sealed)
	for _, path := range c.Closed {
		l.closed[path] = true
	}
	return nil
}

// bearsOut reports whether a checkpoint claims no more than the rounds before it have sealed.
func (l *ledger) bearsOut(c *checkpoint) bool {
	for path, size := range c.Sealed {
		if size > l.sealed[path] {
			return false
		}
	}
	return c.Key == l.public && c.Rounds == l.tree.size && slices.Equal(c.Peaks, l.tree.roots())
}
