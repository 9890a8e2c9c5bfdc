// Package mysql is MySQL and MariaDB as the layers below the mirror see them: it fills in their interfaces
// from the packages in this folder, which hold all that knows those servers.
package mysql

import (
	"context"
	"io"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/decode"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
	"github.com/afterimage-db/afterimage/internal/mysql/holders"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
	"github.com/afterimage-db/afterimage/internal/mysql/sqlaudit"
	"github.com/afterimage-db/afterimage/internal/mysql/sqllineage"
	"github.com/afterimage-db/afterimage/internal/mysql/undosql"
)

// Engine has no state, and its zero value is ready.
type Engine struct{}

// Format returns that of the binary log.
func (Engine) Format() engine.Format { return binlog.LogFormat{} }

// NewDictionary returns one that knows nothing.
func (Engine) NewDictionary() engine.Dictionary { return dictionary.New() }

// DefinesTables reports whether a statement bears on a dictionary.
func (Engine) DefinesTables(s engine.Statement) bool { return dictionary.DefinesTables(s) }

// SQLType spells a column's whole type as the server does.
func (Engine) SQLType(c engine.Column) string { return dictionary.SQLType(c) }

// NewEventReader returns one that the caller must close.
func (Engine) NewEventReader(files stream.Files) engine.EventReader {
	return eventReader{binlog.NewSpanReader(files)}
}

// SQL returns the reader of statements' text.
func (Engine) SQL() engine.SQL { return sqlaudit.SQL{} }

// NewFinder returns one that adds to a lineage.
func (Engine) NewFinder(known *lineage.Lineage) lineage.Finder { return sqllineage.NewFinder(known) }

// NewUndo implements undo.Planner.
func (Engine) NewUndo(options undo.Options) (undo.Plan, error) { return undosql.New(options) }

// TableAt implements asof.Engine.
func (Engine) TableAt(ctx context.Context, source asof.Source, question asof.Question) (asof.Table, error) {
	answer, err := past.TableAt(ctx, source, question)
	if err != nil {
		return nil, err
	}
	return pastTable{answer}, nil
}

type pastTable struct{ *past.Answer }

func (t pastTable) WriteSQL(ctx context.Context, out io.Writer, limit int) (int, error) {
	return undosql.WriteRows(ctx, out, t.Answer, limit)
}

type eventReader struct{ *binlog.SpanReader }

func (r eventReader) DDL(txn stream.Transaction) ([]engine.Statement, error) {
	return decode.DDL(r.SpanReader, txn)
}

func (r eventReader) NewDecoder(tables engine.Dictionary) engine.Decoder {
	return decode.New(r.SpanReader, tables)
}

func (r eventReader) ReadAccounts(catalog []byte, tables engine.Dictionary) (engine.Accounts, error) {
	return holders.Read(catalog, r.SpanReader, tables.Stored)
}
