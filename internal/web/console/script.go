package console

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
)

const longestPreview = 100 << 10

// beginning keeps the comments at a script's head, however long they are, and the start of its SQL.
type beginning struct {
	head, sql bytes.Buffer
	// line is one of which it is not yet known where it belongs.
	line []byte
	cut  bool
}

func (b *beginning) Write(data []byte) (int, error) {
	rest := data
	for b.sql.Len() == 0 && len(rest) > 0 {
		end := bytes.IndexByte(rest, '\n') + 1
		if end == 0 {
			b.line = append(b.line, rest...)
			return len(data), nil
		}
		b.line, rest = append(b.line, rest[:end]...), rest[end:]
		if bytes.HasPrefix(b.line, []byte(undo.CommentMark)) {
			b.head.Write(b.line)
		} else {
			b.sql.Write(b.line)
		}
		b.line = b.line[:0]
	}
	room := max(longestPreview-b.sql.Len(), 0)
	b.sql.Write(rest[:min(len(rest), room)])
	b.cut = b.cut || room < len(rest)
	return len(data), nil
}

// script is what a preview shows of one.
type script struct {
	// Preamble sets up the session, and Steps are all after that.
	Preamble, Steps string
	Cut             bool
	Warnings        []string
	Conflicts       conflicts
}

// conflicts are the rows that have changed again.
type conflicts struct {
	Listed []undo.Conflict
	// More counts those that only the script's comments name.
	More int
}

// Count includes those that are not listed.
func (c conflicts) Count() int { return len(c.Listed) + c.More }

func (c *conflicts) add(text string) {
	// A key's value may hold the separator, so it is looked for from the end.
	if i := strings.LastIndex(text, ": "); i >= 0 {
		c.Listed = append(c.Listed, undo.Conflict{Row: text[:i], Since: text[i+len(": "):]})
	} else {
		_, _ = fmt.Sscanf(text, "%d more", &c.More) // No other line has the mark.
	}
}

// read also returns how many changes the script reverses.
func (b *beginning) read(skipped bool) (s script, share trail.Share, err error) {
	s.Steps, s.Cut = strings.ToValidUTF8(b.sql.String(), ""), b.cut
	share, err = undo.Relay(strings.NewReader(b.head.String()+s.Steps), io.Discard, func(warning string) {
		if text, marked := strings.CutPrefix(warning, undo.Mark(skipped)); marked {
			s.Conflicts.add(text)
		} else if s.Conflicts.Count() == 0 { // Only what comes of them follows, which the page says in its own words.
			s.Warnings = append(s.Warnings, warning)
		}
	})
	if preamble, _, found := strings.Cut(s.Steps, "\n-- step 1: "); found {
		s.Preamble, s.Steps = preamble, s.Steps[len(preamble)+1:]
	}
	return s, share, err
}
