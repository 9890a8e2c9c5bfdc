package undosql

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/inventory"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

const askAnAdmin = "an admin's undo goes through masks; or " + leaveOut

func masks(columns []string) string {
	return "a rule masks " + strings.Join(columns, ", ") + ", and the SQL would show the values"
}

// reveal reports whether the script may show some masked columns, and notes that it does.
func (p *Plan) reveal(table change.TableName, masked []string) bool {
	for _, column := range masked {
		if !p.Options.Unmasked {
			return false
		}
		if name := table.String() + "." + column; !slices.Contains(p.unmasked, name) {
			p.unmasked = append(p.unmasked, name)
		}
	}
	return true
}

// Unmasked names the masked columns and definitions that the script shows.
func (p *Plan) Unmasked() []string { return p.unmasked }

// maskedIn returns the columns that a rule hides under any of a table's names.
func maskedIn(rules undo.Masks, t *engine.Table, names ...change.TableName) (masked []string) {
	for _, c := range t.Columns {
		if slices.ContainsFunc(names, func(name change.TableName) bool { return rules.Hides(name, c.Name) }) {
			masked = append(masked, c.Name)
		}
	}
	return masked
}

// mayShow reports whether the script may have a definition, of which the trail could hide a part.
func (p *Plan) mayShow(rules undo.Masks, d inventory.Definition, name, table change.TableName) bool {
	r := change.Record{Op: change.DDL, Database: name.Database, Table: table.Table, SQL: d.Text}
	if table.Table != "" {
		r.Tables = []change.TableName{table}
	}
	if rules.Mask(&r) || sqltext.Mask(d.Text, d.Dialect) != d.Text {
		return p.reveal(name, []string{"(definition)"})
	}
	return true
}

func (p *Plan) warnOfErased(what string) {
	p.warnings.add(erased, what+" is left out: the row has been erased, and the script would bring its values back")
}

// omits reports whether a row that the script would write has been erased, and says so in the script.
func (f *follower) omits(name change.TableName, t *engine.Table, row rowvalue.Row, at stream.Position) bool {
	if !f.Masks.MayOmit(name) {
		return false
	}
	all := make([]int, len(t.Columns))
	for i := range all {
		all[i] = i
	}
	omitted := f.Masks.Omits(name, t.PrimaryKey, rowvalue.Fields(t, all, row), at)
	if omitted {
		f.warnOfErased("a row of " + name.String())
	}
	return omitted
}

// before returns a position at which the table still had what it lost.
func (r *restorer) before() stream.Position { return r.loss.At.At(r.loss.At.Offset - 1) }
