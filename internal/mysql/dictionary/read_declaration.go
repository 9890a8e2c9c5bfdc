package dictionary

import (
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// declaration looks at the attribute that comes next, and consumes nothing.
func (r *reader) declaration(c *columnSpec) {
	switch p, declared := r.Parser, &c.Declared; {
	case p.Accept("NOT", "NULL"):
		declared.NotNull = true
	case p.Is("NULL"):
		c.saysNull = !declared.NotNull
	case p.Is("AUTO_INCREMENT"), p.Accept("SERIAL", "DEFAULT", "VALUE"):
		declared.AutoIncrement = true
	case p.Accept("ON", "UPDATE"):
		declared.Stamped = true
	case p.IsAny("STORED", "PERSISTENT"), p.Accept("AS", "ROW"):
		c.saysStored = true
	case p.Accept("DEFAULT"):
		declared.Default = readDefault(p)
	}
}

func readDefault(p sqltext.Parser) (d engine.Default) {
	if p.Is("-") {
		d.Literal = "-"
	}
	p.AcceptAny("-", "+")
	switch raw, isBytes := p.Bytes(); {
	case p.Kind == sqltext.Number:
		d.Kind, d.Literal = engine.DefaultNumber, d.Literal+p.Text
	case d.Literal != "":
		return engine.Default{Kind: engine.DefaultUnknown}
	case p.Is("TRUE"):
		d = engine.Default{Kind: engine.DefaultNumber, Literal: "1"}
	case p.Is("FALSE"):
		d = engine.Default{Kind: engine.DefaultNumber, Literal: "0"}
	case p.Is("NULL"):
		d.Kind = engine.DefaultNull
	case p.IsAny("CURRENT_TIMESTAMP", "NOW", "LOCALTIME", "LOCALTIMESTAMP"):
		d.Kind = engine.DefaultNow
		p.Next()
		if p.Accept("(") && p.Kind == sqltext.Number {
			d.Literal = p.Text
		}
	case isBytes:
		d = engine.Default{Kind: engine.DefaultBytes, Literal: string(raw)}
	case p.Kind == sqltext.String && p.Peek().Kind != sqltext.String:
		d.Kind = engine.DefaultText
		d.Literal, _ = p.Value()
	default:
		d.Kind = engine.DefaultUnknown
	}
	return d
}

// settleDeclaration adds what the attributes imply.
func (c *columnSpec) settleDeclaration(d sqltext.Dialect, a *alteration) {
	declared := &c.Declared
	declared.Virtual = c.Generated && !c.saysStored
	declared.NotNull = declared.NotNull || declared.AutoIncrement
	if c.Type != "timestamp" || c.saysNull || c.Generated {
		return
	}
	// The rest depends on explicit_defaults_for_timestamp. Older servers have that off, and stamp a table's first.
	declared.NotNull = true
	if declared.Default.Kind == engine.NoDefault {
		declared.Default.Kind = engine.DefaultUnknown
		first := !slices.ContainsFunc(a.columns, func(earlier columnClause) bool { return earlier.Type == "timestamp" })
		declared.Stamped = declared.Stamped || first && !d.MySQLSince(80002) && !d.MariaDBSince(101000)
	}
}

// newDefault is ALTER COLUMN .. SET DEFAULT or DROP DEFAULT.
type newDefault struct {
	column string
	engine.Default
	// sql is the attribute that says the same. It is empty for a drop.
	sql string
}

func (n newDefault) applyTo(declared *engine.Declaration, mode uint64) {
	declared.Default = n.Default
	if n.sql == "" || declared.SQL == "" ||
		(mode^declared.SQLMode)&(sqltext.ModeANSIQuotes|sqltext.ModeNoBackslashEscapes) != 0 {
		declared.SQL = ""
		return
	}
	declared.SQL += " " + n.sql // Of two defaults, servers take the last.
}
