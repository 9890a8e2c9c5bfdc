package rowsql

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
)

// Survey answers questions about the row events of one table, and writes nothing. It holds until the next DDL.
type Survey struct {
	writer    *Writer
	table     *table
	placement placement
}

// Survey fails for a table that the Writer could not write.
func (w *Writer) Survey(ctx context.Context, m binlog.TableMap, fromMariaDB bool) (*Survey, error) {
	logged, err := rowimage.ParseTableMap(m.Definition, fromMariaDB)
	if err != nil {
		return nil, err
	}
	t, err := w.describe(ctx, logged, fromMariaDB)
	if err == nil {
		err = w.readIndexes(ctx, t)
	}
	if err != nil {
		return nil, err
	}
	placement, err := w.readPlacement(ctx, t)
	if err != nil {
		return nil, err
	}
	return &Survey{writer: w, table: t, placement: placement}, nil
}

// Keyless reports whether the table has no index in which a server is sure to find a row at once.
func (s *Survey) Keyless() bool {
	return len(s.table.key) == 0 && !s.table.sequence && !slices.ContainsFunc(s.table.indexes, index.identifies)
}

// HasTimes reports whether the table has a column that a server could stamp with its clock.
func (s *Survey) HasTimes() bool { return slices.ContainsFunc(s.table.columns, column.mayBeStamped) }

// Indexed reports whether the table has any index.
func (s *Survey) Indexed() bool { return len(s.table.indexes) > 0 }

// each visits an event's rows. Their values are good for comparing, and not for storing.
func (s *Survey) each(e binlog.Event, visit func(before, after rowimage.Image, raw []byte)) error {
	rows, err := e.Rows()
	if err != nil {
		return err
	}
	asItIs := func(_ byte, literal string) (string, error) { return literal, nil }
	return s.table.layout.SpellRows(rowimage.KindOf(e.Type), rows.Images, asItIs,
		func(before, after rowimage.Image, raw []byte) error {
			visit(before, after, raw)
			return nil
		})
}

// Whole reports whether an event's images have every column.
func (s *Survey) Whole(e binlog.Event) (bool, error) {
	whole := e.Type != binlog.PartialUpdateEvent
	err := s.each(e, func(before, after rowimage.Image, _ []byte) {
		for _, image := range []rowimage.Image{before, after} {
			whole = whole && (image.Values == nil || has(image, s.table.written))
		}
	})
	return whole, err
}

// regroup makes an event of each group of e's rows. Size is that of all its rows. Only the last may end the statement.
func regroup(e binlog.Event, size int, groups [][]byte) []binlog.Event {
	rows, _ := e.Rows() // It has been read before.
	events := make([]binlog.Event, len(groups))
	for i, group := range groups {
		events[i] = e
		events[i].Body = slices.Concat(e.Body[:len(e.Body)-size], group)
		if i < len(groups)-1 {
			binlog.SetRowsHeader(events[i].Body, rows.TableID, rows.Flags&^binlog.StatementEnd)
		}
	}
	return events
}

var digestSeed = maphash.MakeSeed()

// digest is the same for rows that are equal. It leaves out documents, which the log spells in more than one way.
func (t *table) digest(row rowimage.Image) uint64 {
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
	for _, i := range t.written {
		if t.columns[i].Type != "json" {
			_, _ = hash.WriteString(row.Values[i]) // It never fails.
			_ = hash.WriteByte(',')
		}
	}
	return hash.Sum64()
}

// Untangle cuts an update or a delete before each row that an earlier one of the event may have made, that may take a
// unique value from an earlier one, or whose turn decides where rows lie.
func (s *Survey) Untangle(e binlog.Event) ([]binlog.Event, error) {
	t := s.table
	groups, size, made, freed := [][]byte{nil}, 0, map[uint64]bool{}, false
	err := s.each(e, func(before, after rowimage.Image, raw []byte) {
		after = completed(before, after)
		updates := after.Values != nil
		takes := updates && slices.ContainsFunc(t.indexes, func(x index) bool { return x.frees(after, before) })
		if made[t.digest(before)] || freed && takes || size > 0 && s.placement.dependsOn(before, after) {
			groups, made, freed = append(groups, nil), map[uint64]bool{}, false
		}
		if updates {
			made[t.digest(after)] = true
			freed = freed || slices.ContainsFunc(t.indexes, func(x index) bool { return x.frees(before, after) })
		}
		groups[len(groups)-1], size = append(groups[len(groups)-1], raw...), size+len(raw)
	})
	if err != nil || len(groups) == 1 {
		return []binlog.Event{e}, err
	}
	return regroup(e, size, groups), nil
}

// rememberedDeletes bounds each half of a Deleted.
const rememberedDeletes = 1 << 19

// Deleted is the keys of the latest rows that one statement has deleted from a table. The zero value has none.
type Deleted struct{ newer, older map[rowHash]bool }

func (d *Deleted) add(key rowHash) {
	if d.newer == nil || len(d.newer) == rememberedDeletes {
		d.newer, d.older = map[rowHash]bool{}, d.newer
	}
	d.newer[key] = true
}

// uniqueKeys returns the entries that only this row can have.
func (s *Survey) uniqueKeys(row rowimage.Image) (keys []rowHash) {
	for n, x := range s.table.indexes {
		if value := x.value(row); x.unique && value != "" {
			sum := sha256.Sum256(fmt.Append(nil, n, value))
			keys = append(keys, rowHash(sum[:len(rowHash{})]))
		}
	}
	return keys
}

// WithoutRepeats leaves out of an event the deletes of rows that are gone already. It may leave no event.
func (s *Survey) WithoutRepeats(e binlog.Event, gone *Deleted) ([]binlog.Event, error) {
	var kept []byte
	size := 0
	err := s.each(e, func(before, after rowimage.Image, raw []byte) {
		size += len(raw)
		repeated := false
		if after.Values != nil {
			keys := s.uniqueKeys(completed(before, after))
			for _, key := range keys {
				delete(gone.newer, key)
				delete(gone.older, key)
			}
			if before.Values == nil && !has(after, s.table.written) {
				*gone = Deleted{} // A default may be any key.
			}
		} else if keys := s.uniqueKeys(before); len(keys) > 0 {
			repeated = gone.newer[keys[0]] || gone.older[keys[0]]
			gone.add(keys[0])
		}
		if !repeated {
			kept = append(kept, raw...)
		}
	})
	switch {
	case err != nil || len(kept) == size:
		return []binlog.Event{e}, err
	case len(kept) == 0:
		return nil, nil
	}
	return regroup(e, size, [][]byte{kept}), nil
}
