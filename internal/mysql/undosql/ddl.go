package undosql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/decode"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// warnOfLaterDDL holds the DDL since the first change against the tables whose rows are reversed.
func (f *follower) warnOfLaterDDL(*past.State) error {
	log := binlog.NewSpanReader(f.source.Files)
	defer log.Close()
	return f.source.Definitions(f.needs.first, f.end, func(txn stream.Transaction) error {
		statements, err := decode.DDL(log, txn)
		restored := slices.ContainsFunc(f.restorations, func(r *restoration) bool { return r.at == txn.End() })
		for i := 0; i < len(statements) && !restored; i++ {
			f.track(statements[i])
		}
		return err
	})
}

func (p *Plan) track(s engine.Statement) {
	summary := sqltext.Summarize(s.Text, sqltext.Dialect(s.Dialect), s.Database)
	if summary.Temporary {
		return
	}
	summary.Database = p.present.Stored(change.TableName{Database: summary.Database}).Database
	for i, name := range summary.Tables {
		summary.Tables[i] = p.present.Stored(name)
	}
	for i, rename := range summary.Renames {
		summary.Renames[i] = change.Rename{From: p.present.Stored(rename.From), To: p.present.Stored(rename.To)}
	}
	for _, t := range p.changedTables() {
		if t.events != 0 && t.since.Before(s.At) {
			p.warnOfDDL(t, s, summary)
		}
	}
}

func (p *Plan) warnOfDDL(t *table, s engine.Statement, summary sqltext.Summary) {
	what := fmt.Sprintf("(%s %s, ending at %s)", summary.Verb, summary.Object, s.At)
	renames := func(r change.Rename) bool { return r.From != r.To && (r.From == t.name || r.To == t.name) }
	switch {
	case replaces(s, summary, t.name), slices.ContainsFunc(summary.Renames, renames):
		p.warnings.add(undo.DDL, fmt.Sprintf("%s has been dropped, renamed or replaced since %s, "+
			"and the SQL changes whichever table has that name now", t.name, what))
	case summary.Verb == "ALTER" && summary.Object == "TABLE" && slices.Contains(summary.Tables, t.name):
		renamed, then := dictionary.RenamedColumns(s.Text), p.present.Describe(t.name, s.At).Table
		for _, c := range t.Columns {
			moved := false
			for from, to := range renamed {
				moved = moved || strings.EqualFold(from, c.Name) != strings.EqualFold(to, c.Name)
			}
			// A later column of that name is another.
			dropped := t.until.Before(s.At) && then != nil && then.ColumnNamed(c.Name) < 0
			if !c.Generated && (moved || dropped) {
				p.warnOfColumn(t, c.Name, "has been renamed or dropped since")
			}
		}
		p.warnings.add(harmless, fmt.Sprintf("there has been DDL on %s since %s; "+
			"a row that comes back gets the default of any column that was added", t.name, what))
	}
}

// replaces reports whether a statement drops a table, or makes a new one under its name.
func replaces(s engine.Statement, summary sqltext.Summary, name change.TableName) bool {
	switch summary.Verb + " " + summary.Object {
	case "DROP DATABASE":
		return name.Database == summary.Database
	case "DROP TABLE":
		return slices.Contains(summary.Tables, name)
	case "CREATE TABLE": // It only reads the others, and with IF NOT EXISTS may have done nothing.
		parser := sqltext.NewParser(s.Text, sqltext.Dialect(s.Dialect))
		return slices.Index(summary.Tables, name) == 0 && !parser.Head().Conditional
	}
	return false
}

// onlyWidens reports whether DDL has left every column of its table with room for all of its values.
func (p *Plan) onlyWidens(txn stream.Transaction, r change.Record) bool {
	parser := sqltext.NewParser(r.SQL, sqltext.Dialect{MariaDB: true})
	if !parser.Is("ALTER") {
		return false
	}
	for ; !parser.Done(); parser.Next() {
		if parser.IsAny("PARTITION", "TABLESPACE", "IGNORE", "ENGINE", "VERSIONING") {
			return false
		}
	}
	before, after := p.present.Describe(tableOf(r), txn.Begin).Table, p.present.Describe(tableOf(r), txn.End()).Table
	if before == nil || after == nil {
		return false
	}
	kept := 0
	for i, origin := range dictionary.Origins(engine.Statement{Text: r.SQL, Database: r.Database}, before, after) {
		if origin >= 0 && rowvalue.Widens(&before.Columns[origin], &after.Columns[i]) {
			kept++
		}
	}
	return kept == len(before.Columns)
}
