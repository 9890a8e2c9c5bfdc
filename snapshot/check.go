package snapshot

import (
	"context"
	"io"
)

// Check reads all of a snapshot, as a load would before it changes anything.
func (s *Store) Check(ctx context.Context, info Info) error {
	if _, err := readSummed[Info](s.files, s.path(info.ID, infoFile)); err != nil {
		return err
	}
	listed, err := readSummed[manifest](s.files, s.path(info.ID, manifestFile))
	if err != nil {
		return err
	}
	l := &loader{store: s, info: info, manifest: listed}
	return l.withRows(func(file io.ReaderAt) error {
		var w worker
		for _, p := range listed.Pieces {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			} else if err := l.read(file, p, &w); err != nil {
				return err
			}
		}
		return nil
	})
}
