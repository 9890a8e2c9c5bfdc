package erasure

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// The longest texts: a reason in characters, and all of a key in bytes.
const (
	longestReason = 2000
	longestKey    = 16 << 10
)

// Request asks for one row to be erased.
type Request struct {
	// Source may be empty if there is only one.
	Source string `json:"source,omitempty"`
	Table  string `json:"table"`
	// Keys are COLUMN=VALUE, for each column of the primary key.
	Keys   []string `json:"keys"`
	Reason string   `json:"reason"`
	// DryRun only finds out what would be erased.
	DryRun bool `json:"dry_run,omitempty"`
}

// Query is the search for the row's changes.
func (r Request) Query() trail.Query {
	query := trail.Query{Tables: []string{r.Table}, Keys: r.Keys}
	if source := strings.TrimSpace(r.Source); source != "" {
		query.Sources = []string{source}
	}
	return query
}

// Check says what is wrong with a request.
func (r Request) Check() error {
	switch {
	case len(trail.TableNames(r.Table)) != 1 || strings.Contains(r.Table, "*") && !strings.Contains(r.Table, "`"):
		return errors.New("--table: name one table, as DB.TABLE without *")
	case strings.TrimSpace(strings.Join(r.Keys, "")) == "":
		return errors.New("--key: name the row, with COLUMN=VALUE for each column of its primary key")
	case len(strings.Join(r.Keys, "")) > longestKey:
		return fmt.Errorf("--key: a key has at most %d bytes", longestKey)
	case strings.TrimSpace(r.Reason) == "":
		return errors.New("--reason: say why, for example with the number of the request; it stays on the record")
	case !utf8.ValidString(r.Reason):
		return errors.New("--reason: it must be UTF-8")
	case utf8.RuneCountInString(r.Reason) > longestReason:
		return fmt.Errorf("--reason: it has at most %d characters; name a ticket that has the rest", longestReason)
	}
	return r.Query().Check()
}

// NamesKey finds id=7 or "id: 7" in a reason. A 7 alone may be anything, but not a value of five characters or more.
func NamesKey(reason string, key change.Row) bool {
	const shortestAlone = 5
	words := func(text string) string {
		return strings.Join(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
			return !unicode.In(r, unicode.L, unicode.N)
		}), " ")
	}
	reason = words(reason)
	return slices.ContainsFunc(key, func(field change.Field) bool {
		value := words(field.Value)
		return value != "" && hasWord(reason, words(field.Name)+" "+value, "") ||
			len(key) == 1 && utf8.RuneCountInString(value) >= shortestAlone && hasWord(reason, value, "")
	})
}

// Outcome is what has come of a request.
type Outcome string

// The outcomes.
const (
	Erased Outcome = "erased"
	// AlreadyErased says that an earlier erasure has taken all, so that there is no new one.
	AlreadyErased Outcome = "already_erased"
	WouldErase    Outcome = "would_erase"
)

// Receipt is the answer to a request. It has no value of the row.
type Receipt struct {
	Source  string  `json:"source"`
	Table   string  `json:"table"`
	Outcome Outcome `json:"outcome"`
	// Number counts the source's erasures, and Time is when this one was made. A dry run has neither.
	Number int       `json:"number,omitempty"`
	Time   time.Time `json:"time,omitzero"`
	Counts
	// StillThere says that the source has not deleted the row.
	StillThere bool `json:"still_there"`
	// Elsewhere are the tables in which other rows, or their statements, keep a distinctive value of the row.
	Elsewhere []string  `json:"elsewhere"`
	Retention Retention `json:"retention"`
	Warnings  []string  `json:"warnings"`
}

// Summary words what has been done.
func (r Receipt) Summary() string {
	if r.StillThere {
		return r.outcome() + "; the source still has the row"
	}
	return r.outcome()
}

func (r Receipt) outcome() string {
	if r.Outcome == AlreadyErased {
		return fmt.Sprintf("this row of %s was erased on %s, by erasure %d, and nothing has come since", r.Table,
			trail.Minute(r.Time), r.Number)
	}
	if r.Outcome == WouldErase {
		return fmt.Sprintf("this would erase a row of %s: %s", r.Table, r.Counts)
	}
	return fmt.Sprintf("erasure %d has taken a row of %s out of the trail: %s", r.Number, r.Table, r.Counts)
}

func (c Counts) String() string {
	text := english.Plural(c.Changes, "change", "")
	if c.OtherKeys > 0 {
		text += ", also under " + english.Plural(c.OtherKeys, "other key", "") + " that it has had"
	}
	if c.Snapshots > 0 {
		text += ", what " + english.Plural(c.Snapshots, "snapshot shows", "snapshots show") + " of it"
	}
	if c.Statements > 0 {
		text += ", and the text of " + english.Plural(c.Statements, "statement", "") + " on other records"
	}
	return text
}
