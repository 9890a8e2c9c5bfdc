package sqllineage

import (
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dictionary"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// statement is the state of reading one for what it copies.
type statement struct {
	*Finder
	text    string
	dialect sqltext.Dialect
	// tables are those that it is known to name. home is its default database, if that is known.
	tables []change.TableName
	home   string
	// owner is the table of a trigger, or a routine. Variables count as its columns.
	owner change.TableName
	// logged is the table of the rows that the text came with, and alone says that it wrote no other.
	logged change.TableName
	alone  bool
	// explained says that the text tells how that table was written.
	explained bool
}

// mayCopy spares the reading of a plain INSERT, which may be long.
func mayCopy(sql string) bool {
	sql = strings.ToLower(sql)
	return strings.Contains(sql, "update") || strings.Contains(sql, "select") || strings.Contains(sql, "table")
}

// setsLiterals spares the reading of the commonest UPDATE, whose columns get only literals and their own values.
func setsLiterals(p sqltext.Parser) bool {
	if !p.Is("UPDATE") {
		return false
	}
	for p.SkipTo("SET"); p.IsAny("SET", ","); {
		p.Next()
		column := p.Text
		p.Next()
		if !p.Is("=") {
			return false
		}
		for ; p.Kind != sqltext.End && !p.IsAny(",", "WHERE"); p.Next() {
			named := p.Kind == sqltext.Word || p.Kind == sqltext.Name || p.Kind == sqltext.AtName
			if named && p.Text != column || p.Is("(") {
				return false
			}
		}
	}
	return true
}

// rows reads the statement that came with some.
func (s *statement) rows() {
	p := sqltext.NewParser(s.text, s.dialect)
	if s.alone && setsLiterals(p) {
		return
	}
	if !p.Is("CREATE") {
		s.data(parse(s.text, s.dialect))
		return
	}
	p.Head()
	if target := s.target(&p); target == s.logged {
		s.explained = s.create(target, readTerms(&p, 0))
	}
}

func (s *statement) definition() {
	p := sqltext.NewParser(s.text, s.dialect)
	head := p.Head()
	if head.Verb != "CREATE" && head.Verb != "ALTER" {
		return
	}
	target := s.target(&p)
	rest := readTerms(&p, 0)
	switch head.Object {
	case "TABLE":
		s.derived(target, rest.before("select"))
		if head.Verb == "ALTER" {
			s.alter(target, rest)
		} else if !s.create(target, rest) {
			s.created = target
			s.add(lineage.Fact{Kind: lineage.Created, To: lineage.Column{Table: target}})
			if definition := s.describe(target); definition != nil && s.emptySelect {
				s.add(lineage.Fact{
					Kind: lineage.Selected, To: lineage.Column{Table: target},
					Columns: shapeOf(target, definition).Columns,
				})
			}
		}
	case "VIEW":
		s.view(target, rest)
	case "TRIGGER":
		if len(s.tables) > 0 {
			s.program(s.tables[0], lineage.Triggers, rest.after("row"))
		}
	case "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE":
		s.program(target, lineage.Writes, rest)
	}
}

// create reports whether the statement makes its table from others.
func (s *statement) create(table change.TableName, rest terms) bool {
	if rest.is(0, "(") && rest[0].inner.is(0, "like") {
		rest = rest[0].inner
	}
	if rest.is(0, "like") {
		for _, source := range s.tableAt(rest[1:]) {
			s.copies(lineage.Column{Table: source}, lineage.Column{Table: table})
		}
		return true
	}
	for i := range rest {
		if rest.is(i, "select", "table") || rest.is(i, "with") && !rest.is(i+1, "system") || rest.isArm(i) {
			s.copy(table, nil, rest[i:])
			return true
		}
	}
	return false
}

func (s *statement) alter(table change.TableName, rest terms) {
	renamed := dictionary.RenamedColumns(s.text)
	for _, from := range slices.Sorted(maps.Keys(renamed)) {
		s.same(lineage.Column{Table: table, Name: strings.ToLower(from)},
			lineage.Column{Table: table, Name: strings.ToLower(renamed[from])})
	}
	// A partition is exchanged with a table, or converted from or to one.
	for _, other := range s.tableAt(rest.after("table")) {
		s.same(lineage.Column{Table: table}, lineage.Column{Table: other})
	}
}

// derived notes the columns that are generated from others, or default to them.
func (l *Finder) derived(table change.TableName, list terms) {
	for _, clause := range list.split(",") {
		clause = clause.without("add", "modify", "alter", "change", "column", "if", "not", "exists")
		if open := clause.index("("); clause.is(0, "(", "create") && open < len(clause) {
			l.derived(table, clause[open].inner)
			continue
		}
		expression := clause.after("as", "default").before("comment", "after", "check", "references", "on")
		if clause.index("as") < len(clause) {
			expression = expression[:min(1, len(expression))]
		}
		for _, from := range expression.names() {
			// In CHANGE, the name is the old one, which stands for the new.
			l.copies(lineage.Column{Table: table, Name: from},
				lineage.Column{Table: table, Name: clause[:1].lastName()})
		}
	}
}

func (s *statement) view(view change.TableName, rest terms) {
	var columns []string
	if rest.is(0, "(") {
		columns = rest[0].inner.names()
	}
	s.add(lineage.Fact{Kind: lineage.Has, To: lineage.Column{Table: view}})
	s.copy(view, columns, rest.after("as"))
	for _, table := range s.sources(rest.after("as")) {
		s.add(lineage.Fact{Kind: lineage.Writes, From: lineage.Column{Table: view}, To: lineage.Column{Table: table}})
	}
}

// program reads the body of a trigger or a routine.
func (s *statement) program(owner change.TableName, writes lineage.Kind, body terms) {
	s.owner = owner
	for _, part := range body.split(";") {
		s.data(part)
	}
	program := sqltext.ReadProgram(s.textOf(body), s.dialect, s.home)
	for _, step := range program.Steps {
		for _, table := range step.Written {
			s.add(lineage.Fact{
				Kind: writes, From: lineage.Column{Table: owner},
				To: lineage.Column{Table: s.definitions.Stored(table)},
			})
		}
	}
}

// cursor stands for the columns of any of a program's cursors.
const cursor = "(cursor)"

// data reads the first statement among some terms. In a program, IF and the like may precede it.
func (s *statement) data(list terms) {
	for i := range list {
		rest := list[i+1:]
		switch {
		case list.is(i, "insert", "replace") && !rest.is(0, "("):
			s.insert(rest.without("low_priority", "high_priority", "delayed", "ignore", "into"))
		case list.is(i, "update"):
			s.update(list[i:])
		case s.owner == lineage.Anywhere:
			continue
		case list.is(i, "set") && !rest.is(0, "(") && !list.is(i-1, "character"):
			s.assign([]change.TableName{s.owner}, rest, s.sources(rest))
		case list.is(i, "select"):
			s.into(list[i:], rest.after("into").before("from").names())
		case list.is(i, "declare") && rest.is(1, "cursor"):
			s.into(rest.after("for"), []string{cursor})
		case list.is(i, "fetch"):
			s.feed([]change.TableName{s.owner}, []string{cursor}, s.owner, rest.after("into").names()...)
		case list.is(i, "declare") && rest.index("default") < len(rest):
			s.feed(s.sources(rest), rest.after("default").names(), s.owner, rest[:1].lastName())
		default:
			continue
		}
		return
	}
}

// into lets variables hold what a query returns.
func (s *statement) into(query terms, variables []string) {
	for _, arm := range query.arms() {
		for i, item := range arm {
			names, to := item.names(), variables
			if item.isStar() {
				names = []string{lineage.Any}
			} else if len(arm) == len(variables) {
				to = variables[i : i+1]
			}
			s.feed(s.sources(query), names, s.owner, to...)
		}
	}
}

func (s *statement) insert(list terms) {
	p := sqltext.NewParser(s.textOf(list), s.dialect)
	table := s.target(&p)
	for list = list[min(1, len(list)):]; list.is(0, ".", "partition"); {
		list = list[min(2, len(list)):]
	}
	query, updates := list, terms(nil)
	if at := list.index("duplicate"); list.is(at-1, "on") && list.is(at+1, "key") {
		query, updates = list[:at-1], list[at:].after("update")
	}
	s.explained = table == s.logged
	if s.alone && !s.explained { // It went through a view.
		for _, source := range s.sources(query) {
			s.guess(source, s.logged)
		}
		return
	}
	columns := s.visibleColumns(table)
	if query.is(0, "(") && !query.isArm(0) {
		columns, query = query[0].inner.names(), query[1:]
	}
	switch tables := []change.TableName{table}; {
	case query.is(0, "set"):
		s.assign(tables, query[1:], s.sources(query))
	case len(columns) == 0:
		for _, source := range s.sources(query) {
			s.guess(source, table)
		}
	default:
		s.copy(table, columns, query)
	}
	s.assign([]change.TableName{table}, updates, append(s.sources(query), table))
}

func (s *statement) update(list terms) {
	assignments := list.after("set").before("where", "order", "limit")
	readsAnother := func(assignment terms) bool {
		column := assignment.before("=").lastName()
		return slices.ContainsFunc(assignment.after("=").names(), func(name string) bool { return name != column })
	}
	if s.alone && !slices.ContainsFunc(assignments.split(","), readsAnother) {
		return
	}
	var targets []change.TableName
	for _, step := range sqltext.ReadProgram(s.textOf(list), s.dialect, "").Steps {
		for _, name := range step.Written {
			targets = append(targets, s.resolve(name)...)
		}
	}
	s.explained = slices.Contains(targets, s.logged)
	if s.alone && !s.explained { // It went through a view.
		for _, source := range s.sources(list) {
			s.guess(source, s.logged)
		}
	}
	// A name may stand for any column of a derived table.
	var derived []string
	for _, t := range list.before("set") {
		if t.inner.has("select") {
			derived = append(derived, t.inner.names()...)
		}
	}
	s.assign(targets, assignments, s.sources(list), derived...)
}

// assign reads a SET list. Whatever reads a column may also read some others.
func (s *statement) assign(targets []change.TableName, list terms, sources []change.TableName, others ...string) {
	for _, assignment := range list.split(",") {
		column, names := assignment.before(":", "=").lastName(), assignment.after("=").names()
		for _, table := range targets {
			if len(names) > 0 && (len(targets) == 1 || s.mayHave(table, column)) {
				s.feed(sources, append(names, others...), table, column)
			}
		}
	}
}
