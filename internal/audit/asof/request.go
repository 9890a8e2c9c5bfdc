package asof

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
)

// Formats are those in which rows are written.
var Formats = []string{"table", "jsonl", "csv", "sql"}

// Request asks for a table, or for some of its rows, as they were.
type Request struct {
	// Source may be empty if the caller sees only one.
	Source, Table string
	Keys          []string
	// At is a time, a position or a GTID. Empty means the end of the archive.
	At     string
	Format string
	// Limit is the most rows, or zero for all.
	Limit int
}

// Query is the search for the changes of the same rows.
func (r Request) Query() trail.Query {
	query := trail.Query{Tables: []string{r.Table}, Keys: r.Keys, Limit: r.Limit}
	if r.Source != "" {
		query.Sources = []string{r.Source}
	}
	return query
}

// Check says what is wrong with a request.
func (r Request) Check() error {
	if strings.TrimSpace(r.Table) == "" || strings.Contains(r.Table, "*") && !strings.Contains(r.Table, "`") {
		return errors.New("name one table, as --table DB.TABLE without *")
	}
	if !slices.Contains(Formats, r.Format) {
		return fmt.Errorf("--format %q: choose from %s", r.Format, strings.Join(Formats, ", "))
	}
	return r.Query().Check()
}

// Heading says what the rows that follow it are.
type Heading struct {
	Source string `json:"source"`
	Table  string `json:"table"`
	// Position is where in the log they stand. Time is that of the last transaction before it, or the snapshot's.
	Position string    `json:"position"`
	Time     time.Time `json:"time"`
	Snapshot string    `json:"snapshot"`
	// Columns are those of each row, of which a rule hides the Masked ones. LeftOut are generated ones whose values
	// are not stored.
	Columns []string `json:"-"`
	Key     []string `json:"-"`
	Masked  []string `json:"masked,omitempty"`
	LeftOut []string `json:"left_out,omitempty"`
	// Erased counts the erased rows that the table may have had then. They are not among the rows.
	Erased int `json:"erased,omitempty"`
}
