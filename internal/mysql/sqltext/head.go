package sqltext

import "strings"

// Head is all that precedes the name in a statement that defines something.
type Head struct {
	// Verb and Object are in upper case and singular. A SCHEMA is a DATABASE.
	Verb, Object                 string
	OrReplace, Temporary, Unique bool
	// Ignore marks ALTER IGNORE, and IndexKind is FULLTEXT, SPATIAL or VECTOR.
	Ignore    bool
	IndexKind string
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
	case p.Accept("IGNORE"):
		h.Ignore = true
	case p.IsAny("FULLTEXT", "SPATIAL", "VECTOR"):
		h.IndexKind = strings.ToUpper(p.Text)
		p.Next()
	case p.Accept("DEFINER", "="):
		definer := *p
		h.definer = &definer
		p.account()
	case p.Accept("ALGORITHM", "="), p.Accept("SQL", "SECURITY"):
		p.Next()
	default:
		return p.AcceptAny("ONLINE", "OFFLINE", "AGGREGATE", "UNDO", "LOCAL", "NO_WRITE_TO_BINLOG") ||
			p.Accept("JSON", "RELATIONAL") || p.AcceptAny("JSON", "DUALITY")
	}
	return true
}
