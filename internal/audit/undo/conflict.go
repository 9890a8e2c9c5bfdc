package undo

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
)

// mostListed bounds the conflicts that the head of a script lists. The comments in its body have all.
const mostListed = 200

// The warning on each conflict begins with one of these.
const (
	ChangedMark = "changed again: "
	LeftOutMark = "left out: "
)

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
	count  int
	listed []Conflict
}

// Add counts one, and lists it if there is room.
func (c *Conflicts) Add(conflict Conflict) {
	c.count++
	if len(c.listed) < mostListed {
		c.listed = append(c.listed, conflict)
	}
}

// Mark returns the one for conflicts that are skipped, or are not.
func Mark(skipped bool) string {
	if skipped {
		return LeftOutMark
	}
	return ChangedMark
}

// Warnings words them, and then what comes of them.
func (c Conflicts) Warnings(skipped bool) (warnings []string) {
	if c.count == 0 {
		return nil
	}
	for _, conflict := range c.listed {
		warnings = append(warnings, Mark(skipped)+conflict.String())
	}
	if more := c.count - len(c.listed); more > 0 {
		warnings = append(warnings, fmt.Sprint(Mark(skipped), more, " more, which the script's comments name"))
	}
	rows := english.Plural(c.count, "row has", "rows have") + " changed again"
	if skipped {
		return append(warnings, rows+", and the script leaves that as it is")
	}
	return append(warnings, rows+", so this script will fail and change no row; to undo all else, ask again with "+
		"--skip-conflicts")
}
