package dictionary

import (
	"cmp"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// element reads one item of CREATE TABLE's list, or what follows ALTER TABLE's ADD.
func (r *reader) element(a *alteration, conditional bool) {
	switch {
	case r.IsAny("CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "KEY", "INDEX", "FULLTEXT", "SPATIAL"),
		r.Is("VECTOR") && r.startsVectorIndex():
		r.constraint(a)
	case r.Is("PERIOD") && r.Peek().IsAny("FOR", "IF"):
		r.period(a)
	default:
		a.columns = append(a.columns, r.columnClause(a, columnClause{conditional: conditional}))
	}
}

func (r *reader) startsVectorIndex() bool {
	return r.Dialect().MariaDB && r.Peek().IsAny("INDEX", "KEY", "(")
}

func (r *reader) period(a *alteration) {
	r.Next()
	r.conditional()
	r.expect("FOR")
	system := r.Is("SYSTEM_TIME")
	p := period{name: r.name()}
	r.expect("(")
	p.start = r.name()
	r.expect(",")
	p.end = r.name()
	r.expect(")")
	if !system {
		a.period = p
	}
}

// columnClause reads a column's name and all that follows it.
func (r *reader) columnClause(a *alteration, c columnClause) columnClause {
	c.Name = r.columnName()
	if r.Is("SERIAL") {
		a.keys = append(a.keys, c.ownKey(index{unique: true}))
	}
	start := r.Parser
	c.Declared.AutoIncrement = r.Is("SERIAL")
	r.dataType(&c.columnSpec)
	written := r.Since(start)
	for r.inItem() && !r.Is("PARTITION") {
		start = r.Parser
		r.declaration(&c.columnSpec)
		switch {
		case r.keyAttribute(a, &c), r.placeAttribute(&c):
			continue
		case !r.valueAttribute(&c.columnSpec) && !r.generatedAttribute(a, &c):
			r.Skip()
		}
		written += start.Gap() + r.Since(start)
	}
	c.Declared.SQL, c.Declared.SQLMode = strings.Clone(written), r.Dialect().SQLMode
	c.settleDeclaration(r.Dialect(), a)
	return c
}

// valueAttribute reads an attribute that bears on how a value is decoded.
func (r *reader) valueAttribute(c *columnSpec) bool {
	switch {
	case r.charsetClause(&c.Charset, &c.collate):
	case r.Accept("BINARY"):
		c.collate = "bin"
	case r.Accept("UNSIGNED"):
		c.Unsigned = true
	case r.Accept("ZEROFILL"):
		c.Unsigned, c.Zerofill = true, true
	case r.Accept("ASCII"):
		c.Charset = "latin1"
	case r.Accept("UNICODE"):
		c.Charset = "ucs2"
	case r.Accept("BYTE"):
		c.Charset = "binary"
	case r.Accept("INVISIBLE"):
		c.Invisible = true
	case r.AcceptAny("DEFAULT", "="), r.Accept("VALUE", "FOR"):
		// The next word could be a function or a column that is spelled like an attribute.
		if !r.Is("NEXT") && r.inItem() {
			r.Skip()
		}
	default:
		return false
	}
	return true
}

func (r *reader) keyAttribute(a *alteration, c *columnClause) bool {
	switch {
	case r.Accept("UNIQUE"), r.Accept("SERIAL", "DEFAULT", "VALUE"):
		r.Accept("KEY")
		a.keys = append(a.keys, c.ownKey(index{unique: true}))
	case r.Accept("PRIMARY", "KEY"), r.Accept("KEY"):
		a.keys = append(a.keys, c.ownKey(index{name: primary}))
	case r.IsAny("CONSTRAINT", "REFERENCES"):
		key := engine.ForeignKey{Name: r.constraintName(), Columns: []string{c.Name}}
		// Until version 9, MySQL reads a column's own REFERENCES and forgets it.
		if r.Is("REFERENCES") {
			r.references(&key)
			if d := r.Dialect(); d.MariaDB || d.MySQLSince(90000) {
				a.foreignKeys = append(a.foreignKeys, foreignKeyClause{ForeignKey: key, conditional: c.conditional})
			}
		}
	default:
		return false
	}
	return true
}

func (r *reader) generatedAttribute(a *alteration, c *columnClause) bool {
	switch {
	case r.Accept("AS"):
		c.Generated = true
		if r.Accept("ROW", "END") {
			a.rowEnd = c.Name
		}
	case r.Accept("WITH", "SYSTEM", "VERSIONING"):
		a.addsVersioning = true
	default:
		return false
	}
	return true
}

func (r *reader) placeAttribute(c *columnClause) bool {
	switch {
	case r.Accept("FIRST"):
		c.first = true
	case r.Accept("AFTER"):
		c.after = r.name()
	default:
		return false
	}
	return true
}

func (r *reader) constraintName() string {
	if !r.Accept("CONSTRAINT") {
		return ""
	}
	r.conditional()
	if r.IsAny("PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "REFERENCES") {
		return ""
	}
	return r.name()
}

func (r *reader) constraint(a *alteration) {
	name := r.constraintName()
	switch {
	case r.Is("CHECK"):
	case r.Accept("FOREIGN", "KEY"):
		key := foreignKeyClause{conditional: r.conditional()}
		key.indexName = cmp.Or(name, r.indexName())
		key.Name = name
		if r.Dialect().MariaDB {
			key.Name = key.indexName
		}
		key.Columns = r.keyColumns()
		r.references(&key.ForeignKey)
		a.foreignKeys = append(a.foreignKeys, key)
	default:
		key := keyClause{index: index{unique: r.Is("UNIQUE")}}
		if r.Is("PRIMARY") {
			key.name = primary
		} else if r.IsAny("FULLTEXT", "SPATIAL", "VECTOR") {
			key.special = strings.ToUpper(r.Text)
		}
		r.Next()
		r.AcceptAny("KEY", "INDEX")
		key.conditional = r.conditional()
		key.name = cmp.Or(key.name, r.indexName(), name)
		r.indexBody(&key.index)
		a.keys = append(a.keys, key)
	}
	r.skipItem()
}

func (r *reader) indexName() string {
	if r.IsAny("(", "USING") {
		return ""
	}
	return r.name()
}

// indexBody reads the parts of an index and the options on either side of them.
func (r *reader) indexBody(i *index) {
	for r.inItem() && !r.Is("PARTITION") {
		switch {
		case r.Accept("HASH"):
			i.hash = true
		case r.Is("(") && i.parts == nil:
			r.list(func() { r.keyPart(i) })
		default:
			r.Skip()
		}
	}
}

func (r *reader) keyPart(i *index) {
	var part keyPart
	if r.Is("(") {
		i.hidden++
	} else {
		part.column = r.name()
		if r.Accept("(") {
			part.prefix = r.number()
			r.expect(")")
		}
	}
	part.descending = r.Is("DESC")
	i.parts = append(i.parts, part)
	r.skipItem()
}

func (r *reader) keyColumns() []string {
	var i index
	r.list(func() { r.keyPart(&i) })
	return i.columns()
}

func (r *reader) references(key *engine.ForeignKey) {
	r.expect("REFERENCES")
	key.Parent = r.tableName(r.table.Database)
	if r.Is("(") {
		key.ParentColumns = r.keyColumns()
	}
	for {
		switch {
		case r.Accept("MATCH"):
			r.Next()
		case r.Accept("ON", "DELETE"):
			key.OnDelete = action(&r.Parser)
		case r.Accept("ON", "UPDATE"):
			key.OnUpdate = action(&r.Parser)
		default:
			return
		}
	}
}

func action(p *sqltext.Parser) engine.Action {
	switch {
	case p.Accept("CASCADE"):
		return engine.Cascade
	case p.Accept("SET", "NULL"):
		return engine.SetNull
	}
	// InnoDB treats SET DEFAULT as RESTRICT.
	_ = p.Accept("RESTRICT") || p.Accept("NO", "ACTION") || p.Accept("SET", "DEFAULT")
	return engine.Restrict
}
