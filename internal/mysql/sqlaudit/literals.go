package sqlaudit

import (
	"iter"
	"strings"
	"unicode"

	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Literals yields the value of each string and number in a statement.
func (SQL) Literals(sql string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for p := sqltext.NewParser(sql, sqltext.Dialect{}); p.Kind != sqltext.End; p.Next() {
			value, found := p.Text, p.Kind == sqltext.Number
			if ahead := p; p.Kind == sqltext.String {
				value, found = ahead.Value()
			}
			if found && !yield(value) {
				return
			}
		}
	}
}

// HideLiterals hides every value in a statement, and drops its comments. Which value went to
// which column cannot be told without the server's grammar.
func (SQL) HideLiterals(sql, with string) string {
	return rewrite(sql, with, sqltext.Dialect{}, func(sqltext.Parser) bool { return true })
}

var sizedTypes = strings.Fields(`CHAR CHARACTER NCHAR VARCHAR NVARCHAR VARCHAR2 VARYING BINARY VARBINARY TEXT BLOB BIT
	TINYINT SMALLINT MEDIUMINT INT INTEGER BIGINT DECIMAL DEC NUMERIC FLOAT DOUBLE REAL YEAR
	TIME DATETIME TIMESTAMP VECTOR`)

// hideClauses is HideLiterals for DDL, in which the size of a type is no value. Given a test of
// names, it spares the clauses of a table's definition that have none that passes.
func hideClauses(sql, with string, d sqltext.Dialect, hides func(name string) bool) string {
	var hiding bool
	var clauseEnd, sizeEnd int
	return rewrite(sql, with, d, func(p sqltext.Parser) bool {
		if hides != nil && p.Start >= clauseEnd {
			clauseEnd, hiding = readClause(p, hides)
		}
		if p.IsAny(sizedTypes...) {
			sizeEnd = endOfSize(p)
		} else if p.IsAny("PARTITIONS", "SUBPARTITIONS") && p.Peek().Kind == sqltext.Number {
			sizeEnd = p.Peek().Start + 1
		}
		return (hides == nil || hiding) && p.Start >= sizeEnd
	})
}

// readClause returns where the clause at p ends, and whether it has a name that is hidden.
func readClause(p sqltext.Parser, hides func(name string) bool) (end int, hiding bool) {
	depth, partitions := 0, false
	if p.Is("CREATE") { // Its clauses lie within the first parentheses.
		ahead := p
		if ahead.Head().Object == "TABLE" && ahead.SkipTo("(") {
			return ahead.Start + 1, false
		}
	}
	for p.Kind != sqltext.End {
		partitions = partitions || p.Is("PARTITION") // Their bounds may be any column's, and they come last.
		switch {
		case p.Is("("):
			depth++
		case p.Is(")") && depth > 0:
			depth--
		case p.IsAny(",", ")") && depth == 0 && !partitions:
			return p.Start + 1, hiding
		}
		if name, ok := p.Name(); ok {
			hiding = hiding || hides(name)
		} else {
			p.Next()
		}
	}
	return p.Start + 1, hiding
}

// endOfSize returns where the (10,2) after a type's name ends, or 0 if there is no such thing.
func endOfSize(p sqltext.Parser) int {
	const longest = len("65535")
	p.Next()
	for _, before := range []string{"(", ","} {
		if !p.Accept(before) || p.Kind != sqltext.Number || len(p.Text) > longest {
			return 0
		}
		p.Next()
		if p.Is(")") {
			return p.Start
		}
	}
	return 0
}

// wordsOf returns a statement's names, and the words of its strings and comments.
func wordsOf(sql string, d sqltext.Dialect) []string {
	words := strings.FieldsFunc(sql, func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N) && r != '_' })
	for p := sqltext.NewParser(sql, d); p.Kind != sqltext.End; {
		if name, ok := p.Name(); ok {
			words = append(words, name)
		} else {
			p.Next()
		}
	}
	return words
}

// rewrite drops a statement's comments, and hides the literals for which hide says so. That is shown each token.
func rewrite(sql, with string, d sqltext.Dialect, hide func(at sqltext.Parser) bool) string {
	literal := "'" + with + "'"
	var out strings.Builder
	p := sqltext.NewParser(sql, d)
	for end := p.Start; p.Kind != sqltext.End; p.Next() {
		if gap := sql[end:p.Start]; strings.TrimSpace(gap) == "" {
			out.WriteString(gap)
		} else {
			out.WriteByte(' ')
		}
		if p.Start == end && strings.HasSuffix(out.String(), literal) && p.Kind != sqltext.Symbol {
			out.WriteByte(' ') // Or two literals would read as one.
		}
		hiding := hide(p)
		end = p.Start + len(p.Text)
		switch {
		case p.Kind == sqltext.String && (strings.Contains(p.Text, `\'`) || strings.Contains(p.Text, `\"`)):
			// Where this string ends depends on a sql_mode that the log may not have.
			return out.String() + literal + " …"
		case hiding && (p.Kind == sqltext.String || p.Kind == sqltext.Number || p.Kind == sqltext.Bytes):
			out.WriteString(literal)
		default:
			out.WriteString(p.Text)
		}
	}
	return out.String()
}
