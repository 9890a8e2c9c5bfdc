package sink

import (
	"fmt"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
)

// gathering sorts the row events of some transactions by table.
type gathering struct {
	*planner
	tables  []*tableRows
	byTable map[*mergeTable]*tableRows
	// others says that the log names a table which the standby does not keep.
	others bool
	// inForce holds the maps of the source statement that is being read.
	inForce []gatheredMap
	// spare is where the next event is copied to.
	spare []byte
	// memory counts the bytes that are kept. A compressed transaction can have far more than its size in the log.
	memory int
}

type gatheredMap struct {
	id    uint64
	table *mergeTable
}

func (g *gathering) add(e binlog.Event) error {
	switch {
	case e.Type == binlog.TableMapEvent:
		return g.addMap(e)
	case e.Type.IsRows():
		return g.addRows(e)
	}
	return nil
}

func (g *gathering) addMap(e binlog.Event) error {
	m, err := e.TableMap()
	if err != nil {
		return err
	}
	table := g.planner.tables.mappedBy(e, m)
	g.inForce, g.others = append(g.inForce, gatheredMap{m.ID, table}), g.others || !table.kept
	return g.own.checkRows(table.name)
}

func (g *gathering) addRows(e binlog.Event) error {
	rows, err := e.Rows()
	if err != nil {
		return err
	}
	var table *mergeTable
	for _, m := range g.inForce {
		if m.id == rows.TableID {
			table = m.table
		}
	}
	if rows.Flags&binlog.StatementEnd != 0 {
		g.inForce = g.inForce[:0]
	}
	switch {
	case table == nil && !rows.IsPlaceholder():
		return fmt.Errorf("the row event at offset %d has no table map", e.Offset)
	case table != nil && table.kept:
		g.keep(g.rowsOf(table), e, rows)
	}
	return nil
}

func (g *gathering) rowsOf(table *mergeTable) *tableRows {
	rows := g.byTable[table]
	if rows == nil {
		rows = &tableRows{mergeTable: table, relative: g.keys.related[table.folded]}
		rows.unfit = table.asked && table.rule == nil
		g.byTable[table], g.tables = rows, append(g.tables, rows)
	}
	return rows
}

func (g *gathering) keep(table *tableRows, e binlog.Event, rows binlog.Rows) {
	kind, flags := rowimage.KindOf(e.Type), rows.StandbyFlags()
	if flags&binlog.NoForeignKeyChecks == 0 && kind != rowimage.Insert {
		table.deletes = table.deletes || kind == rowimage.Delete
		table.updates = table.updates || kind != rowimage.Delete
	}
	table.events, table.size = table.events+1, table.size+len(rows.Images)
	table.header, table.flags, table.bytes = e.Header, table.flags|flags, table.bytes+int64(len(rows.Images))
	// An update that is made of two events must still fit a statement.
	large := len(rows.Images) > min(netEventBytes, g.maxPacket/8)
	if table.unfit = table.unfit || large || g.memory > planBytes; table.unfit {
		return
	}
	g.memory += len(rows.Images)
	if len(rows.Images) > cap(g.spare) {
		g.spare = make([]byte, 0, max(len(rows.Images), 64<<10))
	}
	g.spare = append(g.spare, rows.Images...)
	table.changes, g.spare = append(table.changes, rowsEvent{kind, g.spare}), g.spare[len(g.spare):]
}
