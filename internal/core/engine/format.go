package engine

import (
	"errors"
	"io"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Format is how an engine lays out the files of its log.
type Format interface {
	// FirstEvent is the offset at which a file's events begin.
	FirstEvent() int64
	// Header reads what a file of some size says of itself.
	Header(file io.ReaderAt, size int64) (FileHeader, error)
	// EndsInShutdown reports whether the server closed a file because it was stopped.
	EndsInShutdown(file io.ReaderAt, size int64) (bool, error)
	// Digest hashes the first and the last bytes of a file, whether or not it is in use.
	Digest(file io.ReaderAt, size int64) (string, error)
	// Fingerprint returns ranges by which an agent can know a file of some size, and their digest. A filter rewrites
	// events, so with heads it takes only the file's header, and the first events of the transactions there.
	Fingerprint(file io.ReaderAt, size int64, heads []int64) ([]stream.Range, string, error)
	// SetInUse sets or clears the mark of an open file in data, which was read at offset, if the mark lies there.
	// It is in a file's first HeadSize bytes.
	SetInUse(data []byte, offset int64, inUse bool)
	// NewScanner returns one that goes on from a state.
	NewScanner(ScanState) Scanner
}

// HeadSize bounds the part of a file that a server may rewrite.
const HeadSize = 512

// FileHeader is what the beginning of a log file says.
type FileHeader struct {
	Opened   time.Time `json:"opened"`
	ServerID uint32    `json:"server_id"`
	// AfterStart is true of the first file that a server opens when it starts.
	AfterStart bool `json:"after_start,omitempty"`
}

// ErrUnreadable is matched by every error about the log as the source has written it: damage, or encryption.
var ErrUnreadable = errors.New("the log cannot be read")

// Scanner finds the transactions of a log, in commit order, as the log grows.
type Scanner interface {
	// Seek goes on in a file from a position that no transaction straddles.
	Seek(file io.ReaderAt, at stream.Position)
	// Extend lets it read that file up to size.
	Extend(size int64)
	// Next returns the next transaction, unless the bytes so far hold none. After an error, Seek first.
	Next() (txn stream.Transaction, found bool, err error)
	// State is the scanner's own, and changes as it reads.
	State() *ScanState
}

// ScanState is all that a Scanner needs to go on after a restart.
type ScanState struct {
	// Committed is the end of the last transaction, or of an event outside any.
	Committed stream.Position `json:"committed"`
	// FileEnded says that the last event was the one with which a server closes a file.
	FileEnded bool `json:"file_ended,omitempty"`
	// Prepared holds the XA transactions that await their second phase, by id.
	Prepared map[string]stream.Transaction `json:"prepared,omitempty"`
}
