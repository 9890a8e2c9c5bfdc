package undo

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
)

// MostListed bounds the conflicts that a refusal or the head of a script lists. The script's body has all.
const MostListed = 200

// ConflictMark begins the comment on a change that a script leaves out.
const ConflictMark = "left out: "

// Conflict is a row that has changed again, so that to reverse a change would overwrite later work.
type Conflict struct {
	// Row is its table and its key.
	Row string
	// Since says what has become of it.
	Since string
}

func (c Conflict) String() string { return c.Row + ": " + c.Since }

// Conflicts are those of one undo.
type Conflicts struct {
	Count int
	// Listed are the first.
	Listed []Conflict
}

// Add counts one, and lists it if there is room.
func (c *Conflicts) Add(conflict Conflict) {
	c.Count++
	if len(c.Listed) < MostListed {
		c.Listed = append(c.Listed, conflict)
	}
}

// Unlisted counts the rest.
func (c Conflicts) Unlisted() int { return c.Count - len(c.Listed) }

func (c Conflicts) String() string {
	lines := []string{english.Plural(c.Count, "row has", "rows have") + " changed again, and this undo would " +
		"overwrite that. Change the filters, or leave such rows out with --skip-conflicts:"}
	for _, conflict := range c.Listed {
		lines = append(lines, trail.Harmless(conflict.String()))
	}
	if c.Unlisted() > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", c.Unlisted()))
	}
	return strings.Join(lines, "\n  ")
}
