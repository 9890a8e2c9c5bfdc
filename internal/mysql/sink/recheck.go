package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/neteffect"
)

var errRedefined = errors.New("a definition on the standby has changed outside the log")

// recheck proves, before a batch commits, that the definitions it relied on still hold. DDL can bypass the log.
//
// The batch holds a metadata lock on each table that it has written, so what is read then is what its rows met.
// DDL makes a server open its table anew, so while Opened_tables stands still, there is nothing to read.
type recheck struct {
	aux  *auxConn
	keys *keys
	// guard is how the body of each trigger must begin. It is empty until some rows go as SQL.
	guard  string
	tables map[change.TableName]*watchedTable
	// written are those of the open transaction.
	written []*watchedTable
	// keysRelied says that it has relied on the foreign keys, even if on no table.
	keysRelied bool
	// keysHeldAt is as heldAt, for the foreign keys.
	keysHeldAt string
}

type watchedTable struct {
	name change.TableName
	// indexes is what they were before the applier read its keys.
	indexes []neteffect.IndexPart
	// heldAt is the Opened_tables at which that was last confirmed.
	heldAt  string
	written bool
	// asSQL says that its triggers count.
	asSQL bool
}

// watch must precede the reading of a table's keys.
func (r *recheck) watch(ctx context.Context, name change.TableName) (_ *watchedTable, err error) {
	if table := r.tables[name]; table != nil {
		return table, nil
	}
	table := &watchedTable{name: name}
	if table.indexes, err = r.aux.catalog().Indexes(ctx, name); err != nil {
		return nil, err
	}
	r.tables[name] = table
	return table, nil
}

// rely notes that the open transaction writes to a table in a way that is right only under its known definition.
func (r *recheck) rely(table *watchedTable) {
	if !table.written {
		table.written, r.written = true, append(r.written, table)
	}
}

// begin precedes each batch.
func (r *recheck) begin() {
	for _, table := range r.written {
		table.written = false
	}
	r.written, r.keysRelied = r.written[:0], false
}

func (r *recheck) relied() bool { return len(r.written) > 0 || r.keysRelied }

// forget must go with the forgetting of the tables' keys.
func (r *recheck) forget() {
	r.begin()
	clear(r.tables)
}

// confirm returns errRedefined if the batch must be rolled back. All its rows must have been sent.
func (r *recheck) confirm(ctx context.Context, merged bool) error {
	if !r.relied() {
		return nil
	}
	status, err := r.aux.rows(ctx, "SHOW GLOBAL STATUS LIKE 'Opened\\_tables'")
	if err != nil {
		return err
	}
	opened := status[0][1]
	for _, table := range r.written {
		if table.heldAt == opened {
			continue
		}
		if err := r.confirmTable(ctx, table); err != nil {
			return err
		}
		table.heldAt = opened
	}
	// Only from 8.0 on does MySQL open a table anew when it becomes a parent.
	if !merged || r.keysHeldAt == opened && r.aux.conn.Dialect.MySQLSince(80000) {
		return nil
	}
	if err := r.keys.confirm(ctx); err != nil {
		return err
	}
	r.keysHeldAt = opened
	return nil
}

func (r *recheck) confirmTable(ctx context.Context, table *watchedTable) error {
	indexes, err := r.aux.catalog().Indexes(ctx, table.name)
	if err != nil {
		return err
	}
	if !slices.Equal(indexes, table.indexes) {
		return errRedefined
	}
	if !table.asSQL {
		return nil
	}
	return r.confirmTriggers(ctx, table.name)
}

// confirmTriggers returns errRedefined for a table with a trigger that the triggerGuard would make again.
func (r *recheck) confirmTriggers(ctx context.Context, name change.TableName) error {
	if name.Database == "sys" {
		return nil
	}
	triggers, err := r.aux.rows(ctx,
		fmt.Sprintf("SELECT event_object_schema, event_object_table, LEFT(action_statement, 1000) "+
			"FROM information_schema.triggers WHERE event_object_schema = %s AND event_object_table = %s",
			dbconn.Quote(name.Database), dbconn.Quote(name.Table)))
	for _, row := range triggers {
		if row[0] == name.Database && row[1] == name.Table && !strings.HasPrefix(row[2], r.guard) {
			return errRedefined
		}
	}
	return err
}
