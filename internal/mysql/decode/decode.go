// Package decode turns transactions into change records, with the table
// definitions of their time.
//
// Invariant: nothing that changed data is passed over. What cannot be read becomes
// a record that says so, and only what the source itself undid is left out.
package decode

import (
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/charset"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Events is where transactions' events are read from.
type Events interface {
	Walk(span stream.Span, visit func(binlog.Event) error) error
}

// Decoder decodes one source's log, for one goroutine.
type Decoder struct {
	log        Events
	dictionary engine.Dictionary
	tables     map[string]*table // by the bytes of their table map
}

// New returns a Decoder that reads log, and keeps definitions in d.
func New(log Events, d engine.Dictionary) *Decoder {
	return &Decoder{log: log, dictionary: d, tables: map[string]*table{}}
}

// ApplyDDL tells the dictionary of a transaction's DDL. It must see transactions in
// order, each before Decode does, and may run ahead.
func (d *Decoder) ApplyDDL(txn stream.Transaction) error {
	statements, err := Definitions(d.log, txn)
	for _, statement := range statements {
		d.dictionary.Apply(statement)
	}
	return err
}

// Definitions returns what a dictionary must know of a transaction.
func Definitions(log Events, txn stream.Transaction) ([]engine.Statement, error) {
	if txn.Ending == stream.Restarted {
		return []engine.Statement{{At: txn.End(), Restart: true}}, nil
	}
	statements, err := DDL(log, txn)
	return slices.DeleteFunc(statements, func(s engine.Statement) bool { return !dictionary.DefinesTables(s) }), err
}

// DDL returns a transaction's DDL of every kind. Its secrets are not masked.
func DDL(log Events, txn stream.Transaction) (statements []engine.Statement, err error) {
	if !txn.Holds.Any(stream.HoldsDefinitions) {
		return nil, nil
	}
	err = log.Walk(txn.Changes(), func(e binlog.Event) error {
		if e.Type != binlog.QueryEvent {
			return nil
		}
		q, err := e.Query()
		if err != nil || q.Class() != sqltext.Definition || !q.Session.AlterPhase.TakesEffect() {
			return err
		}
		statements = append(statements, StatementOf(&q, txn.End()))
		return nil
	})
	return statements, err
}

// StatementOf returns DDL as a dictionary takes it, from a transaction that ends at some position.
func StatementOf(q *binlog.Query, at stream.Position) engine.Statement {
	statement := engine.Statement{
		At: at, Database: q.Database, ThreadID: q.ThreadID, Failed: q.ErrorCode != 0,
		DefaultCollations: q.Session.DefaultCollations,
	}
	text, dialect := q.Readable()
	statement.Text, statement.Dialect = text, engine.Dialect(dialect)
	statement.ServerCharset, _ = charset.ByCollation(q.Session.ServerCollation)
	statement.ServerCollation, _ = charset.CollationName(q.Session.ServerCollation, statement.Dialect.MariaDB)
	return statement
}

// Decode calls emit with each change of a transaction, in order. The records lack a source.
func (d *Decoder) Decode(txn stream.Transaction, emit func(change.Record) error) ([]engine.Gap, error) {
	return (&transaction{Decoder: d, emit: emit}).decode(txn)
}

// Trace is Decode for a caller that needs the logged bytes too. Only the record of a row has an origin.
func (d *Decoder) Trace(txn stream.Transaction, emit func(change.Record, Origin) error) error {
	t := &transaction{Decoder: d}
	t.emit = func(record change.Record) error {
		if !record.IsRow() {
			return emit(record, Origin{})
		}
		return emit(record, t.origin)
	}
	_, err := t.decode(txn)
	return err
}

const unprepared = "an XA transaction was committed here that was prepared before the log begins, " +
	"so its changes are unknown"

func (t *transaction) decode(txn stream.Transaction) ([]engine.Gap, error) {
	t.at = txn.Changes().Begin
	t.common = change.Record{
		Position: txn.Begin.Short(), Epoch: txn.Begin.Epoch, GTID: txn.GTID, Time: txn.Time, Actor: change.Nobody,
	}
	if txn.Ending == stream.XACommitted && txn.Prepared == nil {
		return nil, t.unknown(change.TableName{}, unprepared)
	}
	if txn.Holds.Any(stream.HoldsDefinitions) {
		t.at = txn.End() // The rows of CREATE .. SELECT belong to the new table.
	}
	var err error
	if t.undone, err = findUndone(t.log, txn); err != nil {
		return nil, err
	}
	err = t.log.Walk(txn.Changes(), t.take)
	return t.gaps, err
}

// transaction is the state of decoding one.
type transaction struct {
	*Decoder
	emit   func(change.Record) error
	common change.Record
	at     stream.Position // of the definitions to use
	undone undone
	events int // how many have been taken
	gaps   []engine.Gap
	origin Origin // of the last row

	// These belong to the statement that is being read.
	inForce   []mappedTable
	sql       string
	variables []binlog.Variable
	// client is the dialect of the session, as far as its BEGIN tells.
	client *sqltext.Dialect
}

func (t *transaction) take(e binlog.Event) error {
	t.events++
	switch {
	case e.Type == binlog.TableMapEvent:
		return t.takeMap(e)
	case e.Type.IsRows():
		return t.takeRows(e)
	case e.Type == binlog.RowsQueryEvent, e.Type == binlog.AnnotateEvent:
		dialect := e.Format.Dialect()
		if t.client != nil {
			dialect = *t.client
		}
		text := charset.Readable(dialect.Charset, e.OriginalSQL())
		dialect.Charset = ""
		t.sql = sqltext.Mask(text, dialect)
	case e.Type == binlog.QueryEvent, e.Type == binlog.ExecuteLoadEvent:
		return t.takeQuery(e)
	case e.Type.IsVariable():
		variables, err := e.Variables()
		if err != nil {
			return t.unknown(change.TableName{}, err.Error())
		}
		t.variables = append(t.variables, variables...)
	case e.Unknown():
		return t.unknown(change.TableName{}, e.Complaint())
	}
	return nil
}

func (t *transaction) unknown(table change.TableName, why string) error {
	record := t.common
	record.Op, record.Database, record.Table, record.Note = change.Unknown, table.Database, table.Table, why
	return t.emit(record)
}
