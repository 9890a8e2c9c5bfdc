package sqltext

import "strings"

// Class is what a statement does, as far as its first words tell.
type Class uint8

// The classes of statement.
const (
	Other      Class = iota
	Data             // INSERT, UPDATE, DELETE, REPLACE, LOAD, SELECT f(), DO, WITH, CALL
	Definition       // DDL on anything but accounts; also OPTIMIZE, ANALYZE, REPAIR and FLUSH
	Account          // users, roles, grants, passwords and FLUSH PRIVILEGES
	Begin
	Commit
	Rollback
	Savepoint
	RollbackTo
	XAStart
	XAEnd
	XACommit
	XARollback
)

// Classify looks at the first words only, and does not allocate.
func Classify(text string, d Dialect) Class {
	p := newStatementParser(text, d)
	return classify(p)
}

// newStatementParser also steps over MariaDB's ANALYZE, which runs the statement after it.
func newStatementParser(text string, d Dialect) Parser {
	p := NewParser(text, d)
	if ahead := p; d.MariaDB && ahead.Accept("ANALYZE") {
		if ahead.Accept("FORMAT", "=") {
			ahead.Next()
		}
		if startsData(ahead.Token) {
			return ahead
		}
	}
	return p
}

func startsData(t Token) bool {
	return t.IsAny("INSERT", "UPDATE", "DELETE", "REPLACE", "LOAD", "SELECT", "DO", "WITH", "CALL", "(")
}

func classify(p Parser) Class {
	switch {
	case p.Accept("BEGIN"):
		return pick(p.Is("NOT"), Data, Begin) // BEGIN NOT ATOMIC opens a compound statement.
	case p.Is("COMMIT"):
		return Commit
	case startsData(p.Token):
		return Data
	case p.Accept("ROLLBACK"):
		p.Accept("WORK")
		return pick(p.Is("TO"), RollbackTo, Rollback)
	case p.Is("SAVEPOINT"):
		return Savepoint
	case p.Accept("START", "TRANSACTION"):
		return Begin
	case p.Accept("XA"):
		return classifyXA(p.Token)
	case p.AcceptAny("CREATE", "ALTER", "DROP", "RENAME"):
		p.Accept("OR", "REPLACE")
		return pick(p.IsAny("USER", "ROLE"), Account, Definition)
	case p.IsAny("GRANT", "REVOKE"), p.Accept("SET", "PASSWORD"), p.Accept("SET", "DEFAULT", "ROLE"):
		return Account
	case p.Accept("FLUSH"):
		return pick(p.SkipTo("PRIVILEGES", "TABLE", "TABLES") && p.Is("PRIVILEGES"), Account, Definition)
	case p.IsAny("TRUNCATE", "OPTIMIZE", "ANALYZE", "REPAIR"):
		return Definition
	}
	return Other
}

func classifyXA(t Token) Class {
	switch {
	case t.IsAny("START", "BEGIN"):
		return XAStart
	case t.Is("END"):
		return XAEnd
	case t.Is("COMMIT"):
		return XACommit
	case t.Is("ROLLBACK"):
		return XARollback
	}
	return Other
}

func pick(condition bool, yes, no Class) Class {
	if condition {
		return yes
	}
	return no
}

// Head is all that precedes the name in a statement that defines something.
type Head struct {
	// Verb and Object are in upper case and singular. A SCHEMA is a DATABASE.
	Verb, Object                 string
	OrReplace, Temporary, Unique bool
	// Conditional stands for IF EXISTS or IF NOT EXISTS.
	Conditional bool
	// definer is at the account after DEFINER =, if there is one.
	definer *Parser
	// objectAt is the offset of the word for the object.
	objectAt int
}

// Head consumes the verb, the kind of object and the words around it.
func (p *Parser) Head() Head {
	h := Head{Verb: strings.ToUpper(p.Text)}
	p.Next()
	for p.acceptModifier(&h) {
		continue
	}
	h.objectAt = p.Start
	switch {
	case p.AcceptAny("TABLE", "TABLES"), h.Verb == "TRUNCATE":
		h.Object = "TABLE"
	case p.Accept("SCHEMA"):
		h.Object = "DATABASE"
	case p.Kind == Word && h.Verb != "FLUSH":
		h.Object = strings.ToUpper(p.Text)
		p.Next()
		if h.Object == "PACKAGE" {
			p.Accept("BODY")
		}
	}
	h.Conditional = p.Accept("IF", "EXISTS") || p.Accept("IF", "NOT", "EXISTS")
	return h
}

func (p *Parser) acceptModifier(h *Head) bool {
	switch {
	case h.Verb == "TRUNCATE": // What follows may be a table called online.
		return false
	case p.Accept("OR", "REPLACE"):
		h.OrReplace = true
	case p.Accept("TEMPORARY"):
		h.Temporary = true
	case p.Accept("UNIQUE"):
		h.Unique = true
	case p.Accept("DEFINER", "="):
		definer := *p
		h.definer = &definer
		p.account()
	case p.Accept("ALGORITHM", "="), p.Accept("SQL", "SECURITY"):
		p.Next()
	default:
		return p.AcceptAny("ONLINE", "OFFLINE", "IGNORE", "FULLTEXT", "SPATIAL", "VECTOR", "AGGREGATE",
			"UNDO", "LOCAL", "NO_WRITE_TO_BINLOG") || p.Accept("JSON", "RELATIONAL") ||
			p.AcceptAny("JSON", "DUALITY")
	}
	return true
}
