package dictionary

import (
	"reflect"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

type parsedReading struct {
	from      stream.Position
	databases []engine.DatabaseReading
	tables    []parsedTable
}

type parsedTable struct {
	name change.TableName
	def  *definition
}

// proof is what a reading shows about an earlier place: a table's definition, or a
// database's character set.
type proof struct {
	def        *definition
	candidates []*engine.Table
	charset    string
	by         moment
	// indirect says that the reading was of a copy, which has no foreign keys.
	indirect bool
}

func (p proof) beats(other proof) bool {
	if p.indirect != other.indirect {
		return other.indirect
	}
	return p.by.before(other.by)
}

// parse leaves out a table that it cannot read, such as a view.
func (c *catalog) parse(r engine.SchemaReading) *parsedReading {
	parsed := &parsedReading{from: r.From, databases: slices.Clone(r.Databases)}
	dialect := sqltext.Dialect{MariaDB: r.MariaDB, Version: r.Version}
	for _, table := range r.Tables {
		def, err := readDefinition(table.Create, dialect, table.Name.Database, c.fold)
		if err != nil {
			continue
		}
		def = c.parsed.intern(outlineOf(table.Name, def), def)
		parsed.tables = append(parsed.tables, parsedTable{name: table.Name, def: def})
	}
	return parsed
}

// read applies a reading at the moment that it ended.
func (c *catalog) read(r *parsedReading, m moment) {
	for _, db := range r.databases {
		c.readDatabase(c.fold.database(db.Name), canonicalCharset(db.Charset), r.from, m)
		c.readCollation(c.fold.database(db.Name), db.Collation, r.from, m)
	}
	for _, table := range r.tables {
		v := c.version(c.fold.table(table.name), now)
		if c.changedSince(v.name, r.from) {
			continue
		}
		def := table.def.withLabelsOf(v.def)
		c.prove(&v, def, m)
		if v.def == nil || v.inferred || def.adds(v.def) || !reflect.DeepEqual(def.indexes, v.def.indexes) {
			c.record(&version{moment: m, name: v.name, existence: present, def: def})
		}
	}
}

// changedSince reports whether a statement after the position has touched a table.
func (c *catalog) changedSince(name change.TableName, from stream.Position) bool {
	for _, v := range slices.Backward(c.tables[name]) {
		if !from.Before(v.at) {
			break
		}
		if v.order < readingOrder {
			return true
		}
	}
	return from.Before(c.database(name.Database, now).emptied.at)
}

func (c *catalog) readDatabase(name, charset string, from stream.Position, m moment) {
	db := c.database(name, now)
	if charset == "" || db.order < readingOrder && from.Before(db.at) {
		return
	}
	at := place{moment: db.moment, name: change.TableName{Database: name}}
	if _, proved := c.proofs[at]; proved || db.charset == "" {
		c.offer(at, proof{charset: charset, by: m})
	}
	if db.charset != charset || db.existence != present {
		push(c, c.databases, name, databaseVersion{
			moment: m, existence: present, charset: charset, emptied: db.emptied,
		})
	}
}

// prove carries a definition back through a table's history, for as long as no
// statement has lost part of it and it tells something new.
func (c *catalog) prove(v *version, def *definition, by moment) {
	for upTo, indirect := by, false; ; {
		def = c.unmove(def, v.moment, upTo)
		if v.def != nil && !v.inferred && (indirect || !def.adds(v.def)) {
			return
		}
		p := proof{def: def, candidates: []*engine.Table{c.publish(v.name, def)}, by: by, indirect: indirect}
		c.offer(place{moment: v.moment, name: v.name}, p)
		if v.origin == nil {
			return
		}
		upTo = moment{at: v.at, order: v.order - 1}
		def = v.revert(c.unmove(def, upTo, v.moment))
		if def == nil {
			return
		}
		v, indirect = v.origin, indirect || v.copied
	}
}

// revert returns the definition of a version's origin, given its own, or nil if there is no telling.
func (v *version) revert(def *definition) *definition {
	if v.copied {
		return def.copy()
	}
	if v.lossy {
		return nil
	}
	def = def.movedTo(v.name, v.origin.name)
	if v.alteration != nil {
		return v.alteration.revert(def)
	}
	return def
}

// offer keeps a proof unless there is a better one.
func (c *catalog) offer(at place, p proof) {
	if old, ok := c.proofs[at]; ok && !p.beats(old) {
		return
	}
	c.proofs[at] = p
	if at.before(c.revised) {
		c.revised = at.moment
	}
}

// completedBy fills in the character sets that were not known.
func (def *definition) completedBy(proved *definition) *definition {
	def = def.clone()
	if def.charset == "" {
		def.charset, def.collation = proved.charset, proved.collation
	}
	for i := range def.columns {
		def.columns[i].Charset, def.columns[i].Collation = proved.columns[i].Charset, proved.columns[i].Collation
	}
	return def
}

// withLabelsOf restores the labels that SHOW CREATE TABLE has spoiled, in a reading from a file or an
// earlier agent: it prints a question mark for each character that takes four bytes in UTF-8.
func (def *definition) withLabelsOf(followed *definition) *definition {
	spoils := func(whole, shown string) bool {
		return shown == strings.Map(func(r rune) rune {
			if r > 0xFFFF {
				return '?'
			}
			return r
		}, whole)
	}
	restored := def
	for i, c := range def.columns {
		if followed == nil || !hasLabels(c) {
			continue
		}
		at := findColumn(followed.columns, c.Name)
		if at < 0 {
			continue
		}
		labels := followed.columns[at].Labels
		if !slices.Equal(labels, c.Labels) && slices.EqualFunc(labels, c.Labels, spoils) {
			restored = restored.clone()
			restored.columns[i].Labels = labels
		}
	}
	return restored
}
