package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
)

const (
	// mostKeys bounds the keys of one table that are fetched from each server.
	mostKeys = 200_000
	// mostListed bounds the rows of one table that a report names.
	mostListed = 1000
)

// finding is how one table differs.
type finding struct {
	rows        int64
	differences []checkup.Difference
	// surplus are the standby's rows that must go, and lacking the hashes of the source's that must come.
	surplus []extract.Keyed
	lacking map[extract.Hash]bool
	// beyondKeys says that more rows differ than those, and redefined that the definition does.
	beyondKeys, redefined bool
}

// fromBoth asks the source and the standby at the same time.
func fromBoth[T any](
	ctx context.Context, p *pair, table int, ask func(context.Context, extract.Reader, int) (T, error),
) (source, standby T, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		source, err = ask(ctx, p.source, table)
		return err
	})
	group.Go(func() (err error) {
		if standby, err = ask(ctx, p.standby, p.twins[p.source.Catalog().Tables[table].Name]); err != nil {
			return fmt.Errorf("the standby %s: %w", p.Standby, err)
		}
		return nil
	})
	err = group.Wait()
	return source, standby, err
}

func (p *pair) compareTable(ctx context.Context, table int) (found finding, err error) {
	t := &p.source.Catalog().Tables[table]
	twin, exists := p.twins[t.Name]
	if !exists {
		return finding{
			differences: []checkup.Difference{{Kind: "table", TableName: t.Name, Problem: checkup.Missing}},
			redefined:   true,
		}, nil
	}
	other := &p.standby.Catalog().Tables[twin]
	if t.Unreadable != "" || other.Unreadable != "" {
		return p.compareUnreadable(t, other), nil
	}
	if detail := p.compareDefinitions(t, other); detail != "" {
		found.differences = []checkup.Difference{
			{Kind: "table", TableName: t.Name, Problem: checkup.Changed, Detail: detail},
		}
		found.redefined = true
	}
	if t.NoRows || !slices.Equal(columnNames(t), columnNames(other)) || !slices.Equal(t.Key, other.Key) {
		return found, nil
	}
	ours, theirs, err := fromBoth(ctx, p, table,
		func(ctx context.Context, r extract.Reader, table int) (extract.Sum, error) { return r.Sum(ctx, table) })
	found.rows = ours.Rows
	if err != nil || ours == theirs {
		return found, err
	}
	return found, p.narrow(ctx, table, &found)
}

// narrow goes from the buckets that differ to their rows.
func (p *pair) narrow(ctx context.Context, table int, found *finding) error {
	ours, theirs, err := fromBoth(ctx, p, table,
		func(ctx context.Context, r extract.Reader, _ int) ([]extract.Sum, error) { return r.Buckets(ctx) })
	if err != nil {
		return err
	}
	var buckets []int
	keys, unlisted := int64(0), 0
	for i := range ours {
		if ours[i] == theirs[i] {
			continue
		}
		keys += max(ours[i].Rows, theirs[i].Rows)
		if keys <= mostKeys {
			buckets = append(buckets, i)
		} else {
			unlisted, found.beyondKeys = unlisted+1, true
		}
	}
	source, standby, err := fromBoth(ctx, p, table,
		func(ctx context.Context, r extract.Reader, table int) ([]extract.Keyed, error) {
			return r.Keys(ctx, table, buckets)
		})
	t := &p.source.Catalog().Tables[table]
	rows := found.match(t, source, standby)
	unlisted += max(len(rows)-mostListed, 0)
	if unlisted > 0 {
		rows = append(rows[:min(len(rows), mostListed)],
			checkup.Difference{
				Kind: "table", TableName: t.Name, Problem: checkup.More,
				Detail: fmt.Sprintf("at least %d more %s", unlisted,
					english.PluralWord(unlisted, "row differs", "rows differ")),
			})
	}
	found.differences = append(found.differences, rows...)
	return err
}

// match pairs off equal rows, and describes the others. Without a key, a changed row is one missing and one extra.
func (f *finding) match(t *extract.Table, source, standby []extract.Keyed) (rows []checkup.Difference) {
	unmatched := map[extract.Hash]int{}
	for _, row := range source {
		unmatched[row.Hash]++
	}
	problems := map[string]checkup.Problem{}
	for _, row := range standby {
		unmatched[row.Hash]--
		if unmatched[row.Hash] < 0 {
			f.surplus, problems[describeKey(t, row)] = append(f.surplus, row), checkup.Extra
		}
	}
	f.lacking = map[extract.Hash]bool{}
	for _, row := range source {
		if unmatched[row.Hash] <= 0 || f.lacking[row.Hash] {
			continue
		}
		key := describeKey(t, row)
		f.lacking[row.Hash] = true
		if problems[key] == checkup.Extra {
			problems[key] = checkup.Changed
		} else {
			problems[key] = checkup.Missing
		}
	}
	columns := keyColumns(t)
	// Shorter first puts numbers in their order.
	for _, key := range slices.SortedFunc(maps.Keys(problems), func(a, b string) int {
		if len(a) != len(b) {
			return len(a) - len(b)
		}
		return strings.Compare(a, b)
	}) {
		rows = append(rows, checkup.Difference{
			Kind: "table", TableName: t.Name, Key: key, WholeRow: len(t.Key) == 0, Problem: problems[key],
			KeyColumns: columns,
		})
	}
	return rows
}

// keyColumns are those whose values name a row.
func keyColumns(t *extract.Table) checkup.Columns {
	var names []string
	for _, i := range t.Key {
		names = append(names, t.Columns[i].Name)
	}
	if names == nil {
		names = columnNames(t)
	}
	return checkup.ColumnsNamed(names)
}

func describeKey(t *extract.Table, row extract.Keyed) string {
	var parts []string
	for i, value := range row.Key[:min(len(row.Key), len(t.Columns))] {
		column := t.Columns[i]
		if i < len(t.Key) {
			column = t.Columns[t.Key[i]]
		}
		value = extract.Unquoted(value)
		if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
			value = fmt.Sprintf("0x%X", value)
		}
		parts = append(parts, column.Name+"="+value)
	}
	return strings.Join(parts, " ")
}

func columnNames(t *extract.Table) []string {
	names := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		names[i] = c.Name
	}
	return names
}
