package wire

import "context"

// OutageStream is the Hello.Stream of a connection that an agent holds open for as long as its server is
// down. So the news waits behind no backlog, and needs no log that can be shipped.
const OutageStream = "outage"

// OutageKind is how a server fails its agent.
type OutageKind string

// The kinds of outage.
const (
	// Unreachable is a connection that fails at once.
	Unreachable OutageKind = "unreachable"
	// Silent is a server that hangs, or a network that drops packets.
	Silent OutageKind = "silent"
	// Refused is a server that is up, and turns the login down.
	Refused OutageKind = "refused"
)

// Outage is why an agent cannot work with its server. It is zero while the agent can.
type Outage struct {
	Kind  OutageKind `json:"kind"`
	Cause string     `json:"cause"`
}

// Down reports whether there is an outage.
func (o Outage) Down() bool { return o.Kind != "" }

// DialOutage opens the connection over which Outages are sent. Closing it says that the server is back.
func (d Dialer) DialOutage(ctx context.Context, address string) (*Conn, error) {
	return d.connect(ctx, address, Hello{
		Version: Version, Source: d.Token.Source, Secret: d.Token.Secret,
		Agent: d.Agent, Server: d.Server, StandsBy: d.StandsBy, Stream: OutageStream,
	})
}
