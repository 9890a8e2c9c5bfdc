package past

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"github.com/afterimage-db/afterimage/snapshot"
)

// base is the rows that a table had in the snapshot. They are read only when they are needed.
type base struct {
	snapshot *snapshot.Reader
	pieces   []snapshot.Piece
	tuples   *extract.Tuples
	// blank has the columns that the snapshot lacks.
	blank rowvalue.Row
	// steps are what DDL has done since.
	steps []step
}

// step returns what has become of a row, or nil if it is gone. The result holds until the next call.
type step func(rowvalue.Row) (rowvalue.Row, error)

func (b *base) then(next step) *base {
	if b == nil {
		return nil
	}
	longer := *b
	longer.steps = append(slices.Clip(b.steps), next)
	return &longer
}

// expander keeps its buffers from one piece to the next.
type expander struct{ packed, lines []byte }

func (e *expander) expand(from *snapshot.Reader, piece snapshot.Piece) (lines string, err error) {
	if e.packed, err = from.Read(piece, e.packed); err != nil {
		return "", err
	}
	e.lines, err = extract.Lines(e.packed, e.lines)
	return string(e.lines), err
}

// each visits the rows of some pieces, and expands the next meanwhile.
func (b *base) each(ctx context.Context, pieces []snapshot.Piece, visit func(rowvalue.Row) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	expanded := make(chan string)
	go func() {
		defer close(expanded)
		var e expander
		for i := 0; i < len(pieces) && ctx.Err() == nil; i++ {
			lines, err := e.expand(b.snapshot, pieces[i])
			if err != nil {
				stop(err)
				return
			}
			expanded <- lines
		}
	}()
	for lines := range expanded {
		if ctx.Err() != nil {
			continue
		}
		if err := b.eachOf(lines, visit); err != nil {
			stop(err)
		}
	}
	defer stop(nil)
	return context.Cause(ctx)
}

func (b *base) eachOf(lines string, visit func(rowvalue.Row) error) error {
	read := slices.Clone(b.blank)
	for line := range strings.Lines(lines) {
		row, err := read, b.tuples.Read(line[:len(line)-1], read)
		for i := 0; i < len(b.steps) && row != nil && err == nil; i++ {
			row, err = b.steps[i](row)
		}
		if err == nil && row != nil {
			err = visit(row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// likely returns the piece that has a key if the rows are in its order, as they nearly always are.
func (b *base) likely(key func(rowvalue.Row) change.Row, wanted change.Row) []snapshot.Piece {
	var e expander
	after := sort.Search(len(b.pieces), func(i int) (later bool) {
		lines, _ := e.expand(b.snapshot, b.pieces[i]) // Whoever reads all pieces meets the error.
		_ = b.eachOf(lines[:strings.IndexByte(lines, '\n')+1], func(first rowvalue.Row) error {
			later = slices.CompareFunc(key(first), wanted, roughOrder) > 0
			return nil
		})
		return later
	})
	return b.pieces[max(after-1, 0):after]
}

func roughOrder(a, b change.Field) int {
	x, notNumber := strconv.ParseFloat(a.Value, 64)
	if y, err := strconv.ParseFloat(b.Value, 64); err == nil && notNumber == nil {
		return cmp.Compare(x, y)
	}
	return strings.Compare(strings.ToUpper(a.Value), strings.ToUpper(b.Value))
}
