package verify

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/change"
	"github.com/afterimage-db/afterimage/internal/extract"
	"github.com/afterimage-db/afterimage/internal/sqltext"
)

// alike reports whether the servers print a definition in the same way. Between
// other releases, only what exists, keys and the names of columns are compared.
func (p *pair) alike() bool {
	a, b := p.source.Catalog().Server, p.standby.Catalog().Server
	return a.MariaDB == b.MariaDB && a.Version/100 == b.Version/100
}

// compareDefinitions says how two tables differ, or nothing.
func (p *pair) compareDefinitions(source, standby *extract.Table) string {
	if a, b := columnNames(source), columnNames(standby); !slices.Equal(a, b) {
		return fmt.Sprintf("its columns are %s, and the source's %s", strings.Join(b, ", "), strings.Join(a, ", "))
	}
	if !p.alike() {
		if !slices.Equal(source.Key, standby.Key) {
			return "its key is not the source's"
		}
		return ""
	}
	for i, c := range source.Columns {
		if other := standby.Columns[i]; other.Collation != c.Collation {
			return fmt.Sprintf("its column %s has the collation %s, and the source's %s", c.Name, other.Collation, c.Collation)
		}
	}
	dialect := p.source.Catalog().Server
	a, b := elements(source.Create, dialect), elements(standby.Create, dialect)
	only := func(these, others []string) []string {
		return slices.DeleteFunc(slices.Clone(these), func(element string) bool { return slices.Contains(others, element) })
	}
	var parts []string
	if lacking := only(a, b); len(lacking) > 0 {
		parts = append(parts, "it lacks "+strings.Join(lacking, "; "))
	}
	if extra := only(b, a); len(extra) > 0 {
		parts = append(parts, "it has "+strings.Join(extra, "; "))
	}
	return strings.ToValidUTF8(strings.Join(parts, ", and "), "\uFFFD")
}

// elements cuts CREATE TABLE into its lines, whose order depends on how the table came about.
func elements(create []byte, d sqltext.Dialect) (lines []string) {
	// A table's CONNECTION can hold a password.
	for line := range strings.SplitSeq(canonical(sqltext.Mask(string(create), d), d), "\n") {
		lines = append(lines, strings.Trim(line, " ,"))
	}
	return lines
}

// canonical leaves out of a definition what differs between true copies: counters, whether an
// event is enabled, and character sets that a server spells out only once they have been spelled out to it.
func canonical(text string, d sqltext.Dialect) string {
	var out strings.Builder
	end := 0
	for p := sqltext.NewParser(text, d); p.Kind != sqltext.End; p.Next() {
		switch gap := text[min(end, p.Start):p.Start]; {
		case p.Accept("AUTO_INCREMENT", "="), p.Accept("CHARACTER", "SET"), !p.Peek().Is("=") && p.AcceptAny("COLLATE", "CHARSET"),
			p.Accept("DISABLE", "ON"), p.Is("ENABLE"), p.Kind == sqltext.Word && p.Text[0] == '_' && (p.Peek().Kind == sqltext.String || p.Peek().Kind == sqltext.Bytes):
		case strings.Contains(gap, "\n"):
			out.WriteString("\n" + p.Text)
		default:
			out.WriteString(" " + p.Text)
		}
		end = p.Start + len(p.Text)
	}
	return strings.NewReplacer("( ", "(", " )", ")", " ,", ",").Replace(out.String())
}

// guardedBody is a trigger's body as SQL apply leaves it.
var guardedBody = regexp.MustCompile(`(?s)^BEGIN IF @afterimage_rows [^\n]* THEN\n(.*)\n; END IF; END$`)

// essence returns what must be equal of two objects.
func essence(o extract.Object, d sqltext.Dialect) string {
	text := string(o.Create)
	if d.Charset = o.Charset; strings.Contains(o.SQLMode, "ANSI_QUOTES") {
		d.SQLMode = sqltext.ModeANSIQuotes
	}
	// The head of a trigger is kept as it was typed.
	if p := sqltext.NewParser(text, d); o.Kind == "TRIGGER" && p.SkipTo("BEFORE", "AFTER") {
		when := strings.ToUpper(p.Text + " " + p.Peek().Text)
		p.SkipTo("FOR")
		p.Accept("FOR", "EACH", "ROW")
		if p.IsAny("FOLLOWS", "PRECEDES") && !p.Peek().Is(":") {
			p.Next()
			p.Next()
		}
		text = when + " " + guardedBody.ReplaceAllString(strings.TrimRight(text[p.Start:], "; \t\r\n"), "$1")
	}
	return strings.Join([]string{o.On, o.SQLMode, strings.ReplaceAll(canonical(text, d), "\n", " ")}, "\n")
}

type objectName struct {
	kind string
	name change.TableName
}

// essences has all that a catalog defines. A table's is empty, as it is compared with its rows.
func (p *pair) essences(c *extract.Catalog) (names []objectName, essences map[objectName]string) {
	essences = map[objectName]string{}
	add := func(kept bool, kind string, name change.TableName, essence string) {
		if n := (objectName{strings.ToLower(kind), name}); kept {
			names, essences[n] = append(names, n), essence
		}
	}
	for _, d := range c.Databases {
		add(p.Scope.KeepsDatabase(d.Name), "database", change.TableName{Database: d.Name}, d.Collation)
	}
	for _, t := range c.Tables {
		add(p.Scope.Keeps(t.Name), "table", t.Name, "")
	}
	for _, o := range c.Objects {
		add(o.Within(p.Scope), o.Kind, o.Name, essence(o, c.Server))
	}
	return names, essences
}

// compareObjects covers all but the source's own tables.
func (p *pair) compareObjects() (found []Difference) {
	sourceNames, source := p.essences(p.source.Catalog())
	standbyNames, standby := p.essences(p.standby.Catalog())
	for _, n := range sourceNames {
		switch other, exists := standby[n]; {
		case n.kind == "table":
		case !exists:
			found = append(found, Difference{Kind: n.kind, TableName: n.name, Problem: Missing})
		case other != source[n] && p.alike():
			found = append(found, Difference{Kind: n.kind, TableName: n.name, Problem: Changed})
		}
	}
	for _, n := range standbyNames {
		if _, exists := source[n]; !exists {
			found = append(found, Difference{Kind: n.kind, TableName: n.name, Problem: Extra})
		}
	}
	return found
}
