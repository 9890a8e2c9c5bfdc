// Package wire is the protocol between an agent and a mirror: bounded frames over
// TLS 1.3, with the mirror's authority pinned by the join token.
//
// The agent says Hello, and the mirror answers Welcome with the byte that it needs
// next. From then on the agent sends blocks, and the mirror acknowledges what is durable.
package wire

import (
	"errors"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/lag"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/fact"
)

// Version is the protocol's version.
const Version = 1

// Message is one frame. Apart from Stored, at most one field is set; with none, it is a heartbeat.
type Message struct {
	// Stored has a Block sent without compression. The receiver is not told.
	Stored bool `json:"-"`

	// From the agent.
	Hello   *Hello                `json:"hello,omitempty"`
	Begin   *archive.Begin        `json:"begin,omitempty"`
	Block   *archive.Block        `json:"-"`
	Rotate  *archive.Rotate       `json:"rotate,omitempty"`
	Reading *engine.SchemaReading `json:"reading,omitempty"`
	Answer  *Answer               `json:"answer,omitempty"`
	// TakeBack says that the source no longer has the bytes after Committed.
	TakeBack bool `json:"take_back,omitempty"`
	// Shipping says that the log continues the archive, and that requests are now served.
	Shipping *Shipping `json:"shipping,omitempty"`
	// Survey says that it does not. The mirror begins a new epoch, or refuses.
	Survey *archive.Survey `json:"survey,omitempty"`
	// Check asks whether the archive holds this file whole.
	Check *engine.LogFile `json:"check,omitempty"`
	// Gap says which file the agent is waiting for. It is empty once that has come.
	Gap        *string     `json:"gap,omitempty"`
	Facts      *Facts      `json:"facts,omitempty"`
	Pulse      *lag.Pulse  `json:"pulse,omitempty"`
	BlindSpots *BlindSpots `json:"blind_spots,omitempty"`
	// Outage is all that an OutageStream carries.
	Outage *Outage `json:"outage,omitempty"`
	// Settings precede the first block, and the Answer that follows a change in them.
	Settings *engine.Globals `json:"settings,omitempty"`
	// OrphanReport answers a Welcome that has an OldPrimary.
	OrphanReport *OrphanReport `json:"leftovers,omitempty"`
	SyncReport   *SyncReport   `json:"sync_report,omitempty"`
	// Sighting answers a Look.
	Sighting *engine.LogListing `json:"sighting,omitempty"`

	// From the mirror.
	// Look may come before the Welcome, if the Hello allows it.
	Look    *Look    `json:"look,omitempty"`
	Welcome *Welcome `json:"welcome,omitempty"`
	Ack     *Ack     `json:"ack,omitempty"`
	Request *Request `json:"request,omitempty"`
	// SyncOrder takes the place of the Welcome's.
	SyncOrder *SyncOrder `json:"sync_order,omitempty"`
	// Leadership answers a Hello that Asks. A cluster's leader also keeps sending it over each link.
	Leadership *Leadership `json:"standing,omitempty"`
	// Held answers a Check.
	Held *bool `json:"held,omitempty"`
	// FactsHeld answers Facts that have findings, once those are durable.
	FactsHeld bool `json:"facts_held,omitempty"`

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
	// Server is the identity of the agent's, if it has ever reached one.
	Server string `json:"server,omitempty"`
	// ServerID stands in for Server. It is that of the newest file in the agent's folder.
	ServerID uint32 `json:"server_id,omitempty"`
	// Looks says that the server has just answered, and that the agent will answer a Look.
	Looks bool `json:"looks,omitempty"`
	// StandsBy says that the server was a standby when a mirror last spoke of it.
	StandsBy bool `json:"stands_by,omitempty"`
	// Port is the one at which the agent logs in to its server, if it does.
	Port string `json:"port,omitempty"`
	// Host is that server's, unless it is the agent's own.
	Host string `json:"host,omitempty"`
	// Bundle names the Bundle that this connection opens or, with Joins, is added to.
	Bundle string `json:"bundle,omitempty"`
	Joins  bool   `json:"joins,omitempty"`
	// Stream is the Request's View, if the connection is for that and not for the log.
	Stream string `json:"stream,omitempty"`
	// Asks is for a Leadership and nothing else. It needs no secret.
	Asks bool `json:"asks,omitempty"`
}

// Look asks what the agent's server has in its log, so that the mirror can tell which server it is.
type Look struct {
	Probes []stream.Position `json:"probes"`
}

// LeadershipEvery is how often a leader sends its Leadership.
const LeadershipEvery = 400 * time.Millisecond

// Leadership says whether a mirror takes agents. A single one always does.
type Leadership struct {
	Leads bool `json:"leads,omitempty"`
	// Term is greater for a later leader.
	Term uint64 `json:"term,omitempty"`
	// Members are the addresses for agents of the cluster's nodes.
	Members []string `json:"members,omitempty"`
}

// Shipping precedes a connection's blocks.
type Shipping struct {
	Filter archive.Filter `json:"filter"`
	// Facts promises that Facts will settle the log. Without it, the log is settled as it arrives.
	Facts bool `json:"facts,omitempty"`
	// Pulses is always set: an agent sends one each second.
	Pulses bool `json:"pulses,omitempty"`
	// Syncs says that the agent can carry out a SyncOrder.
	Syncs bool `json:"syncs,omitempty"`
	// Watched is how long the agent has run, if it has a connection log. Unlike a time, it needs no common clock.
	Watched time.Duration `json:"watched,omitempty"`
	// Lapse is as in a SyncReport, which a server that is down gives no cause for.
	Lapse *engine.Lapse `json:"lapse,omitempty"`
}

// Facts says who made transactions.
type Facts struct {
	// Findings are in the encoding of package fact.
	Findings []byte `json:"findings,omitempty"`
	// Settled is how far the agent has sent all that it will ever know.
	Settled stream.Position `json:"settled,omitzero"`
}

// BlindSpots is sent over each link, whenever it has changed, and each minute. The mirror records what is news to it.
type BlindSpots struct {
	// Latest has all that still last.
	Latest []fact.BlindSpot `json:"latest"`
}

// Ack says what is durable on the mirror.
type Ack struct {
	// Received is the byte that the mirror needs next. It is zero for a new source.
	Received stream.Position `json:"received"`
	// Committed is the last end of a transaction. Bytes after it can be taken back.
	Committed stream.Position `json:"committed"`
	// FileEnded says that the mirror has the event with which the source closed the file.
	FileEnded bool `json:"file_ended,omitempty"`
	// Withheld says that the server must not be told: a promotion may leave these transactions behind.
	Withheld bool `json:"withheld,omitempty"`
}

// Welcome lets the agent check that its log continues the archive.
type Welcome struct {
	Ack
	ReceivedMark  Fingerprint `json:"received_mark"`
	CommittedMark Fingerprint `json:"committed_mark"`
	// Epoch is how the current one began.
	Epoch archive.Begin `json:"epoch"`
	// Filter is the one that the last bytes came through.
	Filter archive.Filter `json:"filter"`
	// Fenced says that a failover is under way, so that a fence must stay.
	Fenced bool `json:"fenced,omitempty"`
	// Sync is zero for a source that has never had any.
	Sync SyncOrder `json:"sync,omitzero"`
	// OldPrimary comes in place of all the rest.
	OldPrimary *OldPrimary `json:"aside,omitempty"`
}

// Fingerprint is bytes by which a file is known.
type Fingerprint struct {
	Ranges []stream.Range `json:"ranges"`
	Digest string         `json:"digest"`
}

// Link is a Conn or a Bundle.
type Link interface {
	Send(Message) error
	// Receive returns a Failure as its error.
	Receive() (Message, error)
	// Fail tells the peer why the link ends, and closes it.
	Fail(*Failure)
	Close()
	Peer() string
	// Heard returns when the last byte has arrived.
	Heard() time.Time
}

// Request asks something of the source. With no other field set, it asks only where the log ends.
type Request struct {
	ID          uint64              `json:"id"`
	Definitions *DefinitionsRequest `json:"definitions,omitempty"`
	Order       *ServerRequest      `json:"order,omitempty"`
	// View asks for a Stream of this name, over which the source can be read. The answer comes when that has ended.
	View string `json:"view,omitempty"`
	// Checkup asks for one of the source.
	Checkup bool `json:"checkup,omitempty"`
}

// DefinitionsRequest asks for Readings of some tables, or of all if it names none.
type DefinitionsRequest struct {
	Tables []change.TableName `json:"tables,omitempty"`
}

// Answer follows all that the agent sends for a Request.
type Answer struct {
	ID uint64 `json:"id"`
	// End is where the log ended after the request had arrived.
	End       stream.Position `json:"end"`
	Error     string          `json:"error,omitempty"`
	Condition *ServerState    `json:"condition,omitempty"`
	Checkup   *checkup.Part   `json:"checkup,omitempty"`
	// SourceDown says that End is known from the log's files alone.
	SourceDown bool `json:"source_down,omitempty"`
}

// Failure is why one side ends the connection.
type Failure struct {
	Message string `json:"message"`
	// Final says that connecting again cannot help.
	Final bool `json:"final,omitempty"`
	// Members is as in Leadership, from a node that does not lead.
	Members []string `json:"members,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// Finalf returns a Failure that only an operator can mend.
func Finalf(format string, args ...any) *Failure {
	return &Failure{Message: fmt.Sprintf(format, args...), Final: true}
}

// IsFinal reports whether err is a Failure that only an operator can mend.
func IsFinal(err error) bool {
	failure, ok := errors.AsType[*Failure](err)
	return ok && failure.Final
}

// FailureOf words an error for the peer.
func FailureOf(err error) *Failure { return &Failure{Message: err.Error(), Final: IsFinal(err)} }
