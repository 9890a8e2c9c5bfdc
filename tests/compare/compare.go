// Package compare tells whether two idle servers hold the same thing: definitions,
// accounts named app_*, prepared XA transactions, and every row, byte for byte.
//
// It asks only the servers and shares no code with the product, so that one
// mistake cannot hide in both. It leaves out what rightly differs on a standby:
// the afterimage schema, AUTO_INCREMENT counters, statistics, creation times, and
// the status and originator of scheduled events.
package compare

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Options narrow a comparison. The zero value compares everything.
type Options struct {
	// Schemas, if any are named, are all that is compared: no accounts and no XA.
	Schemas []string
	// DataOnly compares table names, column names and rows, but no definitions.
	DataOnly bool
}

// Report is the outcome of a comparison. It calls the two servers A and B.
type Report struct {
	Differences               []string
	Tables, Rows, Definitions int
}

// Same reports whether no difference was found.
func (r Report) Same() bool { return len(r.Differences) == 0 }

// String gives the first differences and a summary.
func (r Report) String() string {
	summary := fmt.Sprintf("%d differences in %d tables, %d rows and %d definitions",
		len(r.Differences), r.Tables, r.Rows, r.Definitions)
	return strings.Join(append(slices.Clone(r.Differences[:min(10, len(r.Differences))]), summary), "\n")
}

func (r *Report) add(format string, args ...any) {
	r.Differences = append(r.Differences, fmt.Sprintf(format, args...))
}

// T is what Equal needs of a test.
type T interface {
	Helper()
	Context() context.Context
	Fatalf(format string, args ...any)
}

// Equal fails the test unless source (A) and standby (B) are the same, in the
// named schemas or else as a whole. Finding nothing to compare fails it too.
func Equal(t T, source, standby *sql.DB, schemas ...string) {
	t.Helper()
	report, err := Servers(t.Context(), source, standby, Options{Schemas: schemas})
	switch {
	case err != nil:
		t.Fatalf("compare source and standby: %v", err)
	case !report.Same():
		t.Fatalf("the source (A) and the standby (B) differ:\n%s", report)
	case report.Definitions == 0:
		t.Fatalf("neither the source nor the standby has anything to compare")
	}
}

// Servers compares two servers. An error means that it could not tell.
func Servers(ctx context.Context, a, b *sql.DB, options Options) (Report, error) {
	if a == b {
		return Report{}, errors.New("a server cannot be compared with itself")
	}
	left, err := read(ctx, a, options)
	if err != nil {
		return Report{}, fmt.Errorf("read A: %w", err)
	}
	right, err := read(ctx, b, options)
	if err != nil {
		return Report{}, fmt.Errorf("read B: %w", err)
	}
	var report Report
	report.compareDefinitions(left.definitions, right.definitions)
	report.compareTables(left.tables, right.tables)
	return report, nil
}

// contents is all that is compared of one server.
type contents struct {
	definitions map[string]record
	tables      map[string]table
}

func read(ctx context.Context, db *sql.DB, options Options) (contents, error) {
	s, err := openSession(ctx, db, options.Schemas)
	if err != nil {
		return contents{}, err
	}
	defer s.close()
	var c contents
	if !options.DataOnly {
		if c.definitions, err = s.definitions(ctx); err != nil {
			return contents{}, err
		}
	}
	c.tables, err = s.tables(ctx)
	return c, err
}

func (r *Report) compareDefinitions(a, b map[string]record) {
	for _, label := range union(a, b) {
		r.Definitions++
		if !inBoth(r, label, a, b) {
			continue
		}
		for _, field := range slices.Sorted(maps.Keys(a[label])) {
			// Another server version may not have the field at all.
			if other, ok := b[label][field]; ok && other != a[label][field] {
				r.add("%s: %s is %.200q in A, %.200q in B", label, field, a[label][field], other)
			}
		}
	}
}

func (r *Report) compareTables(a, b map[string]table) {
	for _, name := range union(a, b) {
		if !inBoth(r, name, a, b) {
			continue
		}
		left, right := a[name], b[name]
		if !slices.Equal(left.columns, right.columns) {
			r.add("%s: columns %q in A, %q in B", name, left.columns, right.columns)
			continue
		}
		r.Tables++
		for _, row := range union(left.rows, right.rows) {
			r.Rows += max(left.rows[row], right.rows[row])
			if left.rows[row] != right.rows[row] {
				r.add("%s: %d in A, %d in B: %.600s", name, left.rows[row], right.rows[row], row)
			}
		}
	}
}

// inBoth adds a difference to the report if only one side has the key.
func inBoth[V any](r *Report, key string, a, b map[string]V) bool {
	_, inA := a[key]
	_, inB := b[key]
	switch {
	case !inB:
		r.add("%s: only in A", key)
	case !inA:
		r.add("%s: only in B", key)
	}
	return inA && inB
}

func union[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
