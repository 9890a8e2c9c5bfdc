// Package past gives the rows that tables had at a position, by folding the log's rows into a snapshot's. It works out
// what the log leaves out, as far as that is certain: what foreign keys did, and what DDL did to rows.
//
// Invariant: a value that is not certain is marked unknown, and a table whose rows are not is marked lost, each with
// the position of the cause. Rows lie in a temporary store, so memory does not grow with a table or with the log.
package past

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/decode"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// Request says what to follow, and how far.
type Request struct {
	Until  stream.Position
	Tables []Want
	// Salvage has the ends of the transactions whose DDL is to leave behind what it destroys.
	Salvage map[stream.Position]bool
	// Key narrows the one table that is wanted.
	Key      *asof.Key
	Observer Observer
}

// Want is the table that has a name at a position. Without Rows, only cascades into it are noticed.
type Want struct {
	Name change.TableName
	At   stream.Position
	Rows bool
}

// Observer sees the changes of some tables. Its zero value sees none.
type Observer struct {
	// From is where its first transaction begins.
	From    stream.Position
	Watches map[change.TableName]bool
	// Changed takes each change of a row. Those of a cascade come before their cause, the deepest first.
	Changed func(*Change) error
	// Unseen takes a logged change that may have cascaded to a table whose rows are not known.
	Unseen func(cause *Change, child change.TableName, why *asof.Inexact)
	// Truncated may be nil.
	Truncated func(stream.Transaction, change.TableName)
}

// Change is that of one row. It holds until the call returns.
type Change struct {
	Transaction stream.Transaction
	// Event and Row say which of the transaction's logged rows it is, or has caused it.
	Event, Row int
	Name       change.TableName
	Definition *engine.Table
	// An insert has no Before, and a delete no After.
	Before, After rowvalue.Row
	// Cause is the logged change, if this is a cascade. Follows says that the row only kept up with a new key.
	Cause   *Change
	Follows bool
}

// State is the tables at the end of a fold. The caller must close it.
type State struct {
	Inventory  *inventory.Inventory
	Dictionary engine.Dictionary
	MariaDB    bool
	// Losses are what the DDL to be salvaged has destroyed, oldest first.
	Losses []*Loss

	store   *scratch.Store
	tracked map[*inventory.Table]*tracked
	// causes are those of unknown values, which hold their numbers.
	causes  []*asof.Inexact
	numbers map[asof.Inexact]rowvalue.Value
}

// Table returns the rows of the table with a name, or nil if they were not wanted.
func (s *State) Table(name change.TableName) *Table {
	if t := s.tracked[s.Inventory.Find(name)]; t != nil {
		return t.rows
	}
	return nil
}

// Why returns the cause of an unknown value.
func (s *State) Why(v rowvalue.Value) *asof.Inexact {
	number, _ := strconv.Atoi(v.Data)
	return s.causes[number]
}

// Close deletes the rows.
func (s *State) Close() error { return s.store.Close() }

// fold is the work on one request.
type fold struct {
	*State
	Request
	ctx    context.Context
	source asof.Source
	survey *survey
	txn    stream.Transaction
	// byName has the tracked tables. It is made anew after DDL, as are their links.
	byName map[change.TableName]*tracked
	myISAM []*tracked
	// untracked stands for any other.
	untracked tracked
	// revives says that SET NULL can bring back a row that the same cascade is deleting, as on MySQL 5.7.
	revives bool
}

// Fold follows the log from a source's snapshot.
func Fold(ctx context.Context, source asof.Source, request Request) (*State, error) {
	log := binlog.NewSpanReader(source.Files)
	defer log.Close()
	survey, err := newSurvey(log, source, request)
	if err != nil {
		return nil, err
	}
	state, err := survey.fold(ctx, log, request)
	if errors.Is(err, errNeedsAllRows) {
		request.Key = nil
		return survey.fold(ctx, log, request)
	}
	return state, err
}

func (s *survey) fold(ctx context.Context, log decode.Events, request Request) (*State, error) {
	store, err := scratch.Open()
	if err != nil {
		return nil, err
	}
	f := &fold{Request: request, ctx: ctx, source: s.source, survey: s, State: &State{
		Inventory: inventory.New(s.catalog, s.dictionary.Stored), Dictionary: s.dictionary, store: store,
		tracked: map[*inventory.Table]*tracked{}, numbers: map[asof.Inexact]rowvalue.Value{},
	}}
	f.MariaDB = s.catalog != nil && s.catalog.Server.MariaDB
	f.revives = s.catalog != nil && !f.MariaDB && !s.catalog.Server.MySQLSince(80000)
	if err := cmp.Or(f.run(decode.NewWalker(log, f)), store.Err()); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return f.State, nil
}

func (f *fold) run(walker *decode.Walker) error {
	from := f.source.From
	f.txn.Begin = from
	for _, t := range f.Inventory.Tables() {
		if err := f.begin(t, from); err != nil {
			return err
		}
	}
	if f.source.Snapshot == nil {
		for id := range f.survey.tracked {
			if id.Created.IsZero() {
				f.track(f.Inventory.Table(id.Name))
			}
		}
	}
	f.relink(from)
	visit := func(txn stream.Transaction) error {
		f.txn = txn
		if txn.Ending == stream.Restarted {
			f.restart()
		}
		return cmp.Or(walker.Walk(txn), f.store.Err())
	}
	if f.source.Snapshot == nil && from.Before(f.Observer.From) {
		if err := f.source.Definitions(from, f.Observer.From, visit); err != nil {
			return err
		}
		from = f.Observer.From
	}
	transactions := f.source.Transactions
	if f.Key != nil && f.Key.Transactions != nil && f.survey.standsAlone() && f.myISAM == nil {
		transactions = f.Key.Transactions
	}
	if err := transactions(from, f.Until, visit); err != nil {
		return err
	}
	f.checkDefinitions()
	return nil
}

func (f *fold) observes(name change.TableName) bool {
	return f.Observer.Watches[name] && !f.txn.Begin.Before(f.Observer.From)
}

// inexact words a cause in the transaction that is being read.
func (f *fold) inexact(cause string) *asof.Inexact {
	return &asof.Inexact{At: f.source.Spell(f.txn.Begin), Cause: cause}
}

// mostCauses bounds them where each of many transactions leaves a value unknown.
const mostCauses = 10_000

// unknown returns a value that is so for a cause.
func (f *fold) unknown(cause string) rowvalue.Value {
	why := f.inexact(cause)
	if len(f.causes) >= mostCauses {
		why.At = f.causes[mostCauses-1].At + " or later"
	}
	if _, known := f.numbers[*why]; !known {
		f.numbers[*why] = rowvalue.Value{Kind: rowvalue.Unknown, Data: strconv.Itoa(len(f.causes))}
		f.causes = append(f.causes, why)
	}
	return f.numbers[*why]
}
