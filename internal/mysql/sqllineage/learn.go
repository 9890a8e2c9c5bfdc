// Package sqllineage finds the facts of a lineage in MySQL's statements, table definitions and rows.
package sqllineage

import (
	"regexp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Finder implements lineage.Finder.
type Finder struct {
	*lineage.Lineage
	// shown has the definitions that are among the facts.
	shown    map[version]bool
	readings int
	// blind has, for each table, the last columns with which it was Filled.
	blind map[change.TableName]change.Row

	// These belong to the transaction that is being read.
	definitions engine.Dictionary
	end         stream.Position
	at          trail.Place
	created     change.TableName
	// emptySelect says that a table which is created here comes from a query without rows.
	emptySelect bool
	// last is the row that was looked at last, and whole its statement before that was cut.
	last  rowKind
	whole string
}

type version struct {
	name       change.TableName
	definition *engine.Table
}

// rowKind is what the rows of one statement have in common.
type rowKind struct {
	table   change.TableName
	op      change.Op
	sql     string
	written int
}

// NewFinder returns one that adds to a lineage.
func NewFinder(known *lineage.Lineage) *Finder {
	return &Finder{Lineage: known, shown: map[version]bool{}, blind: map[change.TableName]change.Row{}}
}

// Read takes in those of a source's readings that it has not had yet.
func (l *Finder) Read(readings []engine.SchemaReading) {
	l.enter(dictionary.New(), stream.Position{}, stream.Position{})
	for ; l.readings < len(readings); l.readings++ {
		reading := readings[l.readings]
		dialect := sqltext.Dialect{MariaDB: reading.MariaDB, Version: reading.Version}
		for _, table := range reading.Tables {
			if definition, err := dictionary.ReadCreate(table.Create, dialect, table.Name.Database); err == nil {
				l.define(table.Name, definition)
				l.derived(table.Name, parse(table.Create, dialect))
				if older := shapeOf(table.Name, definition); l.readings == 0 {
					older.Kind = lineage.Older
					l.add(older)
				}
			}
		}
	}
}

// Recall takes in DDL by its text alone.
func (l *Finder) Recall(d engine.Dictionary, s engine.Statement) {
	s.Dialect.Charset = ""
	summary := sqltext.Summarize(s.Text, sqltext.Dialect(s.Dialect), s.Database)
	l.enter(d, stream.Position{}, s.At)
	l.Learn(&change.Record{Op: change.DDL, Database: summary.Database, SQL: s.Text,
		Tables: summary.Tables, Renames: summary.Renames})
}

// Begin says which transaction the next records belong to.
func (l *Finder) Begin(d engine.Dictionary, txn stream.Transaction) {
	l.enter(d, txn.Begin, txn.End())
	// Any other DDL stands alone.
	l.emptySelect = (txn.Ending == stream.Committed || txn.Ending == stream.Unsafe) && !txn.Holds.Any(stream.HoldsRows)
}

func (l *Finder) enter(d engine.Dictionary, begin, end stream.Position) {
	l.definitions, l.end, l.created, l.last, l.whole = d, end, change.TableName{}, rowKind{}, ""
	l.emptySelect = false
	begin.AppendKey(l.at[:0])
}

// Learn takes in a record that has not been masked.
func (l *Finder) Learn(r *change.Record) {
	switch {
	case r.IsRow():
		l.row(r)
	case r.Op == change.DDL, r.Op == change.Statement:
		for _, table := range r.Tables {
			l.describe(table)
			if r.Op == change.Statement && !l.Knows(table) && !holdsNoData(table) {
				// It may be a view that is older than the log.
				l.add(lineage.Fact{Kind: lineage.Writes, From: lineage.Column{Table: table}})
			}
		}
		for _, rename := range r.Renames {
			l.same(lineage.Column{Table: rename.From}, lineage.Column{Table: rename.To})
		}
		s := statement{Finder: l, text: r.SQL, tables: r.Tables, home: r.Database}
		s.dialect = sqltext.GuessDialect(r.SQL)
		if database, logged := r.Context.Get("database"); logged {
			s.home = database.Value
		}
		if r.Op == change.DDL {
			s.definition()
		} else if mayCopy(r.SQL) {
			s.data(parse(s.text, s.dialect))
		}
	}
}

func (l *Finder) row(r *change.Record) {
	table := change.TableName{Database: r.Database, Table: r.Table}
	if r.SQL == "" && r.Op == change.Update && !r.Unresolved {
		l.equalValues(table, r)
	}
	kind := rowKind{table, r.Op, r.SQL, len(r.Written)}
	if kind == l.last {
		return
	}
	l.last = kind
	if !r.Repeats(l.whole) {
		l.whole = r.SQL
	}
	if l.describe(table) == nil {
		l.add(lineage.Fact{Kind: lineage.Has, To: lineage.Column{Table: table}})
	}
	s := statement{Finder: l, text: l.whole, logged: table, alone: len(r.Written) < 2}
	if r.Op != change.Delete && mayCopy(s.text) {
		s.dialect = sqltext.GuessDialect(s.text)
		s.rows()
	}
	if first := slices.Index(r.Written, table); first > 0 && !s.explained {
		l.sideEffect(table, r.Op, r.Written[:first])
	}
	if r.Op == change.Insert && r.SQL == "" && !slices.EqualFunc(l.blind[table], r.After, sameName) {
		l.fill(table, r.After)
	}
	if r.Op == change.Update && r.SQL == "" && !l.LacksStatements {
		l.add(lineage.Fact{Kind: lineage.Filled, To: lineage.Column{Table: table}})
	}
	if table == l.created {
		l.created = change.TableName{}
		if !s.explained {
			l.selectedFromAnywhere(table)
		}
	}
}

func sameName(a, b change.Field) bool { return a.Name == b.Name }

func (l *Finder) fill(table change.TableName, row change.Row) {
	fact, names := lineage.Fact{Kind: lineage.Filled, To: lineage.Column{Table: table}}, make(change.Row, len(row))
	for i, field := range row {
		names[i].Name = field.Name
		fact.Columns += strings.ToLower(field.Name) + "\x00"
	}
	l.blind[table] = names
	l.add(fact)
}

// equalValues takes a column that an update made equal to another for a copy of that.
func (l *Finder) equalValues(table change.TableName, r *change.Record) {
	for i, to := range r.After {
		if len(to.Value) < lineage.ShortestCopy || i < len(r.Before) && r.Before[i] == to {
			continue
		}
		for _, from := range r.Before {
			if from.Value == to.Value {
				l.copies(lineage.Column{Table: table, Name: strings.ToLower(from.Name)},
					lineage.Column{Table: table, Name: strings.ToLower(to.Name)})
			}
		}
	}
}

// sideEffect takes a row that a statement on other tables has written, as through a trigger.
func (l *Finder) sideEffect(table change.TableName, op change.Op, causes []change.TableName) {
	l.add(lineage.Fact{Kind: lineage.Writes, From: lineage.Column{Table: causes[0]}, To: lineage.Column{Table: table}})
	definition := l.describe(table)
	explains := func(cause change.TableName) bool {
		cascades := func(key engine.ForeignKey) bool {
			return key.Parent == cause && (key.OnDelete != engine.Restrict || key.OnUpdate != engine.Restrict)
		}
		return l.Holds(lineage.Fact{
			Kind: lineage.Triggers, From: lineage.Column{Table: cause}, To: lineage.Column{Table: table},
		}) ||
			op == change.Update && definition != nil && slices.ContainsFunc(definition.ForeignKeys, cascades)
	}
	if op == change.Delete || len(originalsOf(table)) > 0 || slices.ContainsFunc(causes, explains) {
		return
	}
	for _, cause := range causes {
		l.guess(cause, table)
	}
}

// selectedFromAnywhere takes a CREATE TABLE .. SELECT whose query the log lacks.
func (l *Finder) selectedFromAnywhere(table change.TableName) {
	if definition := l.describe(table); definition != nil {
		columns := shapeOf(table, definition).Columns
		if twin := l.FirstWith(columns); twin != table {
			l.copies(lineage.Column{Table: twin}, lineage.Column{Table: table})
			l.add(lineage.Fact{Kind: lineage.Filled, To: lineage.Column{Table: table}, Columns: columns})
			return
		}
	}
	l.guess(lineage.Anywhere, table)
}

// guess lets each column of a table hold those of another that its type can.
func (l *Finder) guess(from, to change.TableName) {
	if from != lineage.Anywhere {
		l.copies(lineage.Column{Table: from}, lineage.Column{Table: to})
	}
	definition := l.describe(to)
	if definition == nil {
		l.copies(lineage.Column{Table: from, Name: lineage.Any}, lineage.Column{Table: to, Name: lineage.Any})
		return
	}
	for _, c := range definition.Columns {
		l.copies(lineage.Column{Table: from, Name: originFor(definition, c)},
			lineage.Column{Table: to, Name: strings.ToLower(c.Name)})
	}
}

// originFor returns what stands for the columns whose values one can hold.
func originFor(table *engine.Table, c engine.Column) string {
	if c.Type == "bigint" && !slices.Contains(table.PrimaryKey, c.Name) { // A long number may come as text.
		return lineage.Any
	}
	return lineage.StandIn(familyOf(c))
}

// describe returns a table's definition after the transaction, or nil, and notes it.
func (l *Finder) describe(table change.TableName) *engine.Table {
	candidates := l.definitions.Candidates(table, l.end)
	if len(candidates) == 0 {
		return nil
	}
	for _, definition := range candidates {
		if v := (version{table, definition}); !l.shown[v] {
			l.shown[v] = true
			l.define(table, definition)
		}
	}
	return candidates[0]
}

func (l *Finder) define(table change.TableName, definition *engine.Table) {
	l.add(shapeOf(table, definition))
	for _, key := range definition.ForeignKeys {
		for i, parent := range key.ParentColumns[:min(len(key.ParentColumns), len(key.Columns))] {
			l.copies(lineage.Column{Table: key.Parent, Name: strings.ToLower(parent)},
				lineage.Column{Table: table, Name: strings.ToLower(key.Columns[i])})
		}
	}
}

func shapeOf(table change.TableName, definition *engine.Table) lineage.Fact {
	var names, families []byte
	for _, c := range definition.Columns {
		names, families = append(append(names, strings.ToLower(c.Name)...), 0), append(families, familyOf(c))
	}
	return lineage.Fact{
		Kind: lineage.Has, To: lineage.Column{Table: table}, Columns: string(names), Families: string(families),
	}
}

func familyOf(c engine.Column) byte {
	switch c.Type {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "decimal", "float", "double", "bit":
		return lineage.NumberFamily
	case "year", "date", "time", "datetime", "timestamp":
		return lineage.TimeFamily
	}
	return lineage.TextFamily
}

// shadowNames are those that pt-online-schema-change, gh-ost, Spirit and LHM give to a table's copies.
var shadowNames = []*regexp.Regexp{
	regexp.MustCompile(`^_(.+)_(?:new|old|gho|del)$`),
	regexp.MustCompile(`^_(.+)_\d{14}_del$`),
	regexp.MustCompile(`^lhmn_(.+)$`),
}

// originalsOf returns the tables of which one may be an online schema change's copy.
func originalsOf(table change.TableName) (originals []change.TableName) {
	for _, pattern := range shadowNames {
		if match := pattern.FindStringSubmatch(table.Table); match != nil {
			// Underscores are added until the name is free.
			for name, more := match[1], true; more && name != ""; name, more = strings.CutPrefix(name, "_") {
				originals = append(originals, change.TableName{Database: table.Database, Table: name})
			}
		}
	}
	return originals
}

// same notes two names of one thing.
func (l *Finder) same(a, b lineage.Column) {
	l.copies(a, b)
	l.copies(b, a)
}

func (l *Finder) copies(from, to lineage.Column) {
	if from != to || from.Name == lineage.Any {
		l.add(lineage.Fact{Kind: lineage.Copies, From: from, To: to})
	}
}

func (l *Finder) add(fact lineage.Fact) {
	table := fact.To.Table
	isNew := !l.Holds(fact) && !l.Knows(table)
	l.Add(lineage.Entry{Fact: fact, At: l.at})
	if !isNew {
		return
	}
	// An online schema change's copy goes by its name, as the rename that proves what it is comes last.
	for _, original := range originalsOf(table) {
		l.same(lineage.Column{Table: original}, lineage.Column{Table: table})
	}
}
