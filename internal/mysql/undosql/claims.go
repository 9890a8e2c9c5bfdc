package undosql

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/charset"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
)

// claims follows what a row needs of other rows in order to come back: its unique values, and its parents.
type claims struct {
	// values has each unique value that a wanted change gave up, with the key of the row that has taken it, if any.
	values scratch.Space
	// parents has the keys that other changes have taken away, and those that the script brings back.
	parents    scratch.Space
	references map[change.TableName][]engine.ForeignKey
	anyGone    bool
}

// The states of a parent's key.
const (
	parentGone byte = iota
	parentReturns
)

func newClaims(store *scratch.Store, references map[change.TableName][]engine.ForeignKey) *claims {
	return &claims{values: store.NewSpace(), parents: store.NewSpace(), references: references}
}

// valueKey is the same for rows that a unique key cannot hold together. It is nil if the key lets any row in.
func valueKey(s *shape, places []int, row rowvalue.Row) []byte {
	key := binary.BigEndian.AppendUint32(nil, uint32(s.table.number))
	for _, i := range places {
		if row == nil || row[i].Kind != rowvalue.Known {
			return nil
		}
		c, data := &s.definition.Columns[i], row[i].Data
		if text, readable := charset.ToUTF8(c.Charset, []byte(data)); readable && rowvalue.IsText(c) {
			data = c.Collation.Fold(text)
		}
		key = pack.String(pack.Uint(key, uint64(s.slots[i])), data)
	}
	return key
}

// moved returns the keys for the value that a change gives up and for the one that it takes, or two nils.
func moved(key func(rowvalue.Row) []byte, before, after rowvalue.Row) (from, to []byte) {
	if before != nil && after != nil {
		after = past.Overlay(before, after)
	}
	if from, to = key(before), key(after); string(from) == string(to) {
		return nil, nil
	}
	return from, to
}

func (s *shape) movedValue(places []int, before, after rowvalue.Row) (from, to []byte) {
	return moved(func(row rowvalue.Row) []byte { return valueKey(s, places, row) }, before, after)
}

func movedKey(key engine.ForeignKey, t *engine.Table, columns []string, before, after rowvalue.Row) (from, to []byte) {
	return moved(func(row rowvalue.Row) []byte { return missingKey(key, t, columns, row) }, before, after)
}

func (c *claims) noteWanted(e *entry) {
	for _, places := range e.shape.unique {
		if from, _ := e.shape.movedValue(places, e.before, e.after); from != nil {
			c.values.Set(from, nil)
		}
	}
	for _, key := range c.references[e.shape.table.name] {
		if from, _ := movedKey(key, e.shape.definition, key.ParentColumns, e.before, e.after); from != nil {
			c.parents.Set(from, []byte{parentReturns})
		}
	}
}

func (c *claims) noteOther(s *shape, other *past.Change) {
	for _, places := range s.unique {
		from, to := s.movedValue(places, other.Before, other.After)
		if from != nil && c.values.Get(from) != nil {
			c.values.Set(from, nil)
		}
		if to != nil && c.values.Get(to) != nil {
			c.values.Set(to, pack.String(nil, string(s.keyOf(other.After))))
		}
	}
}

func (c *claims) noteParent(other *past.Change) {
	for _, key := range c.references[other.Name] {
		from, to := movedKey(key, other.Definition, key.ParentColumns, other.Before, other.After)
		if from != nil && c.parents.Get(from) == nil {
			c.parents.Set(from, []byte{parentGone})
			c.anyGone = true
		}
		if c.isGone(to) {
			c.parents.Delete(to)
		}
	}
}

func (c *claims) isGone(key []byte) bool {
	if key == nil || !c.anyGone {
		return false
	}
	in := c.parents.Get(key)
	return in != nil && in.Byte() == parentGone
}

// takenValue words the conflict of a step that would give its row a unique value which another has by now.
func (c *claims) takenValue(e *entry) string {
	for _, places := range e.shape.unique {
		from, _ := e.shape.movedValue(places, e.before, e.after)
		if from == nil {
			continue
		}
		own := []string{string(e.shape.keyOf(e.before)), string(e.shape.keyOf(e.after))}
		if in := c.values.Get(from); in != nil && in.More() && !slices.Contains(own, in.Text()) {
			var names []string
			for _, i := range places {
				names = append(names, e.shape.definition.Columns[i].Name)
			}
			return "another row has its " + strings.Join(names, ", ") + " by now"
		}
	}
	return ""
}

// goneParent words the conflict of a row that would come to refer to one that is gone.
func (c *claims) goneParent(t *engine.Table, restored, undone rowvalue.Row) string {
	for i := 0; i < len(t.ForeignKeys) && c.anyGone; i++ {
		key := t.ForeignKeys[i]
		if from, _ := movedKey(key, t, key.Columns, restored, undone); c.isGone(from) {
			return "its row of " + key.Parent.String() + " has been deleted, or given another key"
		}
	}
	return ""
}
