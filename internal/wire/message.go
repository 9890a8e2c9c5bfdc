// Package wire is the protocol between an agent and a mirror: bounded frames over
// TLS 1.3, with the mirror's authority pinned by the join token.
//
// The agent says Hello, and the mirror answers Welcome with the byte that it needs
// next. From then on the agent sends blocks, and the mirror acknowledges what is durable.
package wire

import (
	"fmt"

	"github.com/afterimage-db/afterimage/internal/archive"
	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/change"
	"github.com/afterimage-db/afterimage/internal/dictionary"
)

// Version is the protocol's version.
const Version = 1

// Message is one frame. At most one field is set; with none, it is a heartbeat.
type Message struct {
	// From the agent.
	Hello   *Hello              `json:"hello,omitempty"`
	Begin   *archive.Begin      `json:"begin,omitempty"`
	Block   *archive.Block      `json:"-"`
	Rotate  *archive.Rotate     `json:"rotate,omitempty"`
	Reading *dictionary.Reading `json:"reading,omitempty"`
	Answer  *Answer             `json:"answer,omitempty"`
	// TakeBack says that the source no longer has the bytes after Committed.
	TakeBack bool `json:"take_back,omitempty"`
	// Shipping says that the log continues the archive, and that requests are now served.
	Shipping bool `json:"shipping,omitempty"`

	// From the mirror.
	Welcome *Welcome `json:"welcome,omitempty"`
	Ack     *Ack     `json:"ack,omitempty"`
	Request *Request `json:"request,omitempty"`

	// From either, as its last word.
	Failure *Failure `json:"failure,omitempty"`
}

// Hello opens a connection.
type Hello struct {
	Version int    `json:"version"`
	Source  string `json:"source"`
	Secret  []byte `json:"secret"`
	// Agent stays the same when an agent restarts, which tells it from a rival.
	Agent string `json:"agent"`
}

// Ack says what is durable on the mirror.
type Ack struct {
	// Received is the byte that the mirror needs next. It is zero for a new source.
	Received binlog.Position `json:"received"`
	// Committed is the last end of a transaction. Bytes after it can be taken back.
	Committed binlog.Position `json:"committed"`
}

// Welcome lets the agent check that its log continues the archive.
type Welcome struct {
	Ack
	ReceivedDigest  string `json:"received_digest"`
	CommittedDigest string `json:"committed_digest"`
	// FileEnded says that the mirror has the event with which the source closed the file.
	FileEnded bool `json:"file_ended"`
}

// Request asks something of the source. With no other field set, it asks only where the log ends.
type Request struct {
	ID          uint64              `json:"id"`
	Definitions *DefinitionsRequest `json:"definitions,omitempty"`
}

// DefinitionsRequest asks for Readings of some tables, or of all if it names none.
type DefinitionsRequest struct {
	Tables []change.TableName `json:"tables,omitempty"`
}

// Answer follows all that the agent sends for a Request.
type Answer struct {
	ID uint64 `json:"id"`
	// End is where the log ended after the request had arrived.
	End   binlog.Position `json:"end"`
	Error string          `json:"error,omitempty"`
}

// Failure is why one side ends the connection.
type Failure struct {
	Message string `json:"message"`
	// Final says that connecting again cannot help.
	Final bool `json:"final,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// Finalf returns a Failure that only an operator can mend.
func Finalf(format string, args ...any) *Failure {
	return &Failure{Message: fmt.Sprintf(format, args...), Final: true}
}
