// Package orphan reads the transactions at the end of an old primary's log, and makes them again.
package orphan

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/decode"
	"github.com/afterimage-db/afterimage/internal/store/orphan"
)

// Reader has no state.
type Reader struct{}

// readers has one for each file, by its number.
type readers map[uint32]*binlog.Reader

func (r readers) Walk(span stream.Span, visit func(binlog.Event) error) error {
	return r[span.Begin.File].Walk(span.Begin.Offset, span.End().Offset, visit)
}

// Each visits the transactions in order. The dictionary must have followed the log up to the fork, and no further.
// All files are open before the first visit, so from then on a draft may take their place.
func (Reader) Each(
	l orphan.Tail, definitions engine.Dictionary, visit func(engine.Decoder, stream.Transaction) error,
) error {
	names, err := l.Files.List(l.Folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var starts []stream.Position
	for _, name := range names {
		if at, err := stream.ParseFileName(name); err == nil {
			at.Epoch = l.Fork.Epoch
			starts = append(starts, slices.MaxFunc([]stream.Position{at, l.Fork}, stream.Position.Compare))
		}
	}
	slices.SortFunc(starts, stream.Position.Compare)
	var scanner binlog.Scanner
	files := readers{}
	decoder := decode.New(files, definitions)
	for _, at := range starts {
		file, err := l.Files.Open(filepath.Join(l.Folder, at.FileName()))
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		files[at.File] = binlog.NewReader(file, info.Size())
	}
	for _, at := range starts {
		path := filepath.Join(l.Folder, at.FileName())
		scanner.Seek(files[at.File], at)
		for txn, err := scanner.Next(); !errors.Is(err, binlog.ErrIncomplete); txn, err = scanner.Next() {
			if err != nil {
				return fmt.Errorf("%s: %w; delete its folder and restart the mirror, "+
					"and the old source's agent sends it again", path, err)
			}
			if err := decoder.ApplyDDL(txn); err != nil {
				return err
			}
			if err := visit(decoder, txn); err != nil {
				return err
			}
		}
	}
	return nil
}
