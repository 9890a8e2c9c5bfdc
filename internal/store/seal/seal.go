// Package seal proves that the files of a data folder have only ever grown.
//
// Each round hashes the bytes that are new, and becomes a leaf of a Merkle tree (RFC 6962).
// A seal is the tree's head as a signed note. So one seal that is kept elsewhere vouches for
// all that came before it, even against someone who has the key.
//
// Invariant: a seal is handed out only once its round is durable.
package seal

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

var format = disk.NewFormat("seals", 1)

const (
	// FileName is that of the journal of rounds, in the data folder.
	FileName = "seals"
	// pieceBytes is how closely a changed byte can be placed.
	pieceBytes = 1 << 20
	origin     = "afterimage seal 1"
)

// entry is one line of the journal.
type entry struct {
	// Round is a round as JSON, kept as it was hashed.
	Round json.RawMessage `json:"round"`
	// Signature is that of the head that the round leads to.
	Signature string `json:"signature"`
}

type round struct {
	Time time.Time `json:"time"`
	// Key checks the signatures. Only the first round has it.
	Key string `json:"key,omitempty"`
	// Before sums up all earlier rounds. The first of each later segment has it.
	Before *checkpoint `json:"before,omitempty"`
	Pieces []piece     `json:"pieces,omitempty"`
	// Closed files will not grow any more, and Dropped ones, or folders, are about to be deleted.
	Closed  []string `json:"closed,omitempty"`
	Dropped []string `json:"dropped,omitempty"`
	// Stopped has the size of each file that is not closed, when the mirror stops. Grown
	// has those that were longer at its next start.
	Stopped map[string]int64 `json:"stopped,omitempty"`
	Grown   []string         `json:"grown,omitempty"`
}

// piece is the next bytes of a file, whose path is relative to the data folder.
type piece struct {
	Path string `json:"path"`
	From int64  `json:"from"`
	To   int64  `json:"to"`
	Sum  []byte `json:"sum"`
}

// sumOf returns io.EOF if the file ends too early.
func sumOf(file io.ReaderAt, from, to int64) ([]byte, error) {
	hash := sha256.New()
	_, err := io.CopyN(hash, io.NewSectionReader(file, from, to-from), to-from)
	return hash.Sum(nil), err
}

// head is the state of the tree after a round.
type head struct {
	rounds int64
	root   tlog.Hash
	time   time.Time
}

func (h head) text() string {
	return fmt.Sprintf("%s\n%d\n%s\n%s\n", origin, h.rounds, h.root, h.time.Format(time.RFC3339Nano))
}

// seal puts a head and its signature together as note.Sign does.
func (h head) seal(key note.Verifier, signature string) string {
	return h.text() + "\n— " + key.Name() + " " + signature + "\n"
}

// tree keeps only the roots of its complete subtrees, the biggest first.
type tree struct {
	size  int64
	peaks [64]tlog.Hash
}

// add adds a round.
func (t *tree) add(text []byte) {
	count, hash := bits.OnesCount64(uint64(t.size)), tlog.RecordHash(text)
	for range bits.TrailingZeros64(^uint64(t.size)) {
		count--
		hash = tlog.NodeHash(t.peaks[count], hash)
	}
	t.peaks[count] = hash
	t.size++
}

func (t *tree) roots() []tlog.Hash { return t.peaks[:bits.OnesCount64(uint64(t.size))] }

// head is for a tree whose last round has a time.
func (t *tree) head(at time.Time) head {
	h := head{rounds: t.size, time: at}
	for i, peak := range slices.Backward(t.roots()) {
		if i < len(t.roots())-1 {
			peak = tlog.NodeHash(peak, h.root)
		}
		h.root = peak
	}
	return h
}
