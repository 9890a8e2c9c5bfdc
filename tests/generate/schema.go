package generate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// selector is an INT column that every table has and keeps. Conditions and generated
// columns use only it, and so stay valid whatever becomes of the others.
const (
	selector       = "n"
	selectorValues = 24
)

// table is what the generator must remember to write valid statements. The order of
// the columns is not part of that.
type table struct {
	name    string
	columns []column // without the selector
	indexes []string
	primary bool
	myISAM  bool
	// opaque says that the log alone has not always told its definition.
	opaque bool
}

type column struct {
	name string
	dataType
	// expression makes it a generated column.
	expression string
	notNull    bool
	// inPrimary columns are never dropped or left out of an insert.
	inPrimary bool
	automatic bool
}

func (t *table) clone(name string) *table {
	twin := *t
	twin.name, twin.columns, twin.indexes = name, slices.Clone(t.columns), slices.Clone(t.indexes)
	return &twin
}

// where returns the columns that pass a test.
func (t *table) where(test func(column) bool) []column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return !test(c) })
}

func (c column) isWritable() bool { return c.expression == "" }
func (c column) isKeyable() bool  { return c.keyable }

func (g *generator) newColumn() column {
	if g.oneIn(10) {
		c := pick(g,
			column{dataType: dataType{sql: "BIGINT", keyable: true}, expression: "n * -1000003"},
			column{dataType: dataType{sql: "VARCHAR(20) CHARACTER SET latin1"}, expression: "CONCAT('(', n, ', ''x')"},
			column{dataType: dataType{sql: "DECIMAL(8,3)"}, expression: "n / 8"})
		c.name, c.expression = g.newName(), "("+c.expression+") "+pick(g, "VIRTUAL", "STORED")
		return c
	}
	c := column{name: g.newName(), dataType: g.anyType()}
	c.notNull = !c.large && g.oneIn(4)
	return c
}

func (g *generator) declare(c column) string {
	text := c.name + " " + c.sql
	switch {
	case c.automatic:
		return text + " NOT NULL AUTO_INCREMENT"
	case c.expression != "":
		return text + pick(g, " AS ", " GENERATED ALWAYS AS ") + c.expression
	case c.notNull:
		text += " NOT NULL"
	default:
		text += " NULL"
	}
	if c.family == numbers && g.oneIn(3) {
		text += " DEFAULT 0"
	} else if strings.HasPrefix(c.sql, "DATETIME(6)") && !c.inPrimary && g.oneIn(2) {
		text += " DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)"
	}
	if g.flavor != sandbox.MySQL57 && !c.notNull && g.oneIn(10) {
		text += " INVISIBLE"
	}
	if g.oneIn(10) {
		text += " COMMENT " + literal(pick(g, "UNSIGNED", "a, b INT)", "it's", "CHARACTER SET utf32"))
	}
	return text
}

func (g *generator) createTable() {
	t := &table{name: g.newName(), myISAM: g.oneIn(8)}
	for range 1 + g.IntN(12) {
		t.columns = append(t.columns, g.newColumn())
	}
	var keys []string
	switch g.IntN(4) {
	case 0:
		t.columns = append(t.columns, column{
			name: "id", dataType: dataType{sql: "BIGINT"}, inPrimary: true, automatic: true,
		})
		t.primary, keys = true, []string{"PRIMARY KEY (id)"}
	case 1, 2:
		keys = g.choosePrimary(t)
	}
	if g.oneIn(2) {
		keys = append(keys, g.newIndex(t))
	}
	elements := []string{selector + " INT"}
	for _, c := range t.columns {
		elements = append(elements, g.declare(c))
	}
	g.Shuffle(len(elements), func(i, j int) { elements[i], elements[j] = elements[j], elements[i] })
	options := pick(g, "", " DEFAULT CHARSET = "+g.charset())
	if t.myISAM {
		options += " ENGINE = MyISAM"
	}
	if g.try("CREATE TABLE %s (%s)%s", t.name, strings.Join(append(elements, keys...), ", "), options) {
		g.tables = append(g.tables, t)
	}
}

// choosePrimary makes a key of up to two columns, if the table has any that will do.
func (g *generator) choosePrimary(t *table) []string {
	var names []string
	for i, most := 0, 1+g.IntN(2); i < len(t.columns) && len(names) < most; i++ {
		if c := &t.columns[i]; c.keyable && c.isWritable() {
			c.inPrimary, c.notNull, t.primary, names = true, true, true, append(names, c.name)
		}
	}
	if !t.primary {
		return nil
	}
	// The first unique key without NULLs stands in for a primary one.
	return []string{pick(g, "PRIMARY KEY", "PRIMARY KEY", "UNIQUE KEY") + " (" + strings.Join(names, ", ") + ")"}
}

func (g *generator) newIndex(t *table) string {
	name := g.newName()
	t.indexes = append(t.indexes, name)
	keyable := t.where(column.isKeyable)
	blobs := t.where(func(c column) bool { return c.large && (c.family == texts || c.family == bytes) })
	switch {
	case g.isMySQL8() && g.oneIn(3): // This and the next add a hidden column.
		return fmt.Sprintf("KEY %s ((%s + 1))", name, selector)
	case g.isMariaDB() && len(blobs) > 0 && g.oneIn(3):
		return fmt.Sprintf("UNIQUE KEY %s (%s, %s)", name, pick(g, blobs...).name, selector)
	case len(keyable) > 0 && g.oneIn(2):
		return fmt.Sprintf("%s %s (%s, %s)", pick(g, "KEY", "UNIQUE KEY"), name, pick(g, keyable...).name, selector)
	}
	return fmt.Sprintf("KEY %s (%s)", name, selector)
}
