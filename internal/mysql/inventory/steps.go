package inventory

import (
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// step is a statement on a table, whose Text is what follows the table's name. Running a table's steps on an empty
// server gives its definition with no need to know what each clause means.
type step struct {
	Definition
	before string
	// name is what the table was called, and renamed counts the renames of all tables until then.
	name    change.TableName
	renamed int
	// printed marks the server's own text, which spells out every index.
	printed bool
}

// rest returns all that follows, without comments.
func rest(p sqltext.Parser) string {
	start := p
	p.SkipTo(";")
	return p.Since(start)
}

func (a *application) step(t *Table, before, after string) step {
	s := step{Definition: a.Definition, before: before, name: t.Name, renamed: len(a.renames)}
	s.Text = " " + after
	return s
}

// creation spells out the database's character set, which may be another by the time that it runs again.
func (a *application) creation(t *Table) step {
	p := a.p
	p.Skip()
	text := p.Since(a.p)
	if d := a.databases[t.Name.Database]; d != nil && readDefaults(p) == "" {
		text += " " + d.defaults
	}
	start := p
	p.SkipTo("START") // MySQL ends the CREATE of a CREATE .. SELECT so.
	return a.step(t, "CREATE TABLE ", strings.TrimSpace(text+" "+p.Since(start)))
}

// alteration leaves out a new name, and how the server was to go about it.
func (a *application) alteration(t *Table) []step {
	p := a.p
	if a.head.Object == "INDEX" {
		start := a.Definition.parser()
		p.SkipTo("ON")
		p.Next()
		before := p.Since(start) + " "
		p.TableName("")
		start = p
		p.SkipTo("ALGORITHM", "LOCK")
		return []step{a.step(t, before, p.Since(start))}
	}
	p.TableName("")
	p.SkipWait()
	text := rewriteClauses(&p, func(clause sqltext.Parser) (sqltext.Parser, string) {
		switch renames := !clause.Peek().IsAny("COLUMN", "INDEX", "KEY"); {
		case renames && clause.Accept("RENAME"):
			clause.AcceptAny("TO", "AS", "=")
			clause.TableName("")
		case clause.AcceptAny("ALGORITHM", "LOCK"):
			clause.Accept("=")
			clause.Next()
		}
		return clause, ""
	})
	if text == "" {
		return nil
	}
	return []step{a.step(t, "ALTER TABLE ", text)}
}

// rewriteClauses consumes a list. For each item, edit returns where the part to keep begins, and what to put before it.
func rewriteClauses(p *sqltext.Parser, edit func(sqltext.Parser) (sqltext.Parser, string)) (text string) {
	for more := true; more; more = p.Accept(",") {
		kept, added := edit(*p)
		p.SkipTo(",", ")")
		switch clause := added + p.Since(kept); {
		case clause == "":
		case text == "":
			text = clause
		case kept.IsAny("PARTITION", "REMOVE"):
			text += " " + clause
		default:
			text += ",\n  " + clause
		}
	}
	return text
}

// copyDefinition is CREATE TABLE .. LIKE, which leaves out the foreign keys and keeps their indexes.
func (t *Table) copyDefinition(model *Table) {
	t.Partitioning = model.Partitioning
	for _, s := range model.steps {
		if s.has("FOREIGN") {
			s.Text = s.withoutForeignKeys()
		}
		if s.has("REFERENCES") {
			t.steps = nil
			return
		}
		if strings.TrimSpace(s.Text) != "" {
			t.steps = append(t.steps, s)
		}
	}
}

func (s step) has(word string) bool {
	p := s.parser()
	for p.Kind != sqltext.End && !p.Is(word) {
		p.Next()
	}
	return p.Kind != sqltext.End
}

func (s step) withoutForeignKeys() string {
	p := s.parser()
	listed := p.Accept("(")
	text := rewriteClauses(&p, func(clause sqltext.Parser) (sqltext.Parser, string) {
		key, index := clause, ""
		key.SkipTo("FOREIGN", ",", ")")
		if !key.Is("FOREIGN") {
			return clause, ""
		}
		if !s.printed && !clause.Is("DROP") && key.SkipTo("(") {
			columns := key
			key.Skip()
			index = map[bool]string{true: "KEY ", false: "ADD KEY "}[listed] + key.Since(columns)
		}
		key.SkipTo(",", ")")
		return key, index
	})
	if listed {
		text = "(" + text + rest(p)
	}
	return " " + text
}

// Mentions reports whether a keyword is anywhere in its definition.
func (t *Table) Mentions(word string) bool {
	return slices.ContainsFunc(t.steps, func(s step) bool { return s.has(word) })
}

// Numbered returns the greatest value that its definitions have had AUTO_INCREMENT pass.
func (t *Table) Numbered() (highest uint64) {
	for _, s := range t.steps {
		for p := s.parser(); p.Kind != sqltext.End; {
			if !p.Accept("AUTO_INCREMENT") {
				p.Next()
				continue
			}
			p.Accept("=")
			next, _ := strconv.ParseUint(p.Text, 10, 63) // No number follows a column's.
			highest = max(highest+1, next) - 1
		}
	}
	return highest
}

// Definitions returns the statements that make a dropped table as it was, or nil if they are not known.
func (t *Table) Definitions() (definitions []Definition) {
	for _, s := range t.steps {
		d := s.Definition
		d.Text = s.before + Qualified(t.Name) + extract.Edited(s.Text, t.respellings(s))
		definitions = append(definitions, d)
	}
	if slices.ContainsFunc(definitions, func(d Definition) bool { return d.Spoiled }) {
		return nil
	}
	return definitions
}

// respellings give a step the names that tables have had since, as the server does to parents and to the names that
// it has made up for constraints.
func (t *Table) respellings(s step) (edits []extract.Edit) {
	for p := s.parser(); p.Kind != sqltext.End; {
		if p.Accept("REFERENCES") {
			span := extract.Span{Start: p.Start}
			parent, _ := p.TableName(s.name.Database)
			for _, rename := range t.renames[s.renamed:] {
				if rename.From == parent {
					parent = rename.To
				}
			}
			span.End = p.Start
			edits = append(edits, extract.Edit{Span: span, With: Qualified(parent) + " "})
			continue
		}
		token := p.Token
		name, isName := p.Name()
		if !isName {
			p.Next()
		}
		suffix, own := strings.CutPrefix(name, s.name.Table)
		madeUp := strings.HasPrefix(suffix, "_ibfk_") || strings.HasPrefix(suffix, "_chk_")
		if own && madeUp && s.name.Table != t.Name.Table {
			span := extract.Span{Start: token.Start, End: token.Start + len(token.Text)}
			edits = append(edits, extract.Edit{Span: span, With: sqltext.QuoteName(t.Name.Table + suffix)})
		}
	}
	return edits
}

// Qualified quotes a name with its database.
func Qualified(name change.TableName) string {
	return sqltext.QuoteName(name.Database) + "." + sqltext.QuoteName(name.Table)
}
