package extract

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/globals"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

func (l *cataloger) readDatabases(ctx context.Context) error {
	listed, err := l.admin.Rows(ctx, "SELECT schema_name, "+
		"default_collation_name FROM information_schema.schemata WHERE "+UsersSchema("schema_name"))
	for _, row := range listed {
		shown, err := l.admin.Rows(ctx, "SHOW CREATE DATABASE "+sqltext.QuoteName(row[0]))
		if err != nil {
			return fmt.Errorf("database %s: %w", row[0], err)
		}
		l.catalog.Databases = append(l.catalog.Databases,
			Database{Name: row[0], Create: []byte(shown[0][1]), Collation: row[1]})
	}
	return err
}

// objectLists give each object's kind, database, name and table, in an order in which they can be created.
var objectLists = []string{
	"SELECT routine_type, routine_schema, routine_name, '' FROM information_schema.routines WHERE " +
		UsersSchema("routine_schema") + " ORDER BY 2, 3, LENGTH(routine_type)",
	"SELECT 'VIEW', table_schema, table_name, '' FROM information_schema.tables WHERE table_type = 'VIEW' AND " +
		UsersSchema("table_schema"),
	"SELECT 'TRIGGER', trigger_schema, trigger_name, event_object_table FROM information_schema.triggers WHERE " +
		UsersSchema("trigger_schema") + " ORDER BY action_order",
	"SELECT 'EVENT', event_schema, event_name, '' FROM information_schema.events WHERE " + UsersSchema("event_schema"),
}

func (l *cataloger) readObjects(ctx context.Context) error {
	for _, query := range objectLists {
		listed, err := l.admin.Rows(ctx, query)
		if err != nil {
			return err
		}
		for _, row := range listed {
			o := Object{Kind: row[0], Name: change.TableName{Database: row[1], Table: row[2]}, On: row[3]}
			if err := l.show(ctx, &o); err != nil {
				return fmt.Errorf("%s %s: %w", o.Kind, o.Name, err)
			}
			l.catalog.Objects = append(l.catalog.Objects, o)
		}
	}
	return inOrder(ctx, l.readSystemObjects, l.readEventZones, l.readServerObjects)
}

// readEventZones tells what SYSTEM means to each event. On a standby, a copy of the source's stands for it.
func (l *cataloger) readEventZones(ctx context.Context) error {
	zones := map[string]*engine.Zone{}
	for i := range l.catalog.Objects {
		o := &l.catalog.Objects[i]
		if o.TimeZone != globals.System && !strings.HasPrefix(o.TimeZone, globals.CopyPrefix) {
			continue
		}
		if zones[o.TimeZone] == nil {
			zone, err := globals.ReadZone(ctx, l.admin, o.TimeZone)
			if err != nil {
				return fmt.Errorf("event %s: %w", o.Name, err)
			}
			zones[o.TimeZone] = &zone
		}
		o.SystemZone, o.TimeZone = zones[o.TimeZone], globals.System
	}
	return nil
}

func (l *cataloger) show(ctx context.Context, o *Object) error {
	shown, err := l.admin.Rows(ctx, "SHOW CREATE "+o.Kind+" "+quoted(o.Name))
	if err != nil {
		return l.recoverObject(ctx, o, err)
	}
	row := shown[0][1:]
	if o.Kind != "VIEW" {
		o.SQLMode, row = row[0], row[1:]
	}
	if o.Kind == "EVENT" {
		o.TimeZone, row = row[0], row[1:]
	}
	o.Create, o.Charset, o.Collation = []byte(row[0]), row[1], row[2]
	if o.Kind != "VIEW" {
		o.DatabaseCollation = row[3]
	}
	if len(o.Create) == 0 {
		return errHiddenDefinition
	}
	if o.Kind != "VIEW" {
		return nil
	}
	// Each says that something is gone or does not fit, except those about what is deprecated.
	const code = 1
	harmless := []string{"1287", "1681", "3719", "3778"}
	warnings, err := l.admin.Rows(ctx, "SHOW WARNINGS")
	o.Broken = slices.ContainsFunc(warnings, func(warning []string) bool {
		return !slices.Contains(harmless, warning[code])
	})
	return err
}
