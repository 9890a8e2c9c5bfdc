package snapshot

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Draft is a snapshot that is being written, by one goroutine. It ends with Commit or Discard.
type Draft struct {
	store  *Store
	info   Info
	pieces []Piece
	// rows is nil once it has been closed.
	rows disk.Immutable
}

// Begin starts a snapshot of what the source held at a position, and at a time by its own clock.
func (s *Store) Begin(at stream.Position, clock time.Time) (*Draft, error) {
	id := clock.Format("20060102-150405-") + strings.ToLower(rand.Text()[:4])
	d := &Draft{store: s, info: Info{ID: id, Position: at, Time: clock}}
	if err := disk.MakeFolder(s.files, d.path()); err != nil {
		return nil, err
	}
	rows, err := disk.CreateImmutable(s.files, d.path(rowsFile))
	if err != nil {
		return nil, errors.Join(err, d.Discard())
	}
	d.rows = rows
	return d, nil
}

func (d *Draft) path(names ...string) string {
	return d.store.path(append([]string{d.info.ID + draftSuffix}, names...)...)
}

// Add stores some rows of a table. The manifest lists pieces by their rank, and then in the order in which they came.
func (d *Draft) Add(table, rank, rows int, data []byte) error {
	sum := sha256.Sum256(data) // First, as a vfs.File may change what it is given.
	if _, err := d.rows.Write(data); err != nil {
		return err
	}
	d.pieces = append(d.pieces,
		Piece{Table: table, Rows: rows, Offset: d.info.Bytes, Size: len(data), Sum: sum[:], rank: rank})
	d.info.Rows += int64(rows)
	d.info.Bytes += int64(len(data))
	return nil
}

// Lacks notes something that the source has, and cannot read.
func (d *Draft) Lacks(what string) { d.info.Lacks = append(d.info.Lacks, what) }

// Commit makes the snapshot durable, and lists it. A draft that cannot be finished is discarded.
func (d *Draft) Commit(catalog json.RawMessage, tables int) (Info, error) {
	d.info.Tables = tables
	if err := d.finish(catalog); err != nil {
		return Info{}, errors.Join(err, d.Discard())
	}
	d.store.add(d.info)
	return d.info, disk.SyncFolder(d.store.files, d.store.folder)
}

func (d *Draft) finish(catalog json.RawMessage) error {
	if err := d.rows.Sync(); err != nil {
		return err
	}
	if err := d.closeRows(); err != nil {
		return err
	}
	files := d.store.files
	slices.SortStableFunc(d.pieces, func(a, b Piece) int { return a.rank - b.rank })
	size, err := writeSummed(files, d.path(manifestFile), Manifest{Catalog: catalog, Pieces: d.pieces})
	if err != nil {
		return err
	}
	d.info.Bytes += size
	d.info.Stored = time.Now().UTC()
	if _, err := writeSummed(files, d.path(infoFile), d.info); err != nil {
		return err
	}
	return files.Rename(d.path(), d.store.path(d.info.ID))
}

// Discard deletes what has been written.
func (d *Draft) Discard() error {
	closing := d.closeRows()
	return errors.Join(closing, d.store.files.RemoveAll(d.path()))
}

func (d *Draft) closeRows() error {
	rows := d.rows
	if rows == nil {
		return nil
	}
	d.rows = nil
	return rows.Close()
}
