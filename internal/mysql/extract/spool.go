package extract

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// section is where a table's rows lie in the spool. Each is the ends of its values, and then its text.
type section struct{ offset, size int64 }

// spoolUnder reads the Unversioned tables on the connection that has locked them, and unlocks them.
func (v *View) spoolUnder(ctx context.Context, held *lock) error {
	if held == nil {
		return nil
	}
	defer held.release()
	var err error
	for i := range v.catalog.Tables {
		// One by one, as reading all definitions would keep the lock for longer.
		if t := &v.catalog.Tables[i]; t.Unversioned && !t.NoRows && err == nil {
			err = v.cataloger.describe(ctx, "table_schema = "+dbconn.Literal(t.Name.Database)+" AND table_name = "+
				dbconn.Literal(t.Name.Table), t)
		}
	}
	if err == nil {
		err = v.fillSpool(ctx, held.reader, isUnversioned)
	}
	if held.ended.Load() {
		return busyf("writers were waiting for non-transactional tables, which must be locked while they are read; " +
			"convert large ones to InnoDB, or try at a quieter time")
	}
	return errors.Join(err, held.check(ctx))
}

func isUnversioned(t *Table) bool { return t.Unversioned }

func (v *View) spoolFirst(ctx context.Context) error {
	r := v.readers[0]
	if len(v.First) == 0 {
		return nil
	}
	err := r.briefly(ctx, func() error {
		return v.fillSpool(ctx, r, func(t *Table) bool { return slices.Contains(v.First, t.Name) })
	})
	if err != nil {
		return err
	}
	return v.cataloger.probeOthers(ctx)
}

// fillSpool copies to a local file, so that a slow link does not prolong a lock.
func (v *View) fillSpool(ctx context.Context, r *reader, wanted func(*Table) bool) (err error) {
	if v.spool == nil {
		if v.spool, err = scratch.NewFile(); err != nil {
			return err
		}
		v.spooled = map[int]section{}
	}
	info, err := v.spool.Stat()
	if err != nil {
		return err
	}
	offset, out := info.Size(), bufio.NewWriterSize(v.spool, 64<<10)
	var record []byte
	for i := range v.catalog.Tables {
		t, start := &v.catalog.Tables[i], offset
		if t.Copied || t.NoRows || !wanted(t) {
			continue
		}
		err := r.scan(ctx, t, "", func(row *Row) error {
			record = record[:0]
			for _, end := range row.ends {
				record = binary.AppendUvarint(record, uint64(end))
			}
			record = append(record, row.text...)
			offset += int64(len(record))
			_, err := out.Write(record)
			return err
		})
		if v.cataloger.giveUp(t, err) {
			continue
		}
		if err != nil {
			return explain(err, t.Name)
		}
		t.Copied, v.spooled[i] = true, section{start, offset - start}
	}
	return out.Flush()
}

func (v *View) scanSpool(table int, visit func(*Row) error) error {
	at := v.spooled[table]
	in := bufio.NewReader(io.NewSectionReader(v.spool, at.offset, at.size))
	row := Row{ends: make([]int, len(v.catalog.Tables[table].Columns))}
	for {
		if _, err := in.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		var end uint64
		var err error
		for i := range row.ends {
			if end, err = binary.ReadUvarint(in); err != nil {
				return err
			}
			row.ends[i] = int(end)
		}
		row.text = slices.Grow(row.text[:0], int(end))[:end]
		if _, err := io.ReadFull(in, row.text); err != nil {
			return err
		}
		if err := visit(&row); err != nil {
			return err
		}
	}
}
