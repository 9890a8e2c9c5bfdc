package trail

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// A list of transactions shows and counts only so many records of each.
const (
	MostShown   = 10
	MostCounted = 1000
)

// Transaction stands for those records of one that match a filter. An admin record is one by itself.
type Transaction struct {
	// ID is for Query.Transaction. It is empty for an admin record.
	ID string `json:"id,omitempty"`
	// Records are the first of them, and Count is how many there are. With More, there are even more than that.
	Records []change.Record `json:"records"`
	Count   int             `json:"count"`
	More    bool            `json:"more,omitempty"`
	// OnlyCopies says that each of them, however many they are, has filled a true copy of a table.
	OnlyCopies bool `json:"only_copies,omitempty"`
	// Operations name what all of them did, however many they are.
	Operations []Operation `json:"deeds"`
}

// Operation is an operation on a table. For a change that is about no table, the name is empty or has only a database.
type Operation struct {
	Op change.Op `json:"op"`
	change.TableName
}

func (t *Transaction) add(r change.Record) {
	t.OnlyCopies = r.CopyOf != "" && (t.OnlyCopies || t.Count == 0)
	t.More = t.Count == MostCounted
	if !t.More {
		t.Count++
	}
	if t.Count <= MostShown {
		t.Records = append(t.Records, r)
	}
	tables := r.Tables
	if len(tables) == 0 {
		tables = []change.TableName{{Database: r.Database, Table: r.Table}}
	}
	for _, table := range tables {
		if operation := (Operation{r.Op, table}); !slices.Contains(t.Operations, operation) {
			t.Operations = append(t.Operations, operation)
		}
	}
}

// TransactionPage is a part of a search, newest first.
type TransactionPage struct {
	Transactions []Transaction `json:"transactions"`
	// Next is the cursor for the older ones. It is empty if there are none.
	Next string `json:"next,omitempty"`
	// Hints are those of the coverage, if nothing matches at all.
	Hints []string `json:"hints,omitempty"`
	// Arrivals are for a reader who follows.
	Arrivals Arrivals `json:"-"`
}

// PageTransactions merges streams that are each newest first.
func PageTransactions(marks Bookmarks, limit int, streams []Stream[Transaction]) (page TransactionPage, err error) {
	size := func(t Transaction) (size int) {
		for _, r := range t.Records {
			size += sizeOf(r)
		}
		return size
	}
	page.Transactions, page.Next, err = turn(marks, limit, func(a, b Transaction) int {
		return byTime(b.Records[0], a.Records[0])
	}, size, streams)
	return page, err
}

const transactionID = "%d-%d-%d" // Its epoch, file and offset.

func idOf(at Place) string {
	return fmt.Sprintf(transactionID, binary.BigEndian.Uint32(at[:]), binary.BigEndian.Uint32(at[4:]), at.offset())
}

func parseID(id string) (at Place, err error) {
	var epoch, file uint32
	var offset uint64
	_, _ = fmt.Sscanf(id, transactionID, &epoch, &file, &offset) // What is not read differs below.
	binary.BigEndian.PutUint64(at[:], uint64(epoch)<<32|uint64(file))
	at = at.withOffset(offset)
	if idOf(at) != id {
		return at, fmt.Errorf("the transaction %q: write its epoch, file number and offset, as in 1-7-4711", id)
	}
	return at, nil
}

// Newest returns the matching transactions before a bookmark, newest first.
func (v *View) Newest(ctx context.Context, filter Filter, marks Bookmarks) Stream[Transaction] {
	return streamOf(func(visit func(Marked[Transaction]) error) error {
		return v.scanBack(ctx, filter, marks[v.source], func(group Key, read func(func(Hit) error) error) error {
			var t Transaction
			err := read(func(hit Hit) error {
				t.add(hit.Record)
				return nil
			})
			if err != nil || t.Count == 0 {
				return err
			}
			if !group.IsNote() {
				t.ID = idOf(group.Place())
			}
			return visit(Marked[Transaction]{t, v.source, group})
		})
	})
}

// scanBack visits the groups before one, or all if that is empty, that may match a filter. Read visits the matches of
// a group in order.
func (v *View) scanBack(
	ctx context.Context, filter Filter, before Key, visit func(group Key, read func(func(Hit) error) error) error,
) error {
	spans, planErr := v.plan(filter)
	partial, partialErr := v.snapshot.Get(partialKey)
	if err := errors.Join(planErr, partialErr); err != nil {
		return err
	}
	chunks, err := v.snapshot.Scan([]byte{recordPrefix})
	if err != nil {
		return err
	}
	defer chunks.Close()
	for _, s := range slices.Backward(spans) {
		beyond := firstChunkAt(s.to)
		if limit := newChunkKey(before, 0); len(before) > 0 && bytes.Compare(limit, beyond) < 0 {
			beyond = limit
		}
		for chunks.SeekLT(beyond) && bytes.Compare(chunks.Key(), firstChunkAt(s.from)) >= 0 {
			group := slices.Clone(chunkKey(chunks.Key()).group())
			beyond = newChunkKey(group, 0)
			if bytes.Equal(group, partial) {
				continue
			}
			if err := context.Cause(ctx); err != nil {
				return err
			}
			if err := visit(group, func(visit func(Hit) error) error {
				return v.readGroup(ctx, chunks, group, filter, visit)
			}); err != nil {
				return err
			}
		}
	}
	return chunks.Error()
}

func (v *View) readGroup(
	ctx context.Context, chunks *disk.Iterator, group Key, filter Filter, visit func(Hit) error,
) (err error) {
	for more := chunks.SeekGE(newChunkKey(group, 0)); err == nil && more &&
		bytes.Equal(chunkKey(chunks.Key()).group(), group); more = chunks.Next() {
		err = context.Cause(ctx)
		if err == nil {
			err = v.readChunk(chunks.Key(), chunks.Value(), filter.sieve(visit))
		}
	}
	return err
}

// SelectNewest is Newest for a list of admin records that only grows. It returns enough of them for one page.
func SelectNewest(name string, list Records, filter Filter, marks Bookmarks, limit int) Stream[Transaction] {
	before := marks[name]
	return streamOf(func(visit func(Marked[Transaction]) error) error {
		var newest []Marked[change.Record]
		for m, err := range numbered(name, list, filter) {
			if err != nil {
				return err
			}
			if before != nil && bytes.Compare(m.mark, before) >= 0 {
				break
			}
			newest = append(newest[max(len(newest)-limit, 0):], m)
		}
		for _, m := range slices.Backward(newest) {
			var t Transaction
			t.add(m.Item)
			if err := visit(Marked[Transaction]{t, name, m.mark}); err != nil {
				return err
			}
		}
		return nil
	})
}
