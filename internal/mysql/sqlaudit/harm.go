package sqlaudit

import (
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Harm implements engine.SQL.
func (SQL) Harm(sql string) engine.Harm {
	parser := sqltext.NewParser(sql, sqltext.Dialect{MariaDB: true})
	head := parser.Head()
	gone := head.Verb == "DROP" || head.OrReplace
	switch {
	case head.Object == "DATABASE" && gone:
		return engine.DropsDatabase
	case head.Object != "TABLE" || head.Temporary:
		return engine.Harmless
	case head.Verb == "DROP":
		return engine.DropsTables
	case gone, head.Verb == "TRUNCATE", head.Ignore:
		return engine.CutsTable
	case head.Verb != "ALTER":
		return engine.Harmless
	}
	for ; !parser.Done(); parser.Next() {
		spares := parser.Peek().IsAny("INDEX", "KEY", "PRIMARY", "FOREIGN", "CONSTRAINT", "CHECK", "DEFAULT")
		if parser.Is("DROP") && !spares ||
			parser.IsAny("TRUNCATE", "EXCHANGE", "DISCARD", "MODIFY", "CHANGE", "IGNORE") {
			return engine.CutsTable
		}
	}
	return engine.AltersTable
}
