package erasure

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// hasher makes an erasure's hashes, for one goroutine. What it hashes must never change, as they are stored.
type hasher struct {
	mac    hash.Hash
	buffer []byte
}

func newHasher(secret []byte) *hasher { return &hasher{mac: hmac.New(sha256.New, secret)} }

// sum takes a kind, so that a hash of one thing stands for no other.
func (h *hasher) sum(kind byte, texts ...string) archive.Hash {
	h.buffer = append(h.buffer[:0], kind)
	for _, text := range texts {
		h.buffer = pack.String(h.buffer, text)
	}
	h.mac.Reset()
	h.mac.Write(h.buffer)
	h.buffer = h.mac.Sum(h.buffer[:0])
	return archive.Hash(binary.BigEndian.Uint64(h.buffer))
}

func (h *hasher) key(k rowKey) archive.Hash { return h.sum('k', string(k)) }

func (h *hasher) value(k rowKey, value string) archive.Hash { return h.sum('v', string(k), value) }

func (h *hasher) literal(value string) archive.Hash { return h.sum('l', strings.ToLower(value)) }

// statement goes by the beginning, as that is all that the later rows of a long statement repeat.
func (h *hasher) statement(r *change.Record) archive.Hash {
	return h.sum('s', r.LongPosition(), beginningOf(r.SQL))
}

func beginningOf(sql string) string { return sql[:min(len(sql), 4000)] }

// maskedRow stands for a record whose key a rule has hidden.
func (h *hasher) maskedRow(r *change.Record) archive.Hash {
	return h.sum('r', r.LongPosition(), r.Database, r.Table, string(r.Before.AppendJSON(nil)),
		string(r.After.AppendJSON(nil)))
}

// rowKey is the values of a key's columns, as records spell them. It is empty if one is not known.
type rowKey string

// keyIn takes each column from the first image that has it, as a minimal one has only what has changed.
func keyIn(columns []string, images ...change.Row) rowKey {
	var key []byte
	for _, column := range columns {
		field, found := fieldIn(column, images...)
		if !found {
			return ""
		}
		if field.Null {
			key = append(key, 0)
		} else {
			key = pack.String(append(key, 1), field.Value)
		}
	}
	return rowKey(key)
}

func fieldIn(column string, images ...change.Row) (change.Field, bool) {
	for _, image := range images {
		for _, field := range image {
			if strings.EqualFold(field.Name, column) {
				return field, true
			}
		}
	}
	return change.Field{}, false
}

// keysOf returns the key that a change found, and the one that it left.
func keysOf(r *change.Record, columns []string) (before, after rowKey) {
	if r.Op != change.Insert {
		before = keyIn(columns, r.Before)
	}
	if r.Op != change.Delete {
		after = keyIn(columns, r.After, r.Before)
	}
	return before, after
}

func (k rowKey) fields(columns []string) (row change.Row) {
	in := pack.NewReader([]byte(k))
	for _, column := range columns {
		field := change.Field{Name: column, Null: in.Byte() == 0}
		if !field.Null {
			field.Value = in.Text()
		}
		row = append(row, field)
	}
	return row
}

func masksKey(r *change.Record, columns []string) bool {
	return slices.ContainsFunc(r.Masked, func(masked string) bool {
		return slices.ContainsFunc(columns, func(column string) bool { return strings.EqualFold(column, masked) })
	})
}

func tableOf(r *change.Record) change.TableName {
	return change.TableName{Database: r.Database, Table: r.Table}
}
