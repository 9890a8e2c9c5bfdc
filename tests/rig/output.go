package rig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// State is what a source is doing.
type State string

// The states that status reports.
const (
	Streaming       State = "streaming"
	WaitingForAgent State = "waiting_for_agent"
	WaitingForLog   State = "waiting_for_log"
	SourceDown      State = "source_down"
	StandbyDown     State = "standby_down"
	Paused          State = "paused"
	Snapshotting    State = "snapshotting"
	Stopped         State = "stopped"
)

// Status is one source in the output of "status --json".
type Status struct {
	Name            string                             `json:"name"`
	State           State                              `json:"state"`
	Error           string                             `json:"error"`
	Warnings        []string                           `json:"warnings"`
	LagSeconds      float64                            `json:"lag_seconds"`
	HeldUntil       time.Time                          `json:"held_until"`
	StandbyReadOnly bool                               `json:"standby_read_only"`
	Archived        string                             `json:"archived"`
	Applied         string                             `json:"applied"`
	Audited         string                             `json:"audited"`
	Tasks           []Task                             `json:"tasks"`
	Restorable      *struct{ From, To time.Time }      `json:"restorable"`
	Disk            struct{ Archive, Snapshots int64 } `json:"disk_bytes"`
	Verified        *struct{ Differences int }         `json:"verified"`
	Sync            SyncStatus                         `json:"sync"`
}

// SyncStatus says how a source's commits are protected.
type SyncStatus struct {
	Mode         string
	InForce      bool `json:"in_force"`
	Lapses       int
	AutoFailover bool `json:"auto_failover"`
}

// Task is the progress of a snapshot, a load, a restore or a verification.
type Task struct {
	Kind, Phase, Setback string
	Done, Total          int64
}

// Record is one line of "audit search --format jsonl".
type Record struct {
	Source     string    `json:"source"`
	Position   string    `json:"position"` // Where its transaction begins.
	GTID       string    `json:"gtid"`
	Time       time.Time `json:"time"`
	Op         string    `json:"op"`
	Database   string    `json:"database"`
	Table      string    `json:"table"`
	Before     Row       `json:"before"`
	After      Row       `json:"after"`
	SQL        string    `json:"sql"`
	Actor      Actor     `json:"actor"`
	Unresolved bool      `json:"unresolved"`
}

// String gives the change alone, as in "update shop.items {id=1 n=2} {id=1 n=3}".
func (r Record) String() string {
	text := r.Op + " " + r.Database + "." + r.Table
	for _, image := range []Row{r.Before, r.After} {
		if image != nil {
			text += " " + image.String()
		}
	}
	return text
}

// Actor is who made a change.
type Actor struct {
	Account  string `json:"account"`
	Host     string `json:"host"`
	Program  string `json:"program"`
	Evidence string `json:"evidence"`
}

// Row is a row image. A nil value is NULL; a column that was not logged is absent.
type Row map[string]*string

// Get is a column's text, or else "NULL" or "ABSENT".
func (r Row) Get(column string) string {
	switch value, ok := r[column]; {
	case !ok:
		return "ABSENT"
	case value == nil:
		return "NULL"
	default:
		return *value
	}
}

// String lists the columns by name.
func (r Row) String() string {
	var pairs []string
	for _, column := range slices.Sorted(maps.Keys(r)) {
		pairs = append(pairs, column+"="+r.Get(column))
	}
	return "{" + strings.Join(pairs, " ") + "}"
}

// Position is a place in the binary log.
type Position struct{ File, Offset uint64 }

// ParsePosition reads "binlog.000007:4711".
func ParsePosition(text string) (Position, error) {
	file, offset, _ := strings.Cut(text[strings.LastIndex(text, ".")+1:], ":")
	fileNumber, fileErr := strconv.ParseUint(file, 10, 64)
	offsetNumber, offsetErr := strconv.ParseUint(offset, 10, 64)
	if fileErr != nil || offsetErr != nil {
		return Position{}, fmt.Errorf("%q is not a position", text)
	}
	return Position{fileNumber, offsetNumber}, nil
}

// Compare is negative if p comes before other, and positive if after.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.File, other.File), cmp.Compare(p.Offset, other.Offset))
}

func (p Position) String() string { return fmt.Sprintf("binlog.%06d:%d", p.File, p.Offset) }
