package verify

import (
	"context"
	"io"
	"math"

	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
)

// fetched is pieces of the source's, in a temporary file.
type fetched struct {
	file  scratch.File
	sizes []int
}

func (p *pair) fetch(ctx context.Context, what extract.Selection) (*fetched, error) {
	file, err := scratch.NewFile()
	if err != nil {
		return nil, err
	}
	f := &fetched{file: file}
	if err := p.source.Dump(ctx, what, func(piece extract.Piece) error {
		if piece.Rows == 0 {
			return nil
		}
		f.sizes = append(f.sizes, len(piece.Data))
		_, err := file.Write(piece.Data)
		return err
	}); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *fetched) each(visit func(lines []byte) error) (err error) {
	in := io.NewSectionReader(f.file, 0, math.MaxInt64)
	var lines []byte
	for i := 0; i < len(f.sizes) && err == nil; i++ {
		data := make([]byte, f.sizes[i])
		_, err = io.ReadFull(in, data)
		if err == nil {
			lines, err = extract.Lines(data, lines)
		}
		if err == nil {
			err = visit(lines)
		}
	}
	return err
}

func (f *fetched) close() { _ = f.file.Close() } // It has no name, so this deletes it.
