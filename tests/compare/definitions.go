package compare

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// catalog is a system table, with the columns that identify an entry. The first
// of them is the schema or the user that the entry belongs to.
type catalog struct{ table, key string }

var schemaCatalogs = []catalog{
	{"information_schema.schemata", "schema_name"},
	{"information_schema.tables", "table_schema table_name"},
	{"information_schema.columns", "table_schema table_name column_name"},
	{"information_schema.statistics", "table_schema table_name index_name seq_in_index"},
	{"information_schema.partitions", "table_schema table_name partition_name subpartition_name"},
	{"information_schema.table_constraints", "table_schema table_name constraint_type constraint_name"},
	{
		"information_schema.key_column_usage",
		"table_schema table_name constraint_name column_name referenced_table_name",
	},
	{"information_schema.referential_constraints", "constraint_schema table_name constraint_name"},
	{"information_schema.check_constraints", "constraint_schema table_name constraint_name"},
	{"information_schema.views", "table_schema table_name"},
	{"information_schema.routines", "routine_schema routine_type routine_name"},
	{"information_schema.parameters", "specific_schema routine_type specific_name ordinal_position"},
	{"information_schema.triggers", "trigger_schema trigger_name"},
	{"information_schema.events", "event_schema event_name"},
}

var accountCatalogs = []catalog{
	{"mysql.user", "user host"},
	{"mysql.db", "user host db"},
	{"mysql.tables_priv", "user host db table_name"},
	{"mysql.columns_priv", "user host db table_name column_name"},
	{"mysql.procs_priv", "user host db routine_type routine_name"},
	{"mysql.proxies_priv", "user host proxied_user proxied_host"},
	{"mysql.global_grants", "user host priv"},
	{"mysql.role_edges", "to_user to_host from_user from_host"},
	{"mysql.default_roles", "user host default_role_user default_role_host"},
	{"mysql.roles_mapping", "user host role"},
}

// localFields describe a server's own history, and not what it holds.
var localFields = strings.Fields(`
	avg_row_length cardinality checksum data_free data_length index_length max_data_length max_index_length table_rows
	check_time create_time created last_altered last_executed password_last_changed timestamp update_time
	auto_increment grantor originator status`)

// definitions reads every catalog entry in scope, by a label that names it.
func (s *session) definitions(ctx context.Context) (map[string]record, error) {
	found := map[string]record{}
	for _, c := range schemaCatalogs {
		if err := s.readCatalog(ctx, c, s.inScope(c.owner()), found); err != nil {
			return nil, err
		}
	}
	if len(s.schemas) > 0 {
		return found, nil
	}
	for _, c := range accountCatalogs {
		if err := s.readCatalog(ctx, c, fmt.Sprintf(`CAST(%s AS BINARY) LIKE 'app\_%%'`, c.owner()),
			found); err != nil {
			return nil, err
		}
	}
	return found, s.each(ctx, "XA RECOVER", func(_, values []string) error {
		found[fmt.Sprintf("prepared XA transaction %q", values)] = record{}
		return nil
	})
}

func (s *session) readCatalog(ctx context.Context, c catalog, condition string, found map[string]record) error {
	entries, err := s.records(ctx, "SELECT * FROM "+c.table+" WHERE "+condition)
	if isNoSuchTable(err) { // Every flavor lacks a few.
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		for _, field := range localFields {
			delete(entry, field)
		}
		// MariaDB keeps a lock or an expiry where mysql.user does not show it.
		if c.table == "mysql.user" && entry["is_role"] != "Y" {
			query := "SHOW CREATE USER " + quote(entry["user"]) + "@" + quote(entry["host"])
			if err := s.each(ctx, query, func(_, values []string) error {
				entry["definition"] = values[0]
				return nil
			}); err != nil && !isIgnoredAccount(err) {
				return err
			}
		}
		found[c.label(entry)] = entry
	}
	return nil
}

func (c catalog) owner() string { return strings.Fields(c.key)[0] }

func (c catalog) label(entry record) string {
	var parts []string
	for _, column := range strings.Fields(c.key) {
		if value, ok := entry[column]; ok && value != null {
			parts = append(parts, value)
		}
	}
	return c.table + " " + quote(parts...)
}

func isNoSuchTable(err error) bool {
	const unknownTable, noSuchTable = 1109, 1146
	refusal, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && (refusal.Number == unknownTable || refusal.Number == noSuchTable)
}

// isIgnoredAccount is for one at a host's name, under skip_name_resolve.
func isIgnoredAccount(err error) bool {
	const noRow, failed = 1133, 1396
	refusal, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && (refusal.Number == noRow || refusal.Number == failed)
}
