package decode

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// rememberedTables bounds the layouts that are kept for reuse.
const rememberedTables = 4096

// table is a table map, with the layout that it was last bound to.
type table struct {
	name       change.TableName
	shape      string
	parsed     *rowimage.TableMap
	parseErr   error
	candidates []*engine.Table
	layout     *rowimage.Layout
}

// Origin is where in the log a row's record comes from.
type Origin struct {
	Layout *rowimage.Layout
	Kind   rowimage.Kind
	// Images are those of the whole event, and hold only until the next one. Row counts within them, from 0.
	Images []byte
	Row    int
	// Event counts the events of the transaction, from 1.
	Event int
	// Statement is the same for the rows that one statement of the transaction logged.
	Statement int
	// ForeignKeys says that they were in force, and CascadesLogged that the log has what they did.
	ForeignKeys, CascadesLogged bool
}

type mappedTable struct {
	id uint64
	*table
}

func (t *transaction) takeMap(e binlog.Event) error {
	m, err := e.TableMap()
	if err != nil {
		return t.unknown(change.TableName{}, err.Error())
	}
	t.inForce = append(t.inForce, mappedTable{m.ID, t.tableOf(m, e.Format)})
	return nil
}

func (d *Decoder) tableOf(m binlog.TableMap, format *binlog.Format) *table {
	known := d.tables[string(m.Definition)]
	if known == nil {
		if len(d.tables) >= rememberedTables {
			clear(d.tables)
		}
		known = &table{name: m.Name().Printable(), shape: string(m.Definition)}
		known.parsed, known.parseErr = rowimage.ParseTableMap(m.Definition, format.MariaDB)
		d.tables[known.shape] = known
	}
	return known
}

func mapped(inForce []mappedTable, id uint64) (target *table) {
	for _, m := range inForce {
		if m.id == id {
			target = m.table
		}
	}
	return target
}

func (t *table) bind(candidates []*engine.Table) {
	if t.layout == nil || !slices.Equal(candidates, t.candidates) {
		t.candidates, t.layout = candidates, rowimage.Bind(t.parsed, candidates)
	}
}

func (t *transaction) takeRows(e binlog.Event) error {
	rows, err := e.Rows()
	if err != nil {
		return t.unknown(change.TableName{}, err.Error())
	}
	target := mapped(t.inForce, rows.TableID)
	switch {
	case t.undone.has(t.events), target == nil && rows.IsPlaceholder():
	case target == nil:
		err = t.unknown(change.TableName{}, fmt.Sprintf("the row event at offset %d has no table map", e.Offset))
	case target.name.Database != change.OwnDatabase:
		err = t.emitRows(e, rows, target)
	}
	if rows.Flags&binlog.StatementEnd != 0 {
		t.inForce, t.sql = t.inForce[:0], ""
		t.origin.Statement++
	}
	return err
}

func (t *transaction) emitRows(e binlog.Event, rows binlog.Rows, target *table) error {
	kind := rowimage.KindOf(e.Type)
	op := opOf[kind]
	layout, changes, err := t.readRows(target, kind, rows.Images)
	if err != nil {
		t.noteGap(target)
		return t.unknown(target.name, fmt.Sprintf("the rows of this %s cannot be read: %v", op, err))
	}
	record := t.common
	record.Op, record.Database, record.Table = op, target.name.Database, target.name.Table
	record.Key, record.SQL, record.Unresolved = layout.Key, t.sql, layout.Unresolved
	if len(t.inForce) > 1 {
		for _, m := range t.inForce {
			record.Written = append(record.Written, m.name)
		}
	}
	if layout.Unresolved || layout.Presumed {
		t.noteGap(target)
	}
	secret := sqltext.HoldsCredentials(target.name)
	if secret {
		record.SQL = sqltext.MaskLiterals(record.SQL, e.Format.Dialect())
	}
	t.origin = Origin{
		Layout: layout, Kind: kind, Images: rows.Images, Event: t.events, Statement: t.origin.Statement,
		ForeignKeys: rows.Flags&binlog.NoForeignKeyChecks == 0, CascadesLogged: rows.CascadesLogged,
	}
	cascading := op != change.Insert && t.origin.ForeignKeys && !t.origin.CascadesLogged &&
		len(t.dictionary.Children(target.name, t.at)) > 0
	for i, c := range changes {
		t.origin.Row = i
		record.Before, record.After, record.Edits = c.Before, c.After, c.Edits
		if cascading {
			record.Cascades = t.cascades(effect{
				table: target.name, deletes: op == change.Delete, columns: changedColumns(c),
			})
		}
		if secret {
			maskCredentials(&record)
		}
		if err := t.emit(record); err != nil {
			return err
		}
		record.SQL, t.sql = beginningOf(record.SQL), beginningOf(t.sql)
	}
	return nil
}

// beginningOf cuts a statement for all its records but the first. Whole in each, an
// INSERT of many rows would take the square of its size.
func beginningOf(sql string) string {
	const longest = 4096
	if len(sql) <= longest+len(change.CutMark) {
		return sql
	}
	return strings.ToValidUTF8(sql[:longest], "") + change.CutMark
}

// readRows decodes a whole event before any of it is emitted, since its last row
// may be the one that proves the definition wrong.
func (t *transaction) readRows(
	target *table, kind rowimage.Kind, images []byte,
) (*rowimage.Layout, []rowimage.Change, error) {
	if target.parseErr != nil {
		return nil, nil, target.parseErr
	}
	target.bind(t.dictionary.Candidates(target.name, t.at))
	for layout, others := target.layout, target.candidates; ; {
		var changes []rowimage.Change
		err := layout.Decode(kind, images, func(c rowimage.Change) error {
			changes = append(changes, c)
			return nil
		})
		if !errors.Is(err, rowimage.ErrStaleDefinition) || layout.Table == nil {
			return layout, changes, err
		}
		others = others[slices.Index(others, layout.Table)+1:]
		layout = rowimage.Bind(target.parsed, others)
	}
}

func (t *transaction) noteGap(target *table) {
	if !slices.ContainsFunc(t.gaps, func(g engine.Gap) bool { return g.Shape == target.shape }) {
		t.gaps = append(t.gaps, engine.Gap{
			Name: target.name, Since: t.dictionary.Describe(target.name, t.at).Since, Shape: target.shape,
		})
	}
}

var opOf = [...]change.Op{
	rowimage.Insert: change.Insert, rowimage.Update: change.Update, rowimage.PartialUpdate: change.Update,
	rowimage.Delete: change.Delete,
}
