package trail

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// Names are those that a search could find. They tell a filter that is mistyped from one that has no changes.
type Names struct {
	// tables has each one's columns, or none if those are not known.
	tables   map[change.TableName][]string
	accounts map[string]bool
	// cascades are the kinds of change that have reached a child table.
	cascades []kind
}

// NewNames returns none.
func NewNames() *Names {
	return &Names{tables: map[change.TableName][]string{}, accounts: map[string]bool{}}
}

// AddTable adds a table, with columns that it has had.
func (n *Names) AddTable(name change.TableName, columns ...string) {
	n.tables[name] = append(n.tables[name], columns...)
}

// AddRecord adds what a record names.
func (n *Names) AddRecord(r change.Record) {
	table, row := change.TableName{Database: r.Database, Table: r.Table}, r.After
	if row == nil {
		row = r.Before
	}
	n.AddTable(table)
	for i, field := range row {
		known := n.tables[table]
		if (i >= len(known) || known[i] != field.Name) && !slices.Contains(known, field.Name) {
			n.AddTable(table, field.Name)
		}
	}
	for _, name := range slices.Concat(r.Tables, r.Cascades) {
		n.AddTable(name)
	}
	for _, child := range r.Cascades {
		if k := (kind{table: child, op: r.Op}); !slices.Contains(n.cascades, k) {
			n.cascades = append(n.cascades, k)
		}
	}
}

// AddTrail adds what a trail has records of.
func (n *Names) AddTrail(v *View) error {
	entries, err := v.snapshot.All()
	if err != nil {
		return err
	}
	defer entries.Close()
	for k := range kindsIn(entries) {
		n.AddTable(k.table)
		n.accounts[k.account] = true
		if k.key == cascaded {
			n.cascades = append(n.cascades, k)
		}
	}
	return entries.Error()
}

// Hints says what in a filter may keep it from finding what was meant.
func (n *Names) Hints(f Filter, now time.Time) []string {
	hints := slices.Concat(n.tableHints(f), n.keyHints(f), n.accountHints(f), n.exceptionHints(f),
		n.cascadeHints(f))
	if f.since.After(now) {
		hints = append(hints, fmt.Sprintf("the search begins in the future, at %s; it is now %s",
			Minute(f.since), Minute(now)))
	}
	return hints
}

func (n *Names) knows(pattern string) bool {
	patterns, _ := change.ParsePatterns([]string{pattern}) // What is no pattern matches nothing.
	for table := range n.tables {
		if table.MatchesAny(patterns) && (table.Table != "" || strings.HasSuffix(pattern, "*")) {
			return true
		}
	}
	return false
}

func (n *Names) tableHints(f Filter) (hints []string) {
	for _, text := range f.query.Tables {
		for _, name := range TableNames(text) {
			if !n.knows(name) && !n.knows(text) {
				hints = append(hints, fmt.Sprintf("no table %s is known%s", name, n.SuggestTable(name)))
			}
		}
	}
	return hints
}

// SuggestTable words the tables that a name is close to, as the end of a sentence.
func (n *Names) SuggestTable(name string) string {
	if strings.Contains(name, "%") {
		return "; write * for any text"
	}
	var all, namesakes []string
	for table := range n.tables {
		switch {
		case strings.HasSuffix(name, ".*"):
			table.Table = "*"
		case table.Table == "":
			continue
		case strings.HasSuffix(strings.ToLower(name), "."+strings.ToLower(table.Table)):
			namesakes = append(namesakes, TableFor(table))
		}
		all = append(all, TableFor(table))
	}
	if near := closest(name, all); len(near) > 0 {
		return suggest(near)
	}
	return suggest(namesakes)
}

var listOfNumbers = regexp.MustCompile(`^\(?\d+(\s*,\s*\d+)+\)?$`)

func (n *Names) keyHints(f Filter) (hints []string) {
	var columns []string
	for table, names := range n.tables {
		if len(f.keys) > 0 && (len(f.tables.patterns) == 0 || f.tables.has(table)) {
			columns = append(columns, names...)
		}
	}
	for i, k := range f.keys {
		switch {
		case slices.Contains(columns, "@1") && !slices.ContainsFunc(columns, k.isOn):
			hints = append(hints, fmt.Sprintf("no column %s is known; "+
				"without a table's definition, its columns are @1, @2 and so on", k.column))
		case len(columns) > 0 && !slices.ContainsFunc(columns, k.isOn) && !strings.HasPrefix(k.column, "@"):
			hints = append(hints, fmt.Sprintf("no column %s is known%s", k.column, suggest(closest(k.column, columns))))
		case listOfNumbers.MatchString(k.value),
			slices.ContainsFunc(f.keys[:i], func(other key) bool { return sameColumn(k, other) }):
			hints = append(hints, fmt.Sprintf("a row has one value in %s; search for each by itself", k.column))
		}
	}
	return hints
}

func (n *Names) accountHints(f Filter) (hints []string) {
	users := map[string]bool{}
	for account := range n.accounts {
		if account != "" && (change.Actor{Account: account}).MatchesAny(f.accounts.patterns) {
			return nil
		}
		user, _, _ := strings.Cut(account, "@")
		users[user], users[account] = true, true
	}
	delete(users, "")
	for _, typed := range f.query.Accounts {
		if near := closest(typed, slices.Collect(maps.Keys(users))); len(near) > 0 && !f.accounts.unknown {
			hints = append(hints, fmt.Sprintf("no change is known to be by %s%s", typed, suggest(near)))
		}
	}
	return hints
}

// exceptionHints names each excepted account that leaves nothing out.
func (n *Names) exceptionHints(f Filter) (hints []string) {
	var users []string
	for account := range n.accounts {
		if user, _, _ := strings.Cut(account, "@"); account != "" {
			users = append(users, user, account)
		}
	}
	for _, text := range f.query.ExceptAccounts {
		for _, typed := range accountsIn(text) {
			patterns, _ := change.ParseAccounts([]string{typed, text}) // The filter has been compiled.
			if !slices.ContainsFunc(slices.Collect(maps.Keys(n.accounts)), func(account string) bool {
				return change.Actor{Account: account}.MatchesAny(patterns)
			}) {
				hints = append(hints, fmt.Sprintf("no change to a source is known to be by the excepted %s%s",
					typed, suggest(closest(typed, users))))
			}
		}
	}
	return hints
}

// cascadeHints is for a filter on rows, since the trail need not know each one's parent, or on updates, since the
// parent's record may be a delete.
func (n *Names) cascadeHints(f Filter) (hints []string) {
	onlyUpdates := slices.Contains(f.query.Ops, string(change.Update)) &&
		!slices.Contains(f.query.Ops, string(change.Delete))
	for _, k := range n.cascades {
		if f.tables.has(k.table) && (len(f.keys) > 0 || onlyUpdates && k.op == change.Delete) {
			hints = append(hints, fmt.Sprintf("a foreign key may have deleted or changed other rows of %s, unlogged; "+
				"search that table with no key and no operation to see all such changes of its parents", k.table))
		}
	}
	return slices.Compact(hints)
}

// RenameHints names what the filter's tables were called for a part of its times. A row's history follows them itself.
func (v *View) RenameHints(ctx context.Context, f Filter) (hints []string, err error) {
	if len(f.tables.patterns) == 0 || len(f.keys) > 0 || f.query.Transaction != "" ||
		strings.Contains(strings.Join(f.query.Tables, ""), "*") {
		return nil, nil
	}
	statements := definitions
	statements.tables = f.tables
	// gone has the hint for each name that no later statement has used again.
	gone := map[change.TableName]string{}
	for r, err := range v.Search(ctx, statements) {
		if err != nil {
			return nil, err
		}
		for _, table := range r.Tables {
			delete(gone, table)
		}
		for _, step := range r.Renames {
			hint := fmt.Sprintf("the table %s was renamed to %s at %s; search for both names",
				step.From, step.To, Minute(r.Time))
			switch from, to := f.tables.has(step.From), f.tables.has(step.To); {
			case to && !from && !r.Time.Before(f.since):
				hints = append(hints, hint)
			case from && !to && (f.until.IsZero() || r.Time.Before(f.until)):
				gone[step.From] = hint
			}
			delete(gone, step.To)
		}
	}
	hints = append(hints, slices.Sorted(maps.Values(gone))...)
	return hints[max(len(hints)-mostSuggested, 0):], nil
}

const mostSuggested = 3

// closest returns the names that the fewest slips, and no more than three, make of a typed one.
func closest(typed string, names []string) (near []string) {
	wanted := []rune(strings.ToLower(typed))
	fewest := min(3, len(wanted)/3+1)
	for _, name := range names {
		slips := 0
		for _, d := range lcs.DiffRunes(wanted, []rune(strings.ToLower(name))) {
			slips += max(d.End-d.Start, d.ReplEnd-d.ReplStart)
		}
		if slips < fewest {
			near, fewest = nil, slips
		}
		if slips == fewest {
			near = append(near, name)
		}
	}
	return near
}

func suggest(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 0 {
		return ""
	}
	return "; did you mean " + strings.Join(names[:min(len(names), mostSuggested)], " or ") + "?"
}
