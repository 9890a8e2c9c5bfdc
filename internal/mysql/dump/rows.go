package dump

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/rebuild"
	"github.com/afterimage-db/afterimage/snapshot"
)

// loaders is the number of connections that write at once.
const loaders = 4

// worker is one of them.
type worker struct {
	*rebuild.Target
	data, lines []byte
	// loadsData says that the server takes LOAD DATA LOCAL.
	loadsData bool
}

// read expands a piece into lines.
func (w *worker) read(from *snapshot.Reader, p snapshot.Piece) (err error) {
	w.data, err = from.Read(p, w.data)
	if err != nil {
		return err
	}
	w.lines, err = extract.Lines(w.data, w.lines)
	return err
}

// add writes the lines inside a transaction.
func (w *worker) add(ctx context.Context, table *extract.Table) error {
	if w.loadsData {
		return w.LoadData(ctx, table, w.lines)
	}
	return w.Insert(ctx, table, w.lines)
}

// job is what the journal records as one step: a piece, or all of a table that cannot roll back.
type job struct {
	name   string
	pieces []snapshot.Piece
}

func (l *loader) jobs() (jobs []job, rows int64) {
	whole := map[int]int{}
	for n, p := range l.reader.Pieces {
		t := &l.catalog.Tables[p.Table]
		if !l.keeps(t.Name) {
			continue
		}
		if i, begun := whole[p.Table]; begun {
			jobs[i].pieces = append(jobs[i].pieces, p)
			continue
		}
		if t.Unversioned {
			whole[p.Table] = len(jobs)
		}
		jobs = append(jobs, job{name: fmt.Sprint("piece ", n), pieces: []snapshot.Piece{p}})
	}
	jobs = slices.DeleteFunc(jobs, func(j job) bool { return l.journal.done[j.name] })
	for _, j := range jobs {
		for _, p := range j.pieces {
			rows += int64(p.Rows)
		}
	}
	return jobs, rows
}

func (l *loader) checkRows(ctx context.Context) (err error) {
	jobs, rows := l.jobs()
	l.Progress.Begin("checking the snapshot", rows)
	var buffer []byte
	for _, j := range jobs {
		for _, p := range j.pieces {
			buffer, err = l.reader.Read(p, buffer)
			if err != nil || ctx.Err() != nil {
				return cmp.Or(err, context.Cause(ctx))
			}
			l.Progress.Add(int64(p.Rows))
		}
	}
	return nil
}

// inParallel runs count steps on several connections. Each takes a run of neighbours in
// order, since a server adds rows fastest at the end of what one connection has added.
func (l *loader) inParallel(ctx context.Context, count int, step func(context.Context, *worker, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	shares := newShares(count, min(loaders, count))
	for own := range shares.runs {
		group.Go(func() error {
			target, err := l.connect(ctx)
			if err != nil {
				return err
			}
			defer target.Close()
			w := &worker{Target: target}
			for i, more := shares.next(own); more; i, more = shares.next(own) {
				if err := step(ctx, w, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (l *loader) loadRows(ctx context.Context) error {
	jobs, rows := l.jobs()
	l.Progress.Begin("loading rows", rows)
	return l.target.WithLoadData(ctx, func(allowed bool) error {
		return l.inParallel(ctx, len(jobs), func(ctx context.Context, w *worker, i int) error {
			w.loadsData = allowed
			if l.catalog.Tables[jobs[i].pieces[0].Table].Unversioned {
				return l.loadWhole(ctx, w, jobs[i])
			}
			return l.loadPiece(ctx, w, jobs[i])
		})
	})
}

func (l *loader) expand(ctx context.Context, w *worker, p snapshot.Piece) error {
	if err := w.read(l.reader, p); err != nil {
		return err
	}
	return w.Prepare(ctx, &l.catalog.Tables[p.Table], w.lines)
}

// loadPiece commits the rows with their line in the journal. That comes first, and so
// waits for a dead mirror's connection that is still loading the same piece.
func (l *loader) loadPiece(ctx context.Context, w *worker, j job) error {
	p := j.pieces[0]
	if err := l.expand(ctx, w, p); err != nil {
		return err
	}
	for {
		err := w.Exec(ctx, "START TRANSACTION")
		if err == nil {
			err = l.journal.record(ctx, w.Conn, j.name)
		}
		if dbconn.Code(err) == dbconn.ErrDuplicateRow {
			return w.Exec(ctx, "ROLLBACK")
		}
		if err == nil {
			err = w.add(ctx, &l.catalog.Tables[p.Table])
		}
		if err == nil {
			l.Progress.Add(int64(p.Rows))
			return w.Exec(ctx, "COMMIT")
		}
		if dbconn.Code(err) != dbconn.ErrDeadlock {
			return err
		}
	}
}

func (l *loader) loadWhole(ctx context.Context, w *worker, j job) error {
	return l.journal.once(ctx, w.Conn, j.name, func() error {
		t := &l.catalog.Tables[j.pieces[0].Table]
		if l.journal.resumed && !t.Sequence { // A sequence has one row, which an insert replaces.
			if err := w.Exec(ctx, "DROP TABLE IF EXISTS "+rebuild.Quoted(t.Name)); err != nil {
				return err
			}
			if err := w.CreateTable(ctx, t, string(t.Create)); err != nil {
				return err
			}
		}
		for _, p := range j.pieces {
			if err := l.expand(ctx, w, p); err != nil {
				return err
			}
			if err := w.Insert(ctx, t, w.lines); err != nil {
				return err
			}
			l.Progress.Add(int64(p.Rows))
		}
		return nil
	})
}

func (l *loader) addIndexes(ctx context.Context) error {
	var tables []int
	rows, total := map[int]int64{}, int64(0)
	for _, p := range l.reader.Pieces {
		if len(l.indexes[p.Table]) == 0 {
			continue
		}
		if rows[p.Table] == 0 {
			tables = append(tables, p.Table)
		}
		rows[p.Table], total = rows[p.Table]+int64(p.Rows), total+int64(p.Rows)
	}
	l.Progress.Begin("building indexes", total)
	return l.inParallel(ctx, len(tables), func(ctx context.Context, w *worker, i int) error {
		defer l.Progress.Add(rows[tables[i]])
		return w.AddIndexes(ctx, &l.catalog.Tables[tables[i]], l.indexes[tables[i]])
	})
}
