package engine

import "time"

// Replica is a native replica, or another reader, that fetches a source's log from the mirror.
type Replica struct {
	User     string    `json:"user"`
	Host     string    `json:"host"`
	ServerID uint32    `json:"server_id"`
	ByGTID   bool      `json:"by_gtid"`
	Since    time.Time `json:"since"`
	// Sent is how far it has been sent the log, in the file names that it sees. What it has applied is not known.
	Sent        string `json:"sent,omitempty"`
	BehindBytes int64  `json:"behind_bytes"`
	// Refused says why it has been stopped. It is empty while it is connected.
	Refused string `json:"refused,omitempty"`
}
