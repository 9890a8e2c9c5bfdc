package inventory

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Partitioning says where a table keeps its rows. It is never modified.
type Partitioning struct {
	// method is RANGE, LIST or HASH. For any other, and for what is not understood, it is empty.
	method string
	terms  []term
	parts  []partition
}

// term is a column, or a function of one.
type term struct{ function, column string }

type partition struct {
	name string
	// sql is its whole definition.
	sql string
	// values has the bound of a range, or the members of a list. It is nil for a list's DEFAULT.
	values []tuple
}

// repartition looks for PARTITION BY.
func (t *Table) repartition(p sqltext.Parser) {
	if !p.SkipTo("PARTITION") || !p.Accept("PARTITION", "BY") {
		return
	}
	n := &Partitioning{}
	t.Partitioning = n
	if !p.IsAny("RANGE", "LIST", "HASH") {
		return
	}
	method := strings.ToUpper(p.Text)
	p.Next()
	p.Accept("COLUMNS")
	for p.AcceptAny("(", ",") {
		name, _ := p.Name()
		n.terms = append(n.terms, term{column: name})
		if p.Accept("(") {
			column, _ := p.Name()
			n.terms[len(n.terms)-1] = term{strings.ToUpper(name), column}
			p.Accept(")")
		}
	}
	if !p.Accept(")") || p.Is(")") {
		return
	}
	n.method, n.parts = method, readPartitions(p, 0)
}

// readPartitions finds a list of definitions, or else numbers so many more.
func readPartitions(p sqltext.Parser, existing int) (parts []partition) {
	count := 1
	for ; !p.Done() && (!p.Is("(") || !p.Peek().Is("PARTITION")); p.Skip() {
		if p.Is("PARTITIONS") {
			count, _ = strconv.Atoi(p.Peek().Text)
		}
	}
	if p.Done() {
		for n := range min(count, 8192) {
			parts = append(parts, partition{name: "p" + strconv.Itoa(existing+n)})
		}
	}
	for p.AcceptAny("(", ",") {
		start := p
		p.Accept("PARTITION")
		var part partition
		part.name, _ = p.Name()
		p.Accept("VALUES")
		switch {
		case p.Accept("LESS", "THAN"):
			part.values = []tuple{readTuple(&p)}
		case p.Accept("IN", "(", "DEFAULT", ")"):
		case p.Accept("IN"):
			for p.AcceptAny("(", ",") {
				part.values = append(part.values, readTuple(&p))
			}
			p.Accept(")")
		}
		p.SkipTo(",", ")")
		part.sql = p.Since(start)
		parts = append(parts, part)
	}
	return parts
}

// altered takes a cursor at the word PARTITION. It also returns the names in the clause, of which ALL has none.
func (n *Partitioning) altered(verb string, p sqltext.Parser) (_ *Partitioning, names []string) {
	next := *cmp.Or(n, &Partitioning{})
	next.parts = slices.Clone(next.parts)
	p.Next()
	p.AcceptAny("NO_WRITE_TO_BINLOG", "LOCAL")
	conditional := p.Accept("IF", "EXISTS") || p.Accept("IF", "NOT", "EXISTS")
	for more := verb != "ADD" && !p.Is("ALL"); more; more = p.Accept(",") {
		name, _ := p.Name()
		if !conditional || next.find(name) >= 0 || next.method == "" {
			names = append(names, name)
		}
	}
	named := func(part partition) bool { return hasName(names, part.name) }
	switch first := slices.IndexFunc(next.parts, named); {
	case verb == "ADD":
		for _, part := range readPartitions(p, len(next.parts)) {
			if next.find(part.name) < 0 {
				next.parts = append(next.parts, part)
			}
		}
	case verb == "DROP":
		next.parts, names = slices.DeleteFunc(next.parts, named), append([]string{}, names...)
	case verb == "REORGANIZE" && first >= 0:
		next.parts = slices.Insert(slices.DeleteFunc(next.parts, named), first, readPartitions(p, 0)...)
	case verb != "TRUNCATE":
		next.method = ""
	}
	return &next, names
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func (n *Partitioning) find(name string) int {
	return slices.IndexFunc(n.parts, func(part partition) bool { return strings.EqualFold(part.name, name) })
}

// Clause is one of ALTER TABLE that makes a partition.
type Clause struct{ Partition, SQL string }

// Restore returns the clauses of ALTER TABLE, one to a statement, that give it those of some partitions of an
// earlier time which it lacks. It reports whether that can be done.
func (n *Partitioning) Restore(earlier *Partitioning, names []string) (clauses []Clause, possible bool) {
	if n == nil || n.method == "" || n.method != earlier.method || !slices.Equal(n.terms, earlier.terms) {
		return nil, false
	}
	parts := slices.Clone(n.parts)
	for _, part := range earlier.parts {
		if !hasName(names, part.name) || n.find(part.name) >= 0 {
			continue
		}
		above := -1
		if n.method == "RANGE" {
			above = slices.IndexFunc(parts, func(other partition) bool {
				order, certain := slices.Concat(part.values...).compare(slices.Concat(other.values...))
				return order <= 0 || !certain
			})
		}
		if above < 0 {
			clauses, parts = append(clauses, Clause{part.name, "ADD PARTITION (" + part.sql + ")"}), append(parts, part)
			continue
		}
		clauses = append(clauses, Clause{part.name, "REORGANIZE PARTITION " + sqltext.QuoteName(parts[above].name) +
			" INTO (" + part.sql + ",\n  " + parts[above].sql + ")"})
		parts = slices.Insert(parts, above, part)
	}
	return clauses, true
}
