package undosql

import (
	"fmt"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// blind is a variable. It says that a trigger could be hidden from the account, as only MySQL hides them from a writer.
const blind = "@undo_blind"

func setBlind(tables []*table) string {
	conditions := make([]string, len(tables))
	for i, t := range tables {
		conditions[i] = seesTriggers(t.name)
	}
	return "SET " + blind + " = VERSION() NOT LIKE '%MariaDB%' AND NOT (" + strings.Join(conditions, "\n  AND ") + ")"
}

// rowsWritten counts them for the session, with those of triggers. It takes no privilege. MariaDB skips it.
const rowsWritten = "(0 /*!50700 + (SELECT SUM(variable_value) FROM performance_schema.session_status\n" +
	"  WHERE variable_name IN ('Handler_write', 'Handler_update', 'Handler_delete')) */)"

// seesTriggers holds if the account has the privilege without which a server hides a table's triggers.
func seesTriggers(table change.TableName) string {
	const granted = "EXISTS (SELECT 1 FROM information_schema.%s_privileges WHERE privilege_type = 'TRIGGER'\n" +
		"      AND CAST(REPLACE(grantee, '''', '') AS BINARY) = CAST(CURRENT_USER() AS BINARY)%s)"
	database := textOf(table.Database)
	return "(" + strings.Join([]string{
		fmt.Sprintf(granted, "user", ""),
		fmt.Sprintf(granted, "schema", " AND "+database+" LIKE table_schema"),
		fmt.Sprintf(granted, "table", " AND table_schema = "+database+" AND table_name = "+textOf(table.Table)),
	}, "\n    OR ") + ")"
}
