package fold

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/tests/rig"
)

// Moment is a database as SELECT showed it at one position.
type Moment struct{ snapshot }

// Moments returns all of them, oldest first.
func (h History) Moments() (moments []Moment) {
	for _, s := range h {
		moments = append(moments, Moment{s})
	}
	return moments
}

// Now reads the database, whether or not the log has grown.
func (s *Session) Now() Moment {
	s.t.Helper()
	at, err := rig.ParsePosition(s.server.Position())
	s.check(err)
	s.snapshotAt(at)
	return Moment{s.history[len(s.history)-1]}
}

// Position is where the log ended.
func (m Moment) Position() rig.Position { return m.at }

// Tables returns their names, in order.
func (m Moment) Tables() []Name {
	return slices.SortedFunc(maps.Keys(m.tables), func(a, b Name) int { return strings.Compare(a.Table, b.Table) })
}

// Compare says how some rows differ from a table's. They may lack only generated columns.
func (m Moment) Compare(name Name, rows []rig.Row) error {
	shown := table{columns: m.tables[name].columns}
	for _, image := range rows {
		cells, err := shown.read(image)
		if err != nil {
			return err
		}
		for i, c := range shown.columns {
			if cells[i].kind == absent && !c.generated {
				return fmt.Errorf("a row lacks the column %s", c.name)
			}
		}
		shown.rows = append(shown.rows, cells)
	}
	return shown.compare(m.tables[name].rows)
}

// Same says how its tables and their rows differ from another's.
func (m Moment) Same(other Moment) error {
	if !slices.Equal(m.Tables(), other.Tables()) {
		return fmt.Errorf("the tables are %v, and not %v", m.Tables(), other.Tables())
	}
	var faults []error
	for name, t := range m.tables {
		if want := other.tables[name]; !slices.Equal(t.columns, want.columns) {
			faults = append(faults, fmt.Errorf("%s has the columns %v, and not %v", name, t.columns, want.columns))
		} else if err := t.compare(want.rows); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(faults...)
}
