package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// Reader reads the pieces of one snapshot. It is safe for concurrent use.
type Reader struct {
	Manifest
	path string
	rows vfs.File
}

// NewReader returns a Reader, which the caller must close.
func (s *Store) NewReader(info Info) (*Reader, error) {
	manifest, err := s.manifest(info)
	if err != nil {
		return nil, err
	}
	path := s.path(info.ID, rowsFile)
	rows, err := s.files.Open(path)
	if err != nil {
		return nil, damaged(path, err.Error())
	}
	return &Reader{Manifest: manifest, path: path, rows: rows}, nil
}

// Read returns the bytes of a piece, in buffer if they fit, once they have passed their checksum.
func (r *Reader) Read(p Piece, buffer []byte) ([]byte, error) {
	data := slices.Grow(buffer[:0], p.Size)[:p.Size]
	n, err := r.rows.ReadAt(data, p.Offset)
	if errors.Is(err, disk.ErrAway) {
		return nil, err
	}
	if n < p.Size {
		return nil, r.damaged(p, fmt.Sprintf("cannot be read (%v)", err))
	}
	if sum := sha256.Sum256(data); !bytes.Equal(sum[:], p.Sum) {
		return nil, r.damaged(p, "fail their checksum")
	}
	return data, nil
}

func (r *Reader) damaged(p Piece, how string) error {
	return damaged(r.path, fmt.Sprintf("rows of %s at offset %d %s", r.tableName(p.Table), p.Offset, how))
}

// Close releases the file of rows.
func (r *Reader) Close() { _ = r.rows.Close() } // It was only read.

// Check reads all of a snapshot, as a load would before it changes anything.
func (s *Store) Check(ctx context.Context, info Info) error {
	if _, err := readSummed[Info](s.files, s.path(info.ID, infoFile)); err != nil {
		return err
	}
	reader, err := s.NewReader(info)
	if err != nil {
		return err
	}
	defer reader.Close()
	var buffer []byte
	for _, p := range reader.Pieces {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		buffer, err = reader.Read(p, buffer)
		if err != nil {
			return err
		}
	}
	return nil
}
