package sink

import (
	"context"
	"errors"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// player reads a transaction's events, and hands each to the part that applies its kind.
type player struct {
	*target
	checkpoints  *checkpoints
	rows         *rowPath
	replace      *replacement
	variables    *userVariables
	loads        *loadFiles
	leftOut      *leftOut
	dependencies *dependencies
	limit        *packetLimit
	own          *ownObjects
}

// play sends a transaction's changes to the standby, and leaves beginning and
// ending to its caller. The last rows may still await a flush.
func (p *player) play(
	ctx context.Context, txn stream.Transaction, run func(context.Context, *binlog.Query) error,
) error {
	p.replace.annotate(nil)
	return p.reader.Walk(txn.Changes(), func(e binlog.Event) error {
		if p.limit.exceededBy(e) {
			if err := p.limit.raise(ctx); err != nil {
				return err
			}
		}
		switch {
		case e.Type == binlog.TableMapEvent:
			return p.addMap(ctx, e)
		case e.Type == binlog.AnnotateEvent:
			p.replace.annotate(e.OriginalSQL())
		case e.Type.IsRows():
			return p.replace.addRows(ctx, e)
		case e.Type == binlog.QueryEvent, e.Type == binlog.ExecuteLoadEvent:
			q, err := e.Query()
			if err != nil {
				return err
			}
			if class := q.Class(); class == sqltext.Begin || class == sqltext.XAStart {
				return p.rows.begin(ctx, &q)
			} else if class == sqltext.Savepoint && !txn.Holds.Any(stream.HoldsRollbackTo) {
				return nil // Frameworks set many, and seldom go back to one.
			}
			if runs, err := p.runs(ctx, &q, txn); err != nil {
				return err
			} else if !runs {
				p.variables.discard()
				if q.Load != nil {
					p.loads.drop(q.Load.FileID)
				}
				return p.leftOut.noteStatement(ctx, &q)
			}
			if err := p.rows.flush(ctx); err != nil {
				return err
			}
			return run(ctx, &q)
		case e.Type.IsVariable():
			return p.variables.add(e)
		case e.Type == binlog.BeginLoadEvent, e.Type == binlog.AppendBlockEvent, e.Type == binlog.DeleteFileEvent:
			return p.loads.addBlock(e)
		}
		return nil // A transaction with an unknown event has been refused by examine.
	})
}

// playPlanned plays transactions that have onlyRows, and whose plan's early rows have been sent. The plan may be nil.
func (p *player) playPlanned(ctx context.Context, txns []stream.Transaction, planned *plan) error {
	if planned != nil {
		planned.relyOn(p.rows.recheck)
		if err := p.rows.replay.sendNets(ctx, planned, lateRows); err != nil || !planned.rest {
			return err
		}
	}
	p.rows.plan = planned
	defer func() { p.rows.plan = nil }()
	for _, txn := range txns {
		err := p.play(ctx, txn, func(context.Context, *binlog.Query) error { return errors.New("it has a statement") })
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *player) addMap(ctx context.Context, e binlog.Event) error {
	m, err := e.TableMap()
	if err != nil {
		return err
	}
	if err := p.selection.remote.load(ctx, p.target); err != nil {
		return err
	}
	if err := p.own.checkRows(m.Name()); err != nil {
		return err
	}
	p.replace.addMap(m)
	if p.leftOut.listed != nil && !p.selection.keeps(m.Name()) {
		if err := p.leftOut.note(ctx, m.Name()); err != nil {
			return err
		}
	}
	return p.rows.addMap(ctx, e)
}

// runs reports whether the standby is to run one of txn's statements.
func (p *player) runs(ctx context.Context, q *binlog.Query, txn stream.Transaction) (bool, error) {
	runs, err := p.selection.runs(q)
	if err != nil {
		return false, err
	}
	if err := p.dependencies.checkProvider(ctx, q, runs, txn.Begin); err != nil {
		return false, err
	}
	if err := p.dependencies.check(ctx, q, runs, txn.Begin); err != nil || !runs {
		return false, err
	}
	if err := p.own.checkStatement(ctx, q); err != nil {
		return false, err
	}
	return p.dependencies.staysHere(ctx, q, txn.Begin)
}

// rollBack undoes the open transaction, and forgets what was gathered for it.
func (p *player) rollBack(ctx context.Context) error {
	p.rows.discard()
	p.variables.discard()
	p.loads.discard()
	return p.conn.Exec(ctx, "ROLLBACK")
}
