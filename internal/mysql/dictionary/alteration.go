package dictionary

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// alteration is one ALTER TABLE. A server does not run its clauses in turn: each old
// name means a column of the table as it was, and each AFTER a column of the new one.
type alteration struct {
	table             change.TableName
	dialect           sqltext.Dialect
	defaultCollations defaultCollations

	columns        []columnClause
	drops, renames []renaming
	visibilities   []visibility
	defaults       []newDefault

	keys        []keyClause
	foreignKeys []foreignKeyClause
	keyRenames  []renaming

	droppedKeys, droppedForeignKeys, droppedConstraints []string

	charset, convertTo, engine      string
	collate, convertCollate         string
	addsVersioning, dropsVersioning bool
	rowEnd                          string
	period                          period

	// newName is the target of RENAME. splitsOff and absorbs are the other table of
	// CONVERT PARTITION and CONVERT TABLE.
	newName, splitsOff, absorbs change.TableName
}

// columnClause is an ADD, or a CHANGE or MODIFY of the column called old.
type columnClause struct {
	columnSpec
	old         string
	first       bool
	after       string
	conditional bool
}

// renaming gives a column or an index a new name, or none if it is dropped.
type renaming struct {
	from, to    string
	conditional bool
}

type visibility struct {
	column    string
	invisible bool
}

func findRenaming(list []renaming, from string) int {
	return slices.IndexFunc(list, func(r renaming) bool { return strings.EqualFold(r.from, from) })
}

// apply returns the definition that the statement makes of old.
func (a *alteration) apply(old *definition, databaseCharset string) (*definition, error) {
	if a.charset != "" && a.convertTo != "" && a.charset != a.convertTo {
		return nil, errors.New("the outcome of giving two character sets at once is not known")
	}
	def := old.clone()
	def.engine = cmp.Or(a.engine, old.engine)
	def.hashesLongKeys = a.dialect.MariaDB
	def.charset = cmp.Or(a.charset, a.convertTo, old.charset)
	if def.charset == inherited {
		def.charset = databaseCharset
	}
	settle := settlement{
		fallback: def.charset, converts: a.convertTo != "", target: a.convertTo,
		dialect: a.dialect, defaultCollations: a.defaultCollations,
	}
	if a.convertTo == inherited {
		settle.target = databaseCharset
	}
	settle.targetCollation = a.defaultCollations.of(a.convertTo, a.convertCollate, a.dialect)
	if a.charset+a.collate != "" {
		def.collation = a.defaultCollations.of(a.charset, a.collate, a.dialect)
	} else if settle.converts {
		def.collation = settle.targetCollation
	}
	settle.collation = def.collation
	clauses := a.effectiveClauses(old)
	var err error
	if def.columns, err = a.keptColumns(old, clauses, settle); err != nil {
		return nil, err
	}
	if def.columns, err = a.placeColumns(old, def.columns, clauses, settle); err != nil {
		return nil, err
	}
	if err := a.checkColumns(old, def); err != nil {
		return nil, err
	}
	def.renameColumns(a.keyColumnNames(old, def))
	def.versioned = (old.versioned || a.addsVersioning) && !a.dropsVersioning
	def.rowEnd = cmp.Or(a.rowEnd, def.rowEnd)
	def.period = cmp.Or(a.period, def.period)
	a.applyKeys(old, def)
	if a.dialect.MySQLSince(80030) && hasGeneratedKey(old) {
		keepGeneratedKeyFirst(def)
	}
	return def, nil
}

// effectiveClauses leaves out those whose IF [NOT] EXISTS does not hold.
func (a *alteration) effectiveClauses(old *definition) (clauses []columnClause) {
	for _, c := range a.columns {
		named := func(earlier columnClause) bool { return strings.EqualFold(earlier.Name, c.Name) }
		switch {
		case !c.conditional:
		case c.old != "" && findColumn(old.columns, c.old) < 0:
			continue
		case c.old == "" && (findColumn(old.columns, c.Name) >= 0 || slices.ContainsFunc(clauses, named)):
			continue
		}
		clauses = append(clauses, c)
	}
	return clauses
}

// keptColumns returns the old columns that are not dropped, changed where they stand.
func (a *alteration) keptColumns(old *definition, clauses []columnClause, settle settlement) ([]engine.Column, error) {
	columns := make([]engine.Column, 0, len(old.columns)+len(clauses))
	for _, c := range old.columns {
		if findRenaming(a.drops, c.Name) >= 0 {
			continue
		}
		var err error
		changes := func(clause columnClause) bool { return strings.EqualFold(clause.old, c.Name) }
		if i := slices.IndexFunc(clauses, changes); i >= 0 {
			c, err = settle.declared(clauses[i].columnSpec)
			if settle.converts && isText(c) && a.dialect.MySQLSince(80000) {
				// MySQL then sizes the TEXT by the column that it replaces, and not as it was told.
				err = fmt.Errorf("the outcome of converting and changing column %s at once is not known",
					sqltext.QuoteName(c.Name))
			}
		} else {
			c, err = settle.kept(a.touchUp(c))
		}
		if err != nil {
			return nil, err
		}
		columns = append(columns, c)
	}
	return columns, nil
}

func (a *alteration) touchUp(c engine.Column) engine.Column {
	for _, v := range a.visibilities {
		if strings.EqualFold(v.column, c.Name) {
			c.Invisible, c.Declared.SQL = v.invisible, ""
		}
	}
	for _, d := range a.defaults {
		if strings.EqualFold(d.column, c.Name) {
			d.applyTo(&c.Declared, a.dialect.SQLMode)
		}
	}
	if hasCharset(c) && a.charset+a.collate+a.convertTo+a.convertCollate != "" {
		c.Declared.SQL = "" // It may have relied on the table's character set.
	}
	if i := findRenaming(a.renames, c.Name); i >= 0 {
		c.Name = a.renames[i].to
	}
	return c
}

// placeColumns adds the new columns and moves the changed ones, in the order of the clauses.
func (a *alteration) placeColumns(
	old *definition, columns []engine.Column, clauses []columnClause, settle settlement,
) ([]engine.Column, error) {
	for n, clause := range clauses {
		again := func(earlier columnClause) bool { return strings.EqualFold(earlier.old, clause.old) }
		if clause.old != "" && slices.ContainsFunc(clauses[:n], again) {
			return nil, fmt.Errorf("the outcome of changing column %s twice at once is not known",
				sqltext.QuoteName(clause.old))
		}
		stands := findColumn(old.columns, clause.old) >= 0 && findRenaming(a.drops, clause.old) < 0
		if stands && !clause.first && clause.after == "" {
			continue
		}
		if clause.old != "" {
			// MariaDB lets a statement change a column that it has just added.
			i := findColumn(columns, clause.Name)
			if i < 0 || !stands && !a.dialect.MariaDB {
				return nil, noSuchColumn(clause.old)
			}
			columns = slices.Delete(columns, i, i+1)
		}
		c, err := settle.declared(clause.columnSpec)
		if err != nil {
			return nil, err
		}
		at := len(columns)
		if clause.first {
			at = 0
		} else if clause.after != "" {
			at = findColumn(columns, clause.after) + 1
			if at == 0 {
				return nil, noSuchColumn(clause.after)
			}
		}
		columns = slices.Insert(columns, at, c)
	}
	return columns, nil
}

// checkColumns refuses what a server would have: the old definition was not the true one.
func (a *alteration) checkColumns(old, def *definition) error {
	for _, r := range slices.Concat(a.drops, a.renames) {
		if !r.conditional && findColumn(old.columns, r.from) < 0 {
			return noSuchColumn(r.from)
		}
	}
	seen := make(map[string]bool, len(def.columns))
	for _, c := range def.columns {
		folded := strings.ToLower(c.Name)
		if seen[folded] {
			return fmt.Errorf("column %s would exist twice", sqltext.QuoteName(c.Name))
		}
		seen[folded] = true
	}
	if len(def.columns) == 0 {
		return errors.New("no column would be left")
	}
	return nil
}

func noSuchColumn(name string) error {
	return fmt.Errorf("the known definition has no column %s", sqltext.QuoteName(name))
}

// renamings lists the columns that are given new names.
func (a *alteration) renamings() []renaming {
	names := slices.Clone(a.renames)
	for _, c := range a.columns {
		if c.old != "" && c.old != c.Name {
			names = append(names, renaming{from: c.old, to: c.Name})
		}
	}
	return names
}

// keyColumnNames says what becomes of each column that a key names. A server takes the
// first column of the new table that had the name, or that is added under it.
func (a *alteration) keyColumnNames(old, def *definition) []renaming {
	back := reversed(slices.DeleteFunc(a.renamings(), func(r renaming) bool {
		return findColumn(old.columns, r.from) < 0
	}))
	names := make([]renaming, len(def.columns))
	for i, c := range def.columns {
		names[i] = renaming{from: renamed(back, c.Name), to: c.Name}
	}
	return append(names, a.drops...)
}

const generatedKeyColumn = "my_row_id"

// hasGeneratedKey recognizes MySQL's generated invisible primary key.
func hasGeneratedKey(def *definition) bool {
	if len(def.columns) == 0 || len(def.primaryKey) != 1 {
		return false
	}
	c := def.columns[0]
	return strings.EqualFold(c.Name, generatedKeyColumn) && strings.EqualFold(def.primaryKey[0], generatedKeyColumn) &&
		c.Type == "bigint" && c.Unsigned && c.Invisible
}

func keepGeneratedKeyFirst(def *definition) {
	if i := findColumn(def.columns, generatedKeyColumn); i > 0 {
		key := def.columns[i]
		def.columns = slices.Insert(slices.Delete(def.columns, i, i+1), 0, key)
	}
}
