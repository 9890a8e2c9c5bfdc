package dictionary

import (
	"errors"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

func (s *step) create() {
	s.table = s.tableName(s.database)
	if s.err != nil {
		return
	}
	// MariaDB does not log an IF NOT EXISTS that finds the table. MySQL does.
	old := s.current(s.table)
	switch {
	case s.head.Temporary:
		s.createTemporary()
	case !s.head.Conditional || old.existence == absent || old.existence == unknown && s.Dialect().MariaDBSince(100100):
		s.createTable()
	case old.existence == unknown:
		v := s.derive(s.table, s.table)
		v.existence = present
		s.explain(v, errors.New("it says IF NOT EXISTS, and whether the table existed is not known"))
	}
}

func (s *step) createTable() {
	source, like := s.likeClause()
	if like && !s.shadowed(source) {
		s.copyTable(s.table, source)
		return
	}
	v := s.replace(s.table, present)
	def, err := s.definitionOf(source, like)
	v.def = def
	if err != nil {
		s.explain(v, err)
	}
}

func (s *step) createTemporary() {
	if !s.head.Conditional || !s.shadowed(s.table) {
		def, _ := s.definitionOf(s.likeClause())
		s.catalog.setTemporary(s.temporary(s.table), def)
	}
	s.err = nil // No real table is affected.
}

func (s *step) likeClause() (change.TableName, bool) {
	if !s.Accept("LIKE") && !s.Accept("(", "LIKE") {
		return change.TableName{}, false
	}
	return s.tableName(s.database), true
}

func (s *step) definitionOf(source change.TableName, like bool) (*definition, error) {
	if !like {
		return s.creation(s.head, s.databaseDefaults(), s.mayBeStale())
	}
	def, shadowed := s.catalog.temporaries[s.temporary(source)]
	if !shadowed {
		def = s.current(source).def
	}
	if def == nil {
		return nil, unknownDefinition(source)
	}
	return def.copy(), nil
}

func unknownDefinition(name change.TableName) error {
	return fmt.Errorf("the definition of %s before it is not known", name)
}

func (s *step) copyTable(name, source change.TableName) {
	v := s.derive(name, source)
	v.existence, v.def, v.copied = present, v.def.copy(), true
	if v.def == nil {
		s.explain(v, unknownDefinition(source))
	}
}

func (s *step) drop() {
	for more := true; more; more = s.Accept(",") {
		name := s.tableName(s.database)
		switch {
		case s.err != nil:
			return
		case s.shadowed(name):
			s.catalog.dropTemporary(s.temporary(name))
		case !s.head.Temporary:
			s.replace(name, absent)
		}
	}
}

func (s *step) renameAll() {
	var moves []move
	for more := true; more; more = s.Accept(",") {
		from := s.tableName(s.database)
		s.SkipWait()
		s.expect("TO")
		moves = append(moves, move{from: from, to: s.tableName(s.database)})
	}
	if s.err != nil {
		return
	}
	for _, m := range moves {
		// In MySQL, RENAME TABLE does not see temporary tables.
		if s.Dialect().MariaDB && s.shadowed(m.from) {
			s.renameTemporary(m.from, m.to)
		} else {
			s.rename(m.from, m.to)
		}
	}
}

func (s *step) renameTemporary(from, to change.TableName) {
	def := s.catalog.temporaries[s.temporary(from)]
	s.catalog.dropTemporary(s.temporary(from))
	s.catalog.setTemporary(s.temporary(to), def)
}

func (s *step) rename(from, to change.TableName) {
	source, target := s.current(from), s.current(to)
	doubtful := s.head.Conditional && source.existence != present
	switch {
	case from == to, doubtful && source.existence == absent:
		return
	case doubtful && target.existence == present: // It would have failed, had there been a source.
	case doubtful:
		s.explain(s.replace(to, unknown), fmt.Errorf("it says IF EXISTS, and whether %s existed is not known", from))
	default:
		v := s.derive(to, from)
		v.existence = present
		if v.def != nil {
			v.def = v.def.movedTo(from, to)
		} else if v.reason == "" {
			s.explain(v, unknownDefinition(from))
		}
	}
	s.replace(from, absent)
	s.move(move{from: from, to: to})
}

func (s *step) alter(a *alteration) {
	switch {
	case s.shadowed(a.table):
		s.alterTemporary(a)
		return
	case s.err != nil:
		return
	case s.head.Conditional && s.head.Object == "TABLE" && s.current(a.table).existence == absent:
		return
	}
	v := s.derive(a.table, a.table)
	if v.lossy = !a.lossless(); !v.lossy {
		v.alteration = a
	}
	if !s.head.Conditional || s.head.Object != "TABLE" {
		v.existence = present
	}
	if v.def != nil {
		var err error
		if v.def, err = a.apply(v.def, s.databaseCharset()); err != nil {
			s.explain(v, err)
		}
	} else if v.reason == "" {
		s.explain(v, unknownDefinition(a.table))
	}
	if columns := a.renamings(); len(columns) > 0 {
		s.move(move{from: a.table, to: a.table, columns: columns})
	}
	switch none := (change.TableName{}); {
	case a.newName != none:
		s.rename(a.table, a.newName)
	case a.splitsOff != none:
		s.copyTable(a.splitsOff, a.table)
	case a.absorbs != none:
		s.replace(a.absorbs, absent)
	}
}

func (s *step) alterTemporary(a *alteration) {
	var def *definition
	if old := s.catalog.temporaries[s.temporary(a.table)]; old != nil && s.err == nil {
		def, _ = a.apply(old, s.databaseCharset())
	}
	s.catalog.setTemporary(s.temporary(a.table), def)
	if a.newName != (change.TableName{}) {
		s.renameTemporary(a.table, a.newName)
	}
	s.err = nil // No real table is affected.
}
