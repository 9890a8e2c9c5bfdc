package export

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// grid is a document of lines and columns. A line has its texts first, and then its counts.
type grid interface {
	add(texts []string, counts []int64) error
	Flush() error
	Close(*trail.Coverage) error
}

// heading names a column of a grid. Its width is in characters.
type heading struct {
	name  string
	width float64
}

// recordColumns have every field that the trail stores. Rows are JSON, as no one set of columns fits all tables.
var recordColumns = []struct {
	heading
	text func(*change.Record) string
}{
	{heading{"time", 27}, func(r *change.Record) string { return timeText(r.Time) }},
	{heading{"source", 12}, func(r *change.Record) string { return r.Source }},
	{heading{"account", 18}, func(r *change.Record) string { return r.Actor.Account }},
	{heading{"op", 10}, func(r *change.Record) string { return string(r.Op) }},
	{heading{"database", 14}, func(r *change.Record) string { return r.Database }},
	{heading{"table", 18}, func(r *change.Record) string { return r.Table }},
	{heading{"key", 14}, func(r *change.Record) string { return keyOf(*r) }},
	{heading{"changes", 40}, changesText},
	{heading{"before", 40}, func(r *change.Record) string { return rowText(r.Before) }},
	{heading{"after", 40}, func(r *change.Record) string { return rowText(r.After) }},
	{heading{"sql", 50}, func(r *change.Record) string { return r.SQL }},
	{heading{"note", 30}, func(r *change.Record) string { return r.Note }},
	{heading{"evidence", 12}, func(r *change.Record) string { return r.Actor.Evidence }},
	{heading{"host", 14}, func(r *change.Record) string { return r.Actor.Host }},
	{heading{"program", 12}, func(r *change.Record) string { return r.Actor.Program }},
	{heading{"position", 24}, func(r *change.Record) string { return r.Position }},
	{heading{"gtid", 16}, func(r *change.Record) string { return r.GTID }},
	{heading{"read_at", 27}, func(r *change.Record) string { return timeText(r.ReadAt) }},
	{heading{"skewed", 9}, func(r *change.Record) string { return flagText(r.Skewed) }},
	{heading{"unresolved", 11}, func(r *change.Record) string { return flagText(r.Unresolved) }},
	{heading{"masked", 12}, func(r *change.Record) string { return strings.Join(r.Masked, ", ") }},
	{heading{"cascades", 16}, func(r *change.Record) string { return joinNames(r.Cascades) }},
	{heading{"tables", 16}, func(r *change.Record) string { return joinNames(r.Tables) }},
	{heading{"renames", 16}, func(r *change.Record) string { return joinRenames(r.Renames) }},
	{heading{"edits", 16}, editsText},
	{heading{"context", 30}, func(r *change.Record) string { return rowText(r.Context) }},
	{heading{"epoch", 8}, epochText},
	{heading{"copy_of", 18}, func(r *change.Record) string { return r.CopyOf }},
	{heading{"reviews", 40}, reviewsText},
	{heading{"erased", 10}, func(r *change.Record) string { return string(r.Erased) }},
}

func recordHeadings() []heading {
	headings := make([]heading, len(recordColumns))
	for i, c := range recordColumns {
		headings[i] = c.heading
	}
	return headings
}

// lines writes each record as one line of a grid.
type lines struct {
	grid
	texts []string
}

func newLines(g grid) *lines { return &lines{g, make([]string, len(recordColumns))} }

func (l *lines) Write(r change.Record) error {
	for i, c := range recordColumns {
		l.texts[i] = c.text(&r)
	}
	return l.add(l.texts, nil)
}

func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

func epochText(r *change.Record) string {
	if r.Epoch == 0 {
		return ""
	}
	return strconv.FormatUint(uint64(r.Epoch), 10)
}

func reviewsText(r *change.Record) string {
	texts := make([]string, len(r.Reviews))
	for i, review := range r.Reviews {
		texts[i] = review.String()
	}
	return strings.Join(texts, " | ")
}

func flagText(set bool) string {
	if set {
		return "yes"
	}
	return ""
}

func rowText(row change.Row) string {
	if row == nil {
		return ""
	}
	text, _ := row.MarshalJSON() // It has no way to fail.
	return escapeUnseen(string(text))
}

func editsText(r *change.Record) string {
	if len(r.Edits) == 0 {
		return ""
	}
	text, _ := json.Marshal(r.Edits) // Strings alone cannot fail.
	return escapeUnseen(string(text))
}

// changesText spares a person the comparing of an update's two rows.
func changesText(r *change.Record) string {
	if r.Op != change.Update {
		return ""
	}
	var parts []string
	for _, c := range columnsOf(*r) {
		if !c.Changed() {
			continue
		}
		before := "(not logged)"
		if c.Before != nil {
			before = value(*c.Before)
		}
		parts = append(parts, c.Name+": "+before+" → "+value(*c.After))
	}
	return strings.Join(parts, ", ")
}
