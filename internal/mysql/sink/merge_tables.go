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
	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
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
	// under is the foreign keys that their rules were made for.
	under keysDigest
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

// renew precedes a plan. The foreign keys may have been read anew since the last, with no DDL in the log.
func (m *mergeTables) renew(current keysDigest) {
	if len(m.byDefinition) > rememberedMaps || m.under != current {
		m.forget()
	}
	m.under = current
}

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
	var referred []string
	if err == nil && relative != nil {
		referred, err = m.referredIndexes(ctx, table, relative.updatesCascade)
	}
	if dbconn.Transient(err) {
		return err
	}
	if table.asked = true; err == nil {
		table.watched, table.rule = watched, m.ruleFor(table, &facts, referred)
	}
	return nil
}

// referredIndexes names those of a parent through which updates cascade, with "" where the server does not say.
// It asks each time, since an ALTER of the parent can put a foreign key on another index and leave it as it was.
func (m *mergeTables) referredIndexes(
	ctx context.Context, parent *mergeTable, children []change.TableName,
) (indexes []string, _ error) {
	for _, child := range children {
		conn, err := m.aux.get(ctx)
		if err != nil {
			return nil, err
		}
		keys, err := rowsql.ReadForeignKeysOf(ctx, conn, child)
		if err != nil {
			return nil, err
		}
		keys = slices.DeleteFunc(keys, func(key rowsql.ForeignKey) bool {
			return !key.UpdatesCascade || folded(key.Parent) != parent.folded
		})
		if len(keys) == 0 {
			return []string{""}, nil
		}
		for _, key := range keys {
			indexes = append(indexes, key.ParentIndex)
		}
	}
	return indexes, nil
}

func (m *mergeTables) ruleFor(table *mergeTable, facts *neteffect.Table, referred []string) *rowmerge.Table {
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
	if len(referred) > 0 {
		// InnoDB ends each index with the primary key, and lets a child refer to that part too.
		rule.Cascading = slices.Concat(keys.Primary, columnsOf(facts, referred))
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
