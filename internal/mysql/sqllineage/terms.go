package sqllineage

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// term is a token, or all between two parentheses.
type term struct {
	// word is a bare word in lower case, or a symbol. It is "(" for a group.
	word string
	// name is set for what could be one, and text for a string.
	name, text string
	inner      terms
	start, end int
}

type terms []term

// deepest is far beyond the nesting at which servers refuse a statement.
const deepest = 1000

func parse(text string, d sqltext.Dialect) terms {
	p := sqltext.NewParser(text, d)
	return readTerms(&p, 0)
}

func readTerms(p *sqltext.Parser, depth int) (list terms) {
	// Most lists are short, and gathered here they take one allocation.
	gathered := make(terms, 0, 32)
	for p.Kind != sqltext.End && (depth == 0 || !p.Is(")")) {
		t := term{start: p.Start, end: p.Start + len(p.Text)}
		switch p.Kind {
		case sqltext.Word:
			t.word, t.name = strings.ToLower(p.Text), p.Text
		case sqltext.Symbol:
			t.word = p.Text
		case sqltext.AtName:
			t.name = p.Text
		case sqltext.Name:
			ahead := *p
			t.name, _ = ahead.Name()
		case sqltext.String:
			t.text = p.Text
		default:
		}
		p.Next()
		if t.word == "(" && depth < deepest {
			t.inner = readTerms(p, depth+1)
			t.end = p.Start + len(p.Text)
			p.Next()
		}
		gathered = append(gathered, t)
	}
	return append(list, gathered...)
}

// is reports whether the term at an index is one of some words.
func (list terms) is(i int, words ...string) bool {
	return i >= 0 && i < len(list) && slices.Contains(words, list[i].word)
}

// index returns that of the first of some words, or else the length.
func (list terms) index(words ...string) int {
	i := 0
	for i < len(list) && !list.is(i, words...) {
		i++
	}
	return i
}

func (list terms) before(words ...string) terms { return list[:list.index(words...)] }

func (list terms) after(words ...string) terms { return list[min(list.index(words...)+1, len(list)):] }

func (list terms) without(leading ...string) terms {
	for list.is(0, leading...) {
		list = list[1:]
	}
	return list
}

func (list terms) split(separator string) (parts []terms) {
	for ; len(list) > 0; list = list.after(separator) {
		if part := list.before(separator); len(part) > 0 {
			parts = append(parts, part)
		}
	}
	return parts
}

// has reports whether one of some words is there, at any depth.
func (list terms) has(words ...string) bool {
	return slices.ContainsFunc(list, func(t term) bool {
		return slices.Contains(words, t.word) || t.inner.has(words...)
	})
}

var commonKeywords = strings.Fields("null default as true false and or not select from where current_timestamp")

// names returns, in lower case, all that could be columns. Some are keywords, which does no harm.
func (list terms) names() (names []string) {
	for i, t := range list {
		names = append(names, t.inner.names()...)
		if t.name == "" || list.is(i+1, "(", ".") || list.is(i-1, "as") {
			continue
		}
		if !list.is(i, commonKeywords...) {
			names = append(names, strings.ToLower(t.name))
		}
	}
	return names
}

// lastName returns the column that ends a name which may be qualified.
func (list terms) lastName() string {
	if len(list) == 0 {
		return ""
	}
	return strings.ToLower(list[len(list)-1].name)
}

func (list terms) isStar() bool {
	return list.is(len(list)-1, "*") && (len(list) == 1 || list.is(len(list)-2, "."))
}

// alias returns the name of an item of a select list, or nothing if the server makes one up.
func (list terms) alias() string {
	last := len(list) - 1
	if last > 0 {
		before := list[last-1]
		operand := before.word != "" && before.name == "" && !list.is(last-1, ".", "(") ||
			list.is(last-1, "and", "or", "xor", "not", "is", "like", "regexp", "div", "mod", "collate", "binary")
		if operand || list.is(last, "end") {
			return ""
		}
		if text := list[last].text; text != "" {
			return strings.ToLower(strings.Trim(text, `'"`))
		}
	}
	return list.lastName()
}

var selectOptions = strings.Fields(`all distinct distinctrow high_priority straight_join sql_small_result
	sql_big_result sql_buffer_result sql_cache sql_no_cache sql_calc_found_rows`)

var setOperators = []string{"union", "except", "intersect"}

// arms returns the items of each select list, or row of values, that makes up a query's result.
func (list terms) arms() (arms [][]terms) {
	values := false
	for i, t := range list {
		switch {
		case t.word == "select":
			items := list[i+1:].without(selectOptions...).before("from", "into", "where").before(setOperators...)
			arms, values = append(arms, items.split(",")), false
		case t.word == "table":
			arms = append(arms, []terms{{{word: "*"}}})
		case list.is(i, "values", "value") && len(arms) == 0:
			values = true
		case t.word == "(" && values:
			arms = append(arms, t.inner.split(","))
		case list.isArm(i):
			arms = append(arms, t.inner.arms()...)
		}
	}
	return arms
}

// isArm reports whether a group is a part of the query's result, and no subquery.
func (list terms) isArm(i int) bool {
	if !list.is(i, "(") || !list[i].inner.is(0, "select", "with", "table", "(") {
		return false
	}
	if list.is(i-1, "all", "distinct") {
		return list.is(i-2, setOperators...)
	}
	defined := list.is(0, "with") && list.is(i-1, "as")
	return list.is(i-1, setOperators...) || list.index("select", "values", "value") > i && !defined
}

// subqueries calls visit with each item of their select lists. It reports whether those
// items tell what a subquery's columns are called, as they do not past a union or a list of names.
func (list terms) subqueries(visit func(item terms)) (named bool) {
	named = true
	for i, t := range list {
		named = t.inner.subqueries(visit) && named
		if t.word != "(" || list.isArm(i) || !t.inner.has("select") {
			continue
		}
		arms, rest := t.inner.arms(), list[i+1:].without("as")
		for _, item := range slices.Concat(arms...) {
			visit(item)
		}
		keyword := rest.is(0, "select", "on", "using", "where", "and", "or", "join", "union")
		listed := list.is(i-1, "as") && list.is(i-2, "(") || rest.is(1, "(") && rest[0].name != "" && !keyword
		named = named && !listed && len(arms) < 2
	}
	return named
}
