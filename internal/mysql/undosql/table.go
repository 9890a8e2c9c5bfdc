package undosql

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// table is one that the plan changes. Its embedded definition is that of the change at hand.
type table struct {
	*engine.Table
	name   change.TableName
	number int
	// since and until are the ends of the transactions with its earliest change of a row and its latest.
	since, until stream.Position
	// events are what its steps on single rows do, and fires what any step does.
	events, fires sqltext.Events
	// restored counts the rows that the former write.
	restored         int
	nontransactional bool
	// fresh says that the script creates it.
	fresh    bool
	shortcut *shortcut // nil unless it has no key, and many rows are restored
	// now is the table as the SQL will find it, and children are the foreign keys that then refer to it.
	now      engine.Description
	children []engine.Child
	triggers triggers

	shapes map[*engine.Table]*shape
	slots  map[string]int

	quoted   string
	columns  []string // quoted
	written  []int    // the columns that are not generated
	identity []int
}

// table returns the plan's entry for a name, which it adds if need be.
func (p *Plan) table(name change.TableName) *table {
	t := p.tables[name]
	if t == nil {
		t = &table{
			name: name, number: len(p.tables), quoted: qualified(name), now: p.present.Describe(name, p.end),
			children: p.present.Children(name, p.end), shapes: map[*engine.Table]*shape{}, slots: map[string]int{},
		}
		p.tables[name] = t
		i, _ := slices.BinarySearchFunc(p.sorted, t, func(a, b *table) int {
			return strings.Compare(a.quoted, b.quoted)
		})
		p.sorted = slices.Insert(p.sorted, i, t)
	}
	return t
}

// enter notes a change of a row, and has its table take that row's definition.
func (p *Plan) enter(name change.TableName, txn stream.Transaction, definition *engine.Table) *shape {
	t := p.table(name)
	if t.since.IsZero() || txn.End().Before(t.since) {
		t.since, t.nontransactional = txn.End(), isNontransactional(t.now.Engine, txn)
	}
	if t.until.Before(txn.End()) {
		t.until = txn.End()
	}
	return p.shapeOf(t, definition).use()
}

func (p *Plan) shapeOf(t *table, definition *engine.Table) *shape {
	s := t.shapes[definition]
	if s != nil {
		return s
	}
	s = &shape{table: t, definition: definition, number: len(p.shapes), identity: identityOf(definition)}
	s.unique = slices.DeleteFunc(uniqueKeys(definition), func(key []int) bool { return slices.Equal(key, s.identity) })
	p.needs.refer(definition)
	for _, c := range definition.Columns {
		name := strings.ToLower(c.Name)
		if _, known := t.slots[name]; !known {
			t.slots[name] = len(t.slots)
		}
		s.slots = append(s.slots, t.slots[name])
	}
	t.shapes[definition], p.shapes = s, append(p.shapes, s)
	return s
}

// use has the table take this definition.
func (s *shape) use() *shape {
	if t := s.table; t.Table != s.definition {
		t.Table, t.columns, t.written, t.identity = s.definition, nil, past.Writable(s.definition), s.identity
		for _, c := range s.definition.Columns {
			t.columns = append(t.columns, quote(c.Name))
		}
	}
	return s
}

// identityOf returns the columns of the primary key, or else of a unique one that has no NULLs.
func identityOf(t *engine.Table) []int {
	if len(t.PrimaryKey) > 0 {
		return t.Places(t.PrimaryKey)
	}
	for _, places := range uniqueKeys(t) {
		if !slices.ContainsFunc(places, func(i int) bool {
			c := t.Columns[i]
			return !c.Declared.NotNull || c.Generated || c.Type == "timestamp"
		}) {
			return places
		}
	}
	return nil
}

// uniqueKeys returns those, apart from the primary one, that are on whole columns.
func uniqueKeys(t *engine.Table) (keys [][]int) {
	for _, index := range t.Indexes {
		var names []string
		for _, part := range index.Parts {
			names = append(names, part.Column)
		}
		partial := slices.ContainsFunc(index.Parts, func(part engine.IndexPart) bool { return part.Prefix > 0 })
		if places := t.Places(names); index.Kind == "UNIQUE" && places != nil && !partial {
			keys = append(keys, places)
		}
	}
	return keys
}

// changedTables returns those that have a step, by name.
func (p *Plan) changedTables() []*table {
	return slices.DeleteFunc(slices.Clone(p.sorted), func(t *table) bool { return t.fires == 0 })
}

// lacking names the first column that the log left out of a row.
func (t *table) lacking(images ...rowvalue.Row) string {
	for _, image := range images {
		for _, i := range t.written {
			if image != nil && !image[i].Certain() {
				return "the column " + t.Columns[i].Name
			}
		}
	}
	return ""
}

// isStamped reports whether the server sets a column by itself whenever its row is updated.
func (t *table) isStamped(i int) bool {
	c := &t.Columns[i]
	return rowvalue.IsMoment(c) && !slices.Contains(t.identity, i) && (c.Declared.Stamped || t.triggers.stamps(c.Name))
}

func (t *table) list(texts []string) string {
	picked := make([]string, len(t.written))
	for n, i := range t.written {
		picked[n] = texts[i]
	}
	return strings.Join(picked, ", ")
}

// match holds for a row with exactly these values, and lets a key find it.
func (t *table) match(values []string) string {
	return t.matchIn(values, func(int) bool { return true })
}

// matchIn is match for the key and some columns.
func (t *table) matchIn(values []string, compares func(place int) bool) string {
	var conditions []string
	for i, c := range t.Columns {
		exact := ""
		if !c.Generated && compares(i) {
			exact = rowsql.Is(c, t.asItWas(c), values[i])
		}
		if values[i] != "" && slices.Contains(t.identity, i) {
			if indexed := rowsql.Equals(c, t.columns[i], values[i]); !strings.HasPrefix(exact, indexed) {
				conditions = append(conditions, indexed)
			}
		}
		if exact != "" {
			conditions = append(conditions, exact)
		}
	}
	return strings.Join(conditions, "\n    AND ")
}

// nameRow words a row for a person.
func (t *table) nameRow(row rowvalue.Row) string {
	places := t.identity
	if places == nil {
		places = t.written
	}
	words := []string{t.name.String()}
	for _, field := range rowvalue.Fields(t.Table, places, row) {
		words = append(words, field.Name+"="+trail.Show(field))
	}
	return strings.Join(words, " ")
}
