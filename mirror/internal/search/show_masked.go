package search

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// eachMasked visits a table's rows without the values that a rule hides.
func eachMasked(ctx context.Context, table asof.Table, h asof.Heading, visit func(change.Row) error) error {
	var hidden []int
	for _, name := range h.Masked {
		hidden = append(hidden, slices.Index(h.Columns, name))
	}
	each := func(visit func(change.Row) error) error {
		return table.Each(ctx, func(row change.Row) error {
			for _, i := range hidden {
				row[i].Value, row[i].Null = rules.Hidden, false
			}
			return visit(row)
		})
	}
	inKey := func(name string) bool { return len(h.Key) == 0 || slices.Contains(h.Key, name) }
	if slices.ContainsFunc(h.Masked, inKey) {
		return shuffled(each, visit) // The order of the rows would tell that of the hidden values.
	}
	return each(visit)
}

func shuffled(each func(func(change.Row) error) error, visit func(change.Row) error) error {
	store, err := scratch.Open()
	if err != nil {
		return err
	}
	defer store.Close()
	rows, count := store.NewSpace(), uint64(0)
	if err := each(func(row change.Row) error {
		text := row.AppendJSON(nil)
		sum := sha256.Sum256(text)
		count++
		rows.Set(binary.BigEndian.AppendUint64(sum[:16], count), text)
		return store.Err()
	}); err != nil {
		return err
	}
	for _, text := range rows.Each(nil) {
		var row change.Row
		if err := row.UnmarshalJSON(text); err != nil {
			return err
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	return store.Err()
}
