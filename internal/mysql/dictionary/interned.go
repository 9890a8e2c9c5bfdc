package dictionary

import (
	"hash/maphash"
	"reflect"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// interned makes equal definitions of a table one object. Each start has it do so for all of the log's DDL.
type interned[T any] map[outline][]*T

// outline is the same for equal definitions, and rarely for others.
type outline struct {
	name change.TableName
	hash uint64
}

var outlineSeed = maphash.MakeSeed()

func outlineOf(name change.TableName, def *definition) outline {
	var h maphash.Hash
	h.SetSeed(outlineSeed)
	for _, c := range def.columns {
		for _, text := range [...]string{c.Name, c.Type, c.Declared.SQL, c.Declared.Default.Literal} {
			_, _ = h.WriteString(text) // It never fails.
		}
	}
	for _, i := range def.indexes {
		_, _ = h.WriteString(i.name)
	}
	for _, key := range def.foreignKeys {
		_, _ = h.WriteString(key.Name)
	}
	return outline{name, h.Sum64()}
}

// intern returns the first value that was equal to this one.
func (all interned[T]) intern(key outline, value *T) *T {
	for _, known := range all[key] {
		if reflect.DeepEqual(known, value) {
			return known
		}
	}
	all[key] = append(all[key], value)
	return value
}
