package inventory

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// operand is a bound of a partition, or what a row gives for a term. Kinds that differ sort as they are listed.
type operand struct {
	kind   operandKind
	number int64
	text   string
}

type operandKind uint8

const (
	uncertain operandKind = iota
	null
	number
	text
	maxValue
)

type tuple []operand

func readTuple(p *sqltext.Parser) (values tuple) {
	if !p.Is("(") {
		return tuple{readOperand(p)}
	}
	for p.AcceptAny("(", ",") {
		values = append(values, readOperand(p))
		if !p.IsAny(",", ")") {
			values[len(values)-1] = operand{}
			p.SkipTo(",", ")")
		}
	}
	p.Accept(")")
	return values
}

func readOperand(p *sqltext.Parser) (o operand) {
	sign := ""
	if p.Accept("-") {
		sign = "-"
	}
	switch token := p.Token; {
	case p.Accept("NULL"):
		o.kind = null
	case p.Accept("MAXVALUE"):
		o.kind = maxValue
	case p.Kind == sqltext.Number:
		o = integer(sign + p.Text)
		p.Next()
	case p.Kind == sqltext.String:
		o.kind = text
		o.text, _ = p.Value()
	case p.Kind == sqltext.Word && p.Peek().Is("("):
		p.Next()
		// A time in a statement is in the session's zone.
		if arguments := readTuple(p); len(arguments) == 1 && !token.Is("UNIX_TIMESTAMP") && sign == "" {
			o = ofMoment(strings.ToUpper(token.Text), arguments[0].text)
		}
	default:
		p.SkipTo(",", ")")
	}
	return o
}

func integer(digits string) operand {
	if n, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return operand{kind: number, number: n}
	}
	return operand{}
}

func ofMoment(function, moment string) operand {
	const secondsAtEpoch, day = 62167219200, 24 * 60 * 60
	if len(moment) == len(time.DateOnly) {
		moment += " 00:00:00"
	}
	t, err := time.Parse(time.DateTime, moment)
	n, known := map[string]int64{
		"YEAR": int64(t.Year()), "MONTH": int64(t.Month()), "DAY": int64(t.Day()), "DAYOFMONTH": int64(t.Day()),
		"TO_DAYS": (t.Unix() + secondsAtEpoch) / day, "TO_SECONDS": t.Unix() + secondsAtEpoch,
		"UNIX_TIMESTAMP": t.Unix(), "": t.UnixMicro(),
	}[function]
	if err != nil || !known || t.Year() == 0 {
		return operand{}
	}
	return operand{kind: number, number: n}
}

// compare orders by numbers and times. Texts follow a collation, so only equal ones are certain.
func (a tuple) compare(b tuple) (order int, certain bool) {
	for i := 0; i < min(len(a), len(b)) && order == 0; i++ {
		x, y := a[i], b[i]
		if x.kind == text && y.kind != maxValue && y.kind != null && x != y {
			x = ofMoment("", x.text)
		}
		if y.kind == text && x.kind == number {
			y = ofMoment("", y.text)
		}
		if x.kind == uncertain || y.kind == uncertain {
			return 0, false
		}
		order = cmp.Or(cmp.Compare(x.kind, y.kind), cmp.Compare(x.number, y.number))
	}
	return order, true
}

// Placement says whether a row lies in some partitions, and whether that is certain.
type Placement func(rowvalue.Row) (inside, certain bool)

// Holding returns the test for some partitions, or nil if there is none. No names stand for all.
func (n *Partitioning) Holding(names []string, t *engine.Table) Placement {
	if names == nil {
		return func(rowvalue.Row) (bool, bool) { return true, true }
	}
	unknown := func(name string) bool { return n.find(name) < 0 }
	if n == nil || n.method == "" || len(n.parts) == 0 || len(n.terms) == 0 || slices.ContainsFunc(names, unknown) {
		return nil
	}
	var places []int
	var printers []rowvalue.Printer
	for _, term := range n.terms {
		place := t.ColumnNamed(term.column)
		if place < 0 {
			return nil
		}
		places, printers = append(places, place), append(printers, rowvalue.NewPrinter(t, place))
	}
	values := make(tuple, len(places))
	return func(row rowvalue.Row) (bool, bool) {
		for i, place := range places {
			values[i] = n.terms[i].of(&t.Columns[place], printers[i], row[place])
		}
		return n.holds(names, values, t.Columns[places[0]].Collation)
	}
}

func (t term) of(c *engine.Column, printer rowvalue.Printer, v rowvalue.Value) operand {
	switch {
	case v.Kind == rowvalue.Null:
		return operand{kind: null}
	case v.Kind != rowvalue.Known:
	case c.Type == "date", rowvalue.IsMoment(c):
		return ofMoment(t.function, v.Data)
	case t.function != "":
	case rowvalue.IsInteger(c), c.Type == "year":
		return integer(v.Data)
	case rowvalue.IsText(c):
		return operand{kind: text, text: printer(v.Data)}
	}
	return operand{}
}

func (n *Partitioning) holds(names []string, values tuple, collation change.Collation) (inside, certain bool) {
	if n.method == "HASH" {
		remainder := values[0].number % int64(len(n.parts))
		return hasName(names, n.parts[max(remainder, -remainder)].name), values[0].kind == number
	}
	left := len(names)
	for _, part := range n.parts {
		if n.method == "LIST" {
			if slices.ContainsFunc(part.values, func(member tuple) bool { return values.is(member, collation) }) {
				return hasName(names, part.name), true
			}
			continue
		}
		if left == 0 {
			return false, true
		}
		if len(part.values) == 0 {
			break
		}
		if order, certain := values.compare(part.values[0]); order < 0 || !certain {
			return hasName(names, part.name), certain
		}
		if hasName(names, part.name) {
			left--
		}
	}
	return false, n.method == "RANGE" && left == 0
}

// is reports whether a row's values are sure to be a member of a list.
func (a tuple) is(member tuple, collation change.Collation) bool {
	if len(a) == 1 && len(member) == 1 && a[0].kind == text && member[0].kind == text {
		return collation.Fold(a[0].text) == collation.Fold(member[0].text)
	}
	order, certain := a.compare(member)
	return certain && order == 0
}
