package sqllineage

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// sources returns the tables that some terms read. Anywhere stands for one that is not known, as a temporary one.
func (s *statement) sources(list terms) (sources []change.TableName) {
	named := s.tableAt(list.after("table"))
	for _, step := range sqltext.ReadProgram(s.textOf(list), s.dialect, "").Steps {
		for _, name := range step.Tables {
			named = append(named, s.resolve(name)...)
		}
	}
	for _, table := range named {
		s.describe(table)
		if holdsNoData(table) {
			continue
		}
		staged := strings.HasPrefix(table.Table, change.StagingPrefix) // Its rows go back to where they were.
		if !s.Knows(table) && s.owner == lineage.Anywhere && !staged {
			sources = append(sources, lineage.Anywhere)
		}
		sources = append(sources, table)
	}
	if s.owner != lineage.Anywhere {
		sources = append(sources, s.owner)
	}
	return slices.Compact(sources)
}

// holdsNoData knows the server's own tables, and those of MariaDB's sequence engine.
func holdsNoData(table change.TableName) bool {
	own := []string{"information_schema", "performance_schema", "sys"}
	return slices.Contains(own, strings.ToLower(table.Database)) ||
		strings.HasPrefix(table.Table, "seq_") && strings.Contains(table.Table, "_to_")
}

// target consumes the name of what the statement writes.
func (s *statement) target(p *sqltext.Parser) change.TableName {
	name, _ := p.TableName("")
	name = s.definitions.Stored(name)
	if name.Database == "" && name.Table == s.logged.Table {
		s.home = s.logged.Database
	}
	return s.resolve(name)[0]
}

// tableAt returns the tables that the first of some terms may name.
func (s *statement) tableAt(list terms) []change.TableName {
	p := sqltext.NewParser(s.textOf(list), s.dialect)
	if name, ok := p.TableName(""); ok {
		return s.resolve(name)
	}
	return nil
}

// resolve returns the one or more tables that a name may mean. The log has no default database for rows.
func (s *statement) resolve(name change.TableName) (tables []change.TableName) {
	name = s.definitions.Stored(name)
	if name.Database != "" {
		return []change.TableName{name}
	}
	for _, table := range s.tables {
		if table.Table == name.Table {
			tables = append(tables, table)
		}
	}
	switch {
	case len(tables) > 0:
		return tables
	case s.home == "" && name.Table == s.logged.Table && s.last.op == change.Update:
		return []change.TableName{s.logged}
	case s.home == "" && len(s.Named(name.Table)) > 0:
		return s.Named(name.Table)
	}
	return []change.TableName{s.definitions.Stored(change.TableName{Database: s.home, Table: name.Table})}
}

func (s *statement) textOf(list terms) string {
	if len(list) == 0 {
		return ""
	}
	return s.text[list[0].start:max(list[0].start, min(list[len(list)-1].end, len(s.text)))]
}
