package archive

import (
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Hash is a digest under the State's ErasureSecret.
type Hash uint64

// Erasure says which row's values no answer may have. It has names, positions and keyed hashes, and no value.
type Erasure struct {
	// Table is the name that it was asked for under.
	Table change.TableName `json:"table"`
	// Until is the end of the log that was searched for the row.
	Until  stream.Position `json:"until"`
	Tables []ErasedTable   `json:"tables"`
	Keys   []ErasedKey     `json:"keys"`
	// Traces stand for what no key finds: the statements that other records repeat, and rows whose key is masked.
	Traces []Hash `json:"traces,omitempty"`
	// AllStatements stands in for more traces of statements than a note can hold.
	AllStatements bool `json:"all_statements,omitempty"`
	// Living has the row as it was at Until, if it was still there.
	Living []Likeness `json:"living,omitempty"`
	// Literals stand for the values that only that row had, by which a later statement may name it.
	Literals []Hash `json:"literals,omitempty"`
	// Came is where it was first inserted, or zero if that is not known. Went is the last place that has it.
	Came stream.Position `json:"came,omitzero"`
	Went stream.Position `json:"went"`
}

// Stretch is the transactions that begin from one position on, and before another.
type Stretch struct {
	From stream.Position `json:"from,omitzero"`
	To   stream.Position `json:"to"`
}

// ErasedTable is a name that the row's table had for a while, and the columns of its key then.
type ErasedTable struct {
	Name    change.TableName `json:"name"`
	Columns []string         `json:"columns"`
	// Copy says that an online schema change was filling it, from Created on.
	Copy    bool            `json:"copy,omitempty"`
	Created stream.Position `json:"created,omitzero"`
	Stretch
}

// ErasedKey is a key that the row had for a while.
type ErasedKey struct {
	Hash Hash `json:"hash"`
	Stretch
}

// Likeness tells a row from a later one with the same key.
type Likeness struct {
	Key Hash `json:"key"`
	// Whole is the hash of its values in the Columns, and Values has one for each that no other row is likely to have.
	Columns []string `json:"columns"`
	Whole   Hash     `json:"whole"`
	Values  []Hash   `json:"values,omitempty"`
}

// NotedErasure is an erasure with the time of its note.
type NotedErasure struct {
	Erasure
	// Number counts those of the archive, from 1.
	Number int
	Time   time.Time
}
