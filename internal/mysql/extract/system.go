package extract

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/system"
)

// listedSchema is UsersSchema with the system databases, for lists of tables that are then narrowed by name.
func listedSchema(column string) string {
	return "(" + UsersSchema(column) + " OR " + inSystem(column) + ")"
}

func inSystem(column string) string { return "CAST(" + column + " AS BINARY) IN ('mysql', 'sys')" }

// admits reports whether a table belongs in the catalog. It notes a provider's.
func (c *Catalog) admits(name change.TableName) bool {
	owner := system.OwnerOf(name)
	if owner == system.Provider {
		c.Providers = append(c.Providers, name)
	}
	return owner == system.Application || owner == system.DBA
}

// systemObjectLists give the kind, name, table and definer of each object in one database.
var systemObjectLists = []string{
	"SELECT routine_type, routine_name, '', definer FROM information_schema.routines WHERE routine_schema = '%s' " +
		"ORDER BY 2, LENGTH(routine_type)",
	"SELECT 'VIEW', table_name, '', definer FROM information_schema.views WHERE table_schema = '%s'",
	"SELECT 'TRIGGER', trigger_name, event_object_table, definer FROM information_schema.triggers " +
		"WHERE event_object_schema = '%s' ORDER BY action_order",
	"SELECT 'EVENT', event_name, '', definer FROM information_schema.events WHERE event_schema = '%s'",
}

// readSystemObjects adds the routines, views, triggers and events that a DBA keeps in the system databases.
func (l *cataloger) readSystemObjects(ctx context.Context) error {
	for _, database := range []string{"mysql", "sys"} {
		for _, query := range systemObjectLists {
			listed, err := l.admin.Rows(ctx, fmt.Sprintf(query, database))
			if err != nil {
				return err
			}
			for _, row := range listed {
				o := Object{Kind: row[0], Name: change.TableName{Database: database, Table: row[1]}, On: row[2]}
				on := change.TableName{Database: database, Table: o.On}
				if system.OwnerOfDefined(o.Name, row[3]) != system.DBA || system.OwnerOf(on) != system.DBA {
					continue
				}
				if err := l.show(ctx, &o); err != nil {
					return fmt.Errorf("%s %s: %w", o.Kind, o.Name, err)
				}
				l.catalog.Objects = append(l.catalog.Objects, o)
			}
		}
	}
	return nil
}

// Holds reports whether the catalog has a table or another object of that name.
func (c *Catalog) Holds(name change.TableName) bool {
	return slices.ContainsFunc(c.Tables, func(t Table) bool { return t.Name == name }) ||
		slices.ContainsFunc(c.Objects, func(o Object) bool {
			return o.Name.Database == name.Database && strings.EqualFold(o.Name.Table, name.Table)
		})
}
