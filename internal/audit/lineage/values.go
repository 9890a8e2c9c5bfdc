package lineage

import (
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// A row that is logged without its statement does not say where its values came from.
// The only sign of a copy is then that a masked column has had one of them.

// generationSize bounds the memory. Values has the last two generations.
const generationSize = 500_000

// Values remembers hashes of what masked columns have held. The zero value has none.
type Values struct {
	// generation is the number of newer.
	generation   uint64
	newer, older map[uint64]*Column
	columns      map[Column]*Column
	// stored is the generation that the trail has, and unstored are the hashes that it lacks.
	stored   uint64
	unstored map[uint64]bool
}

// Masks says which columns' values are to be remembered.
type Masks interface {
	Reaches(table change.TableName) bool
	Hides(table change.TableName, column string) bool
}

// LoadValues returns those that a trail has.
func LoadValues(view *trail.View) (*Values, error) {
	v := &Values{}
	err := view.Hashes(func(generation, hash uint64, holder []byte) error {
		in := pack.NewReader(holder)
		column := Column{change.TableName{Database: in.Text(), Table: in.Text()}, in.Text()}
		if in.Failed() {
			return errDamaged
		}
		if generation != v.generation {
			v.generation, v.older, v.newer = generation, v.newer, nil
		}
		v.put(hash, column)
		return nil
	})
	v.stored = v.generation
	return v, err
}

// Store writes the hashes that are new, for the trail's next commit.
func (v *Values) Store(t *trail.Trail) error {
	for hash := range v.unstored {
		generation, c := v.generation, v.newer[hash]
		if c == nil {
			generation, c = generation-1, v.older[hash]
		}
		holder := pack.String(pack.String(pack.String(nil, c.Table.Database), c.Table.Table), c.Name)
		if err := t.AddHash(generation, hash, holder); err != nil {
			return err
		}
	}
	v.unstored = nil
	if v.stored == v.generation {
		return nil
	}
	v.stored = v.generation
	return t.DropHashes(v.generation - 1)
}

// Complete reports whether no value has been forgotten.
func (v *Values) Complete() bool { return v.generation < 2 }

func (v *Values) put(hash uint64, c Column) {
	if v.newer == nil {
		v.newer = map[uint64]*Column{}
	}
	if v.columns == nil {
		v.columns = map[Column]*Column{}
	}
	holder := v.columns[c]
	if holder == nil {
		holder = new(c)
		v.columns[c] = holder
	}
	v.newer[hash] = holder
}

func (v *Values) remember(value string, c Column) {
	hash := xxhash.Sum64String(value)
	if holder := v.newer[hash]; holder != nil && *holder == c {
		return
	}
	if len(v.newer) >= generationSize {
		v.beginGeneration()
	}
	v.put(hash, c)
	if v.unstored == nil {
		v.unstored = map[uint64]bool{}
	}
	v.unstored[hash] = true
}

func (v *Values) beginGeneration() {
	v.generation, v.older, v.newer = v.generation+1, v.newer, nil
	for hash := range v.unstored {
		if v.older[hash] == nil {
			delete(v.unstored, hash)
		}
	}
}

// holder returns the column that had a value last, or nil.
func (v *Values) holder(value string) *Column {
	hash := xxhash.Sum64String(value)
	if c := v.newer[hash]; c != nil {
		return c
	}
	return v.older[hash]
}

// IsDistinctive reports whether another column is unlikely to have a value by chance, as it would
// a time, an amount, a serial number or a common word.
func IsDistinctive(value string) bool {
	const shortestPlain = 12
	if len(value) < ShortestCopy {
		return false
	}
	only := func(characters string) bool { return strings.TrimLeft(value, characters) == "" }
	switch {
	case only(digits), strings.TrimLeftFunc(value, isLetter) == "":
		return len(value) >= shortestPlain
	case only(digits + "-:. "):
		isDate := len(value) >= len("2026-01-31") && value[4] == '-' && value[7] == '-'
		isAmount := strings.Trim(strings.TrimPrefix(value, "-"), digits) == "." || value[0] == '-'
		return !isDate && !isAmount && !strings.Contains(value, ":")
	}
	return true
}

const digits = "0123456789"

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || r == '_' }

// A value may stand within a longer text as a run of digits, as a word, or as a string of JSON.
var separators = [][256]bool{allBut(digits), anyOf(" \t\r\n\"',;:=|()[]{}<>"), anyOf(`"`)}

func anyOf(characters string) (set [256]bool) {
	for _, c := range []byte(characters) {
		set[c] = true
	}
	return set
}

func allBut(characters string) [256]bool {
	set := anyOf(characters)
	for i := range set {
		set[i] = !set[i]
	}
	return set
}

// eachPart visits a text, and those of its parts that may be a value of their own.
func eachPart(text string, visit func(part string)) {
	visit(text)
	for i := range separators {
		for begin, end := 0, 0; end <= len(text); end++ {
			if end < len(text) && !separators[i][text[end]] {
				continue
			}
			if size := end - begin; size >= ShortestCopy && size < len(text) {
				visit(text[begin:end])
			}
			begin = end + 1
		}
	}
}

// comparer is what a Learner needs to compare values.
type comparer struct {
	values *Values
	masks  Masks
	// next is where the log goes on. A value that came later must not pass for the origin of one that is read again.
	next   stream.Position
	active bool
}

// Compare has the learner look for masked values in the transactions from a position on.
func (l *Learner) Compare(values *Values, masks Masks, from stream.Position) {
	l.comparer = comparer{values: values, masks: masks, next: from}
}

func (c *comparer) begin(txn stream.Transaction) {
	c.active = c.values != nil && !txn.Begin.Before(c.next)
	if c.active {
		c.next = txn.End()
	}
}

func (l *Learner) compareValues(r *change.Record) {
	table, values, masks := change.TableName{Database: r.Database, Table: r.Table}, l.comparer.values, l.comparer.masks
	if !l.comparer.active || r.Unresolved {
		return
	}
	remember := func(row change.Row) {
		for _, field := range row {
			if masks.Hides(table, field.Name) && IsDistinctive(field.Value) {
				values.remember(field.Value, Column{table, strings.ToLower(field.Name)})
			}
		}
	}
	if masks.Reaches(table) {
		remember(r.Before)
	}
	for i, field := range r.After {
		if r.SQL != "" || len(field.Value) < ShortestCopy || i < len(r.Before) && r.Before[i] == field {
			continue
		}
		eachPart(field.Value, func(part string) {
			if from := values.holder(part); from != nil {
				if to := (Column{table, strings.ToLower(field.Name)}); to != *from {
					l.Add(Entry{Fact{Kind: Equals, From: *from, To: to}, l.at})
				}
			}
		})
	}
	if masks.Reaches(table) {
		remember(r.After)
	}
}

// ShortestCopy is the length from which two values are unlikely to be equal by chance.
const ShortestCopy = 8
