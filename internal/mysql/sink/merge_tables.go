package sink

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/neteffect"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
	"github.com/afterimage-db/afterimage/internal/mysql/rowmerge"
)

// The questions about a table's keys are likely to pay once it has had so many events, or bytes of them.
const (
	eventsBeforeNet = 32
	bytesBeforeNet  = 32 << 10
)

// mergeTables finds the standby's tables whose logged rows can be merged.
type mergeTables struct {
	*target
	recheck      *recheck
	byDefinition map[string]*mergeTable
}

type mergeTable struct {
	name, folded change.TableName
	kept         bool
	// event is the first of its table maps.
	event binlog.Event
	// events and size count its rows so far.
	events, size int
	// asked says that watched and rule are what they will be. Both are nil if each change must be applied.
	asked   bool
	watched *watchedTable
	rule    *rowmerge.Table
}

func (m *mergeTables) forget() { clear(m.byDefinition) }

func (m *mergeTables) mappedBy(e binlog.Event, logged binlog.TableMap) *mergeTable {
	table := m.byDefinition[string(logged.Definition)]
	if table == nil {
		name := logged.Name()
		table = &mergeTable{name: name, folded: folded(name), kept: m.selection.keeps(name), event: e}
		table.event.Body = bytes.Clone(e.Body)
		m.byDefinition[string(logged.Definition)] = table
	}
	return table
}

// ask reads a table's keys, if it is time to. A standby that will not answer gets each change.
func (m *mergeTables) ask(ctx context.Context, table *mergeTable, relative *relative) error {
	// Only its keys can show that the updates of such a parent do not cascade.
	due := table.events >= eventsBeforeNet || table.size >= bytesBeforeNet ||
		relative != nil && len(relative.updatesCascade) > 0
	if table.asked || !due || change.IsSystemDatabase(table.name.Database) {
		return nil
	}
	watched, err := m.recheck.watch(ctx, table.name)
	var facts neteffect.Table
	if err == nil {
		facts, err = m.aux.catalog().Table(ctx, table.name, watched.indexes)
	}
	if dbconn.Transient(err) {
		return err
	}
	if table.asked = true; err == nil {
		table.watched, table.rule = watched, m.ruleFor(table, &facts, relative)
	}
	return nil
}

func (m *mergeTables) ruleFor(table *mergeTable, facts *neteffect.Table, relative *relative) *rowmerge.Table {
	keys, merges := facts.Undecoded(m.conn.Dialect)
	stamped := func(c neteffect.Column) bool { return c.Type == "timestamp" || c.Type == "datetime" }
	if !merges || m.context.refused[clockVariable] && slices.ContainsFunc(facts.Columns, stamped) {
		return nil
	}
	event, _ := table.event.TableMap() // It has been read before.
	logged, err := rowimage.ParseTableMap(event.Definition, table.event.Format.MariaDB)
	if err != nil {
		return nil // The server may well know a type that this release does not.
	}
	rule := &rowmerge.Table{Cutter: rowimage.NewCutter(logged, len(facts.Columns)), Keys: keys}
	if rule.Cutter == nil {
		return nil
	}
	if relative != nil && len(relative.updatesCascade) > 0 {
		// InnoDB ends each index with the primary key, and lets a child refer to that part too.
		rule.Cascading = slices.Concat(keys.Primary, columnsOf(facts, relative.updatesCascade))
	}
	return rule
}

// columnsOf returns those of some indexes, or of all if the table lacks one of them.
func columnsOf(table *neteffect.Table, indexes []string) (columns []int) {
	all := slices.ContainsFunc(indexes, func(name string) bool {
		return !slices.ContainsFunc(table.Indexes, func(p neteffect.IndexPart) bool { return p.Index == name })
	})
	for _, part := range table.Indexes {
		if all || slices.ContainsFunc(indexes, func(name string) bool { return strings.EqualFold(name, part.Index) }) {
			columns = append(columns, table.ColumnNamed(part.Column))
		}
	}
	return columns
}
