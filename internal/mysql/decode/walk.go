package decode

import (
	"fmt"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
)

// Visitor takes what a transaction did, before any of it is decoded.
type Visitor interface {
	Rows(*Rows) error
	Query(*binlog.Query) error
	// Unreadable takes what may have changed any table.
	Unreadable(why string)
}

// Rows is a row event, and holds until the next. Its Layout is set by Bind.
type Rows struct {
	Origin
	// Annotation is how the statement begins, where MariaDB has logged that.
	Annotation []byte
	table      *table
}

// Name is that of the table.
func (r *Rows) Name() change.TableName { return r.table.name }

// Bind reports whether one of some definitions fits the rows.
func (r *Rows) Bind(candidates []*engine.Table) bool {
	if r.table.parseErr != nil {
		return false
	}
	r.table.bind(candidates)
	r.Layout = r.table.layout
	return r.Layout.Table != nil
}

// Walker passes transactions to a Visitor, which pays only for the tables that it reads. What the source rolled
// back is left out, but for statements.
type Walker struct {
	decoder *Decoder
	visitor Visitor
	take    func(binlog.Event) error
	undone  undone
	inForce []mappedTable
	rows    Rows
}

// NewWalker returns one for one goroutine.
func NewWalker(log Events, visitor Visitor) *Walker {
	w := &Walker{decoder: New(log, nil), visitor: visitor}
	w.take = w.event
	return w
}

// Walk visits one transaction.
func (w *Walker) Walk(txn stream.Transaction) (err error) {
	if txn.Ending == stream.XACommitted && txn.Prepared == nil {
		w.visitor.Unreadable(unprepared)
		return nil
	}
	if w.undone, err = findUndone(w.decoder.log, txn); err != nil {
		return err
	}
	w.inForce, w.rows = w.inForce[:0], Rows{Annotation: w.rows.Annotation[:0]}
	return w.decoder.log.Walk(txn.Changes(), w.take)
}

func (w *Walker) event(e binlog.Event) error {
	const longestAnnotation = 1 << 10
	w.rows.Event++
	switch {
	case e.Type == binlog.TableMapEvent:
		m, err := e.TableMap()
		if err == nil {
			w.inForce = append(w.inForce, mappedTable{m.ID, w.decoder.tableOf(m, e.Format)})
		}
		return err
	case e.Type.IsRows():
		return w.takeRows(e)
	case e.Type == binlog.AnnotateEvent:
		w.rows.Annotation = append(w.rows.Annotation[:0], e.Body[:min(len(e.Body), longestAnnotation)]...)
	case e.IsBegin():
	case e.Type == binlog.QueryEvent, e.Type == binlog.ExecuteLoadEvent:
		q, err := e.Query()
		if err != nil || !q.Session.AlterPhase.TakesEffect() {
			return err
		}
		return w.visitor.Query(&q)
	case e.Unknown():
		w.visitor.Unreadable(e.Complaint())
	}
	return nil
}

func (w *Walker) takeRows(e binlog.Event) error {
	rows, err := e.Rows()
	if err != nil {
		return err
	}
	r := &w.rows
	r.table, r.Layout, r.Kind, r.Images = mapped(w.inForce, rows.TableID), nil, rowimage.KindOf(e.Type), rows.Images
	r.ForeignKeys, r.CascadesLogged = rows.Flags&binlog.NoForeignKeyChecks == 0, rows.CascadesLogged
	switch {
	case w.undone.has(r.Event), r.table == nil && rows.IsPlaceholder():
	case r.table == nil:
		w.visitor.Unreadable(fmt.Sprintf("the row event at offset %d has no table map", e.Offset))
	default:
		err = w.visitor.Rows(r)
	}
	if rows.Flags&binlog.StatementEnd != 0 {
		w.inForce, r.Annotation = w.inForce[:0], r.Annotation[:0]
	}
	return err
}
