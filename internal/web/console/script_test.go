package console

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
)

// writeInParts writes as a buffered writer does, with no regard for lines.
func writeInParts(t *testing.T, out io.Writer, text string, size int) {
	t.Helper()
	for part := range slices.Chunk([]byte(text), size) {
		if n, err := out.Write(part); n != len(part) || err != nil {
			t.Fatalf("wrote %d of %d bytes: %v", n, len(part), err)
		}
	}
}

func TestAPreviewKeepsAHeadThatIsLongerThanItsCut(t *testing.T) {
	var found undo.Conflicts
	conflict := undo.Conflict{Row: "d.t k=a: " + strings.Repeat("é", 500), Since: "it was deleted at b.000001:4"}
	for range 1234 {
		found.Add(conflict)
	}
	for skipped, size := range map[bool]int{false: 1, true: 64 << 10} {
		text := undo.CommentMark + fmt.Sprintf(undo.Headline, "undo", 7, 5, "s") + "\n"
		for _, warning := range append([]string{"another"}, found.Warnings(skipped)...) {
			text += undo.CommentMark + undo.WarningMark + warning + "\n"
		}
		var start beginning
		writeInParts(t, &start, text+"SET a = 1;\n-- step 1: x\n"+strings.Repeat("é", longestPreview), size)
		s, share, err := start.read(skipped)
		if err != nil || share.Changes != 7 || !slices.Equal(s.Warnings, []string{"another"}) {
			t.Errorf("got %v, %v and %.200q", err, share, s.Warnings)
		}
		other := func(c undo.Conflict) bool { return c != conflict }
		if c := s.Conflicts; c.Count() != 1234 || len(c.Listed) != 200 || slices.ContainsFunc(c.Listed, other) {
			t.Errorf("got %d conflicts, and %d more", len(c.Listed), c.More)
		}
		if !s.Cut || s.Preamble != "SET a = 1;" || !strings.HasPrefix(s.Steps, "-- step 1: x\né") ||
			len(s.Steps) > longestPreview {
			t.Errorf("got %q and %d bytes; cut: %t", s.Preamble, len(s.Steps), s.Cut)
		}
	}
}
