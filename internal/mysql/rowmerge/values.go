package rowmerge

import (
	"hash/maphash"
	"unicode/utf8"

	"github.com/afterimage-db/afterimage/internal/mysql/neteffect"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
)

// values is a set of the values of a table's unique keys. It errs towards having one.
type values map[value]struct{}

type value struct {
	key  int
	kind valueKind
	hash uint64
}

type valueKind uint8

const (
	// A known value is equal only to those with its hash.
	known valueKind = iota
	// An unknown one may equal any other.
	unknown
	// some stands for them all.
	some
)

var seed = maphash.MakeSeed()

// valueOf reports false for one with a NULL, which collides with nothing.
func valueOf(keys []neteffect.UniqueKey, key int, row *rowimage.RawRow) (value, bool) {
	var hash maphash.Hash
	hash.SetSeed(seed)
	sure := true
	for part, column := range keys[key].Columns {
		switch data := row.Values[column]; {
		case data == nil:
			return value{}, false
		case keys[key].Equality[part] == neteffect.ByBytes:
			_, _ = hash.Write(data) // It never fails.
		case keys[key].Equality[part] == neteffect.ByCollation:
			sure = writeFolded(&hash, data) && sure
		default:
			sure = false
		}
	}
	if !sure {
		return value{key: key, kind: unknown}, true
	}
	return value{key: key, kind: known, hash: hash.Sum64()}, true
}

// writeFolded keeps what collations tell ASCII text apart by: its letters, without their case, and its digits.
// It reports false for any other text.
func writeFolded(hash *maphash.Hash, text []byte) bool {
	for _, c := range text {
		switch lower := c | 0x20; {
		case c >= utf8.RuneSelf:
			return false
		case 'a' <= lower && lower <= 'z', '0' <= c && c <= '9':
			_ = hash.WriteByte(lower) // It never fails.
		}
	}
	return true
}

func (v values) add(keys []neteffect.UniqueKey, key int, row *rowimage.RawRow) {
	if added, collides := valueOf(keys, key, row); collides {
		v[added], v[value{key: key, kind: some}] = struct{}{}, struct{}{}
	}
}

// mayHave reports whether any of a row's unique values may be in the set.
func (v values) mayHave(keys []neteffect.UniqueKey, row *rowimage.RawRow) bool {
	has := func(wanted value) bool { _, found := v[wanted]; return found }
	for key := range keys {
		if !has(value{key: key, kind: some}) {
			continue
		}
		own, collides := valueOf(keys, key, row)
		if collides && (own.kind == unknown || has(own) || has(value{key: key, kind: unknown})) {
			return true
		}
	}
	return false
}
