package dictionary

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// step is the application of one statement. Its changes are recorded together at the
// end, so that a name has one version for it however often a RENAME uses the name.
type step struct {
	*reader
	catalog   *catalog
	statement *engine.Statement
	moment    moment
	head      sqltext.Head
	pending   map[change.TableName]*version
}

// DefinesTables reports whether the statement bears on a dictionary.
func DefinesTables(s engine.Statement) bool {
	s.Dialect.Charset = ""
	p := sqltext.NewParser(s.Text, sqltext.Dialect(s.Dialect))
	if !p.IsAny("CREATE", "ALTER", "DROP", "RENAME") {
		return false
	}
	switch head := p.Head(); head.Object {
	case "TABLE", "INDEX", "DATABASE":
		return true
	case "SEQUENCE":
		return head.Verb != "ALTER"
	}
	return false
}

func (c *catalog) track(statement *engine.Statement, m moment) {
	s := step{
		reader:  newReader(statement.Text, sqltext.Dialect(statement.Dialect), statement.Database, c.fold),
		catalog: c, statement: statement, moment: m, pending: map[change.TableName]*version{},
	}
	s.head, s.defaultCollations = s.Head(), defaultCollations(statement.DefaultCollations)
	switch {
	case s.head.Object == "DATABASE":
		s.trackDatabase()
	case statement.Failed:
		s.giveUp(errors.New("it failed part of the way through"))
	case s.head.Object == "INDEX":
		s.alter(s.indexStatement(s.head))
	case s.head.Verb == "CREATE":
		s.create()
	case s.head.Verb == "ALTER":
		s.table = s.tableName(s.database)
		s.alter(s.alteration())
	case s.head.Verb == "DROP":
		s.drop()
	default:
		s.renameAll()
	}
	if s.err != nil && s.head.Object != "DATABASE" && len(s.pending) == 0 {
		s.giveUp(s.err)
	}
	for _, v := range s.pending {
		c.record(v)
	}
}

func (s *step) current(name change.TableName) version {
	if v := s.pending[name]; v != nil {
		return *v
	}
	return s.catalog.version(name, now)
}

// replace gives a name a version that owes nothing to an earlier one.
func (s *step) replace(name change.TableName, e existence) *version {
	s.pending[name] = &version{moment: s.moment, name: name, existence: e}
	return s.pending[name]
}

// derive gives a name a version that continues the current one of another name, or of its own.
func (s *step) derive(name, from change.TableName) *version {
	origin := s.current(from)
	v := origin
	if s.pending[from] == nil {
		v.origin, v.alteration, v.copied, v.lossy = s.catalog.lasting(origin), nil, false, false
	}
	v.moment, v.name, v.candidates = s.moment, name, nil
	s.pending[name] = &v
	return &v
}

// explain says why a version has no definition. It never quotes the statement, which may hold secrets.
func (s *step) explain(v *version, err error) {
	v.def = nil
	v.reason = fmt.Sprintf("cannot follow the %s %s that ends at %s: %v", s.head.Verb, s.head.Object, s.moment.at, err)
}

// giveUp leaves unresolved every table that the statement may have changed.
func (s *step) giveUp(err error) {
	names := sqltext.Summarize(s.statement.Text, sqltext.Dialect(s.statement.Dialect), s.database).Tables
	if s.head.Verb == "CREATE" {
		names = names[:min(len(names), 1)] // It only reads the others.
	}
	for _, name := range names {
		name = s.fold.table(name)
		if !s.head.Temporary && !s.shadowed(name) {
			s.explain(s.replace(name, unknown), err)
		}
	}
}

func (s *step) temporary(name change.TableName) temporaryName {
	return temporaryName{thread: s.statement.ThreadID, name: name}
}

// shadowed reports whether the name means a temporary table of the statement's connection.
func (s *step) shadowed(name change.TableName) bool {
	_, ok := s.catalog.temporaries[s.temporary(name)]
	return ok
}

func (s *step) databaseCharset() string {
	db := s.catalog.database(s.table.Database, now)
	// A MariaDB connection goes on using the character set that its default database had
	// when it chose it. One that is older than the change may have either.
	older := s.statement.ThreadID < db.alteredBy && s.catalog.restarted.before(db.moment)
	if older && s.Dialect().MariaDB && s.fold.database(s.database) == s.table.Database {
		return ""
	}
	return db.charset
}

// mayBeStale reports whether the statement's connection may have chosen its default database before
// another gave that its present character set. Nothing in the log says when it did.
func (s *step) mayBeStale() bool {
	db := s.catalog.database(s.table.Database, now)
	changedBy := cmp.Or(db.alteredBy, db.remadeBy)
	return !s.catalog.trusting && changedBy != 0 && changedBy != s.statement.ThreadID &&
		s.catalog.restarted.before(db.moment) &&
		s.Dialect().MariaDB && s.fold.database(s.database) == s.table.Database
}

func (s *step) trackDatabase() {
	c, name := s.catalog, s.fold.database(s.DatabaseName(s.head, s.database))
	old := c.database(name, now)
	var given, collate string
	for s.more() {
		if !s.charsetClause(&given, &collate) {
			s.Skip()
		}
	}
	s.trackCollation(name, given, collate, old.existence)
	db := databaseVersion{moment: s.moment, existence: present, charset: cmp.Or(given, inherited), emptied: s.moment}
	if db.charset == inherited {
		db.charset = canonicalCharset(s.statement.ServerCharset)
	}
	switch {
	case s.statement.Failed || s.err != nil:
		db = databaseVersion{moment: s.moment, emptied: old.emptied}
	case s.head.Verb == "DROP":
		db.existence, db.charset = absent, ""
	case s.head.Verb == "ALTER" && given != "" && db.charset != old.charset:
		db.emptied, db.alteredBy = old.emptied, s.statement.ThreadID
	case s.head.Verb != "CREATE", s.head.Conditional && old.existence != absent:
		return // Servers log IF NOT EXISTS even when it does nothing.
	case slices.ContainsFunc(c.databases[name], func(v databaseVersion) bool {
		return v.charset != "" && v.charset != db.charset
	}):
		db.remadeBy = s.statement.ThreadID
	}
	push(c, c.databases, name, db)
}
