package trail

import (
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// These word a record the same way in every format that is for a person.

// SameTransaction reports whether two records belong under one heading.
func SameTransaction(a, b change.Record) bool {
	return a.Source == b.Source && a.Position == b.Position && a.Epoch == b.Epoch && a.Time.Equal(b.Time) &&
		a.Actor == b.Actor &&
		(a.Op == change.Admin) == (b.Op == change.Admin)
}

// Instant words a time in full.
func Instant(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.999999 UTC") }

// Minute words a time for a person.
func Minute(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// Who words an actor, with its evidence.
func Who(actor change.Actor) string {
	name, details := actor.Account, []string{actor.Evidence}
	if name == "" && actor.Evidence != "" {
		name = "account unknown"
	}
	if actor.Evidence == change.Nobody.Evidence {
		details = nil
	}
	if actor.Host != "" {
		details = append(details, "from "+actor.Host)
	}
	if actor.Program != "" {
		details = append(details, "with "+actor.Program)
	}
	details = nonEmpty(details)
	if len(details) > 0 {
		return name + " (" + strings.Join(details, ", ") + ")"
	}
	return name
}

// SkewWarning words what Skewed means.
func SkewWarning(r change.Record) string {
	return "the agent read this at " + Instant(r.ReadAt) + ", far from its logged time: a session set its clock, " +
		"or the agent was behind"
}

// Warnings are what a reader must know to read a record's values rightly.
func Warnings(r change.Record) (warnings []string) {
	if r.Derived {
		warnings = append(warnings, "derived: the log lacks this change")
	}
	if r.CopyOf != "" {
		warnings = append(warnings, "an online schema change's copy of "+r.CopyOf+", which was found true")
	}
	if r.Unresolved {
		warnings = append(warnings, "the table's definition at this point is unknown, so its columns are numbered")
	}
	switch r.Erased {
	case change.ErasedRow:
		warnings = append(warnings, "erased: the values of this row have been taken out for good")
	case change.ErasedStatement:
		warnings = append(warnings, "erased: the statement had values of an erased row, so all of its values are gone")
	}
	if len(r.Masked) > 0 {
		warnings = append(warnings, "a rule hides the values of "+strings.Join(r.Masked, ", "))
	}
	if len(r.Cascades) > 0 {
		names := make([]string, len(r.Cascades))
		for i, name := range r.Cascades {
			names[i] = name.String()
		}
		warnings = append(warnings, "may have cascaded, unlogged, to "+strings.Join(names, " "))
	}
	if r.Note != "" {
		warnings = append(warnings, r.Note)
	}
	return warnings
}

// Harmless escapes what a terminal would obey, or what would pass for another line.
func Harmless(text string) string {
	if !strings.ContainsFunc(text, IsUnprintable) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if IsUnprintable(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// IsUnprintable reports whether a character cannot be seen, or changes how others are shown.
func IsUnprintable(r rune) bool {
	const zeroWidthJoiner = '\u200d' // Emoji need it.
	return (r < ' ' || r > '~') && !unicode.IsGraphic(r) && r != zeroWidthJoiner
}
