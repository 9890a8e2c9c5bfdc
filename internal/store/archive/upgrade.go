package archive

import (
	"regexp"
	"strconv"
)

// These are the words of releases whose notes had no field for them. They must not follow today's wording.
var (
	deletionText = regexp.MustCompile(`^(?:an operator|retention) deleted the snapshot (.+)$`)
	epochText    = regexp.MustCompile(`^the (?:source|standby)\b.*; epoch (\d+) begins at .+:\d+$`)
	heldBackText = regexp.MustCompile(`^the .* was held back from the standby, because the applier logs in as ` +
		`(.+); run it there by hand if it is wanted$`)
)

// upgraded fills in the fields that an earlier release's note lacks. Nothing else decides by a note's text.
// The journal, which is sealed, keeps the note as it was written.
func (n Note) upgraded() Note {
	if n != (Note{At: n.At, Time: n.Time, Text: n.Text, By: n.By, Warning: n.Warning}) {
		return n
	}
	if match := deletionText.FindStringSubmatch(n.Text); match != nil {
		n.DeletedSnapshot = match[1]
	} else if match := epochText.FindStringSubmatch(n.Text); match != nil {
		epoch, _ := strconv.ParseUint(match[1], 10, 32) // It was printed from one.
		n.Epoch = uint32(epoch)
	} else if match := heldBackText.FindStringSubmatch(n.Text); match != nil {
		n.HeldBack = match[1]
	}
	return n
}
