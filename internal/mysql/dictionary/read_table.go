package dictionary

import (
	"errors"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

var errSelects = errors.New("its columns come from a SELECT, which the log does not spell out")

// creation reads what follows the name in CREATE TABLE or CREATE SEQUENCE. Creating
// is treated as altering an empty table.
func (r *reader) creation(head sqltext.Head, database defaults, presumed bool) (*definition, error) {
	if head.Object == "SEQUENCE" {
		return r.sequence()
	}
	if r.selects() {
		return nil, errSelects
	}
	a := r.newAlteration()
	r.list(func() { r.element(a, false) })
	for r.more() && !r.Is("PARTITION") {
		r.tableOption(a)
	}
	if r.err != nil {
		return nil, r.err
	}
	def := &definition{charset: database.charset, collation: database.collation}
	if presumed && (a.charset == "" || a.charset == inherited) {
		def.presumed, def.collation = database.charset, 0
	}
	return a.apply(def, database.charset)
}

// selects looks for the reserved words that begin a query, which no column's definition can hold.
func (r *reader) selects() bool {
	for ahead := r.Parser; !ahead.Done(); ahead.Next() {
		if ahead.IsAny("SELECT", "TABLE") || ahead.Is("VALUES") && ahead.Peek().IsAny("ROW", "(") {
			return true
		}
	}
	return false
}

// sequence returns the one row that MariaDB keeps for a sequence.
func (r *reader) sequence() (*definition, error) {
	if r.SkipTo("AS") {
		return nil, errors.New("the columns of a sequence with a type of its own are not known")
	}
	def := &definition{}
	for _, name := range strings.Fields("next_not_cached_value minimum_value maximum_value start_value " +
		"increment cache_size cycle_option cycle_count") {
		c := engine.Column{Name: name, Type: "bigint", Length: 21, Scale: -1, Unsigned: name == "cache_size"}
		if name == "cycle_option" {
			c.Type, c.Length, c.Unsigned = "tinyint", 1, true
		}
		def.columns = append(def.columns, c)
	}
	return def, r.err
}

func (r *reader) newAlteration() *alteration {
	return &alteration{table: r.table, dialect: r.Dialect(), defaultCollations: r.defaultCollations}
}

// tableOption consumes at least one token.
func (r *reader) tableOption(a *alteration) {
	switch {
	case r.charsetClause(&a.charset, &a.collate):
	case r.Accept("ENGINE"):
		r.Accept("=")
		name, _ := r.Value()
		a.engine = strings.ToLower(name)
	case r.Accept("WITH", "SYSTEM", "VERSIONING"):
		a.addsVersioning = true
	case r.AcceptAny("=", "TABLESPACE"): // The value could be spelled like an option.
		r.Accept("=")
		r.Skip()
	default:
		r.Skip()
	}
}

// alteration reads the clauses of ALTER TABLE.
func (r *reader) alteration() *alteration {
	a := r.newAlteration()
	r.SkipWait()
	for r.more() {
		// What is done to partitions comes last, and leaves the columns alone.
		if r.Is("PARTITION") || r.Peek().Is("PARTITION") && !r.Is(",") || r.Is("ORDER") {
			r.partitionClause(a)
			break
		}
		r.alterClause(a)
	}
	return a
}

func (r *reader) partitionClause(a *alteration) {
	if r.Accept("CONVERT", "PARTITION") && r.SkipTo("TABLE") {
		r.Next()
		a.splitsOff = r.tableName(r.database)
	}
}

func (r *reader) alterClause(a *alteration) {
	switch {
	case r.Accept("ADD"):
		r.addClause(a)
	case r.Accept("DROP"):
		r.dropClause(a)
	case r.IsAny("CHANGE", "MODIFY"):
		r.changeClause(a)
	case r.Accept("RENAME"):
		r.renameClause(a)
	case r.Accept("ALTER"):
		r.visibilityClause(a)
	case r.Accept("CONVERT", "TO"):
		r.charsetClause(&a.convertTo, &a.convertCollate)
		if r.Is("COLLATE") {
			r.charsetClause(&a.convertTo, &a.convertCollate)
		}
	case r.Accept("CONVERT", "TABLE"):
		a.absorbs = r.tableName(r.database)
		r.skipItem()
	default:
		r.tableOption(a)
	}
}

func (r *reader) addClause(a *alteration) {
	if r.Accept("SYSTEM", "VERSIONING") {
		a.addsVersioning = true
		return
	}
	column := r.Accept("COLUMN")
	conditional := r.conditional()
	switch {
	case r.Is("("):
		r.list(func() { r.element(a, conditional) })
	case column:
		a.columns = append(a.columns, r.columnClause(a, columnClause{conditional: conditional}))
	default:
		r.element(a, conditional)
	}
}

func (r *reader) dropClause(a *alteration) {
	switch {
	case r.Accept("PRIMARY", "KEY"):
		a.droppedKeys = append(a.droppedKeys, primary)
	case r.Accept("SYSTEM", "VERSIONING"):
		a.dropsVersioning = true
	case r.Is("PERIOD") && r.Peek().IsAny("FOR", "IF"), r.Is("CHECK"):
	case r.Accept("FOREIGN", "KEY"):
		r.conditional()
		a.droppedForeignKeys = append(a.droppedForeignKeys, r.columnName())
	case r.AcceptAny("INDEX", "KEY"):
		r.conditional()
		a.droppedKeys = append(a.droppedKeys, r.columnName())
	case r.Accept("CONSTRAINT"):
		r.conditional()
		a.droppedConstraints = append(a.droppedConstraints, r.name())
	default:
		r.Accept("COLUMN")
		a.drops = append(a.drops, renaming{conditional: r.conditional(), from: r.columnName()})
		r.AcceptAny("RESTRICT", "CASCADE")
		if r.inItem() && !r.IsAny("PARTITION", "REMOVE") {
			r.expected("the end of the DROP clause")
		}
	}
	r.skipItem()
}

func (r *reader) changeClause(a *alteration) {
	renames := r.Is("CHANGE")
	r.Next()
	r.Accept("COLUMN")
	c := columnClause{conditional: r.conditional()}
	if renames {
		c.old = r.columnName()
	}
	c = r.columnClause(a, c)
	if !renames {
		c.old = c.Name
	}
	a.columns = append(a.columns, c)
}

func (r *reader) renameClause(a *alteration) {
	list := &a.renames
	switch {
	case r.Accept("COLUMN"):
	case r.AcceptAny("INDEX", "KEY"):
		list = &a.keyRenames
	default:
		r.AcceptAny("TO", "AS", "=")
		a.newName = r.tableName(r.database)
		return
	}
	rename := renaming{conditional: r.conditional(), from: r.name()}
	r.expect("TO")
	rename.to = r.name()
	*list = append(*list, rename)
}

// visibilityClause reads ALTER COLUMN, INDEX, CHECK or CONSTRAINT.
func (r *reader) visibilityClause(a *alteration) {
	if !r.IsAny("INDEX", "KEY", "CHECK", "CONSTRAINT") {
		r.Accept("COLUMN")
		r.conditional()
		name := r.columnName()
		switch {
		case r.Accept("DROP", "DEFAULT"):
			a.defaults = append(a.defaults, newDefault{name, engine.Default{Kind: engine.DefaultUnknown}, ""})
		case !r.Accept("SET"):
		case r.IsAny("VISIBLE", "INVISIBLE"):
			a.visibilities = append(a.visibilities, visibility{column: name, invisible: r.Is("INVISIBLE")})
		case r.Is("DEFAULT"):
			start := r.Parser
			r.Next()
			value := readDefault(r.Parser)
			r.skipItem()
			a.defaults = append(a.defaults, newDefault{name, value, r.Since(start)})
		}
	}
	r.skipItem()
}

// indexStatement reads CREATE INDEX or DROP INDEX as the ALTER TABLE that it stands for.
func (r *reader) indexStatement(head sqltext.Head) *alteration {
	key := keyClause{conditional: head.Conditional}
	key.index = index{name: r.name(), unique: head.Unique, special: head.IndexKind}
	for r.more() && !r.Accept("ON") {
		key.hash = key.hash || r.Is("HASH")
		r.Skip()
	}
	r.table = r.tableName(r.database)
	a := r.newAlteration()
	if head.Verb == "DROP" || head.OrReplace {
		a.droppedKeys = []string{key.name}
	}
	if head.Verb == "CREATE" {
		r.indexBody(&key.index)
		a.keys = []keyClause{key}
	}
	return a
}
