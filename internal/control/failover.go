package control

import (
	"cmp"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// Step is what a failover is about to do, or how it has ended.
type Step string

// The steps, in order. Before StepBegin a failure leads to StepRollBack; from there on the only way is forward.
const (
	StepFence   Step = "fence"
	StepDrain   Step = "drain"
	StepPrepare Step = "prepare"
	StepBegin   Step = "begin"
	StepOpen    Step = "open"
	StepHook    Step = "hook"
	StepRejoin  Step = "rejoin"
	StepDone    Step = "done"

	StepRollBack   Step = "roll back"
	StepRolledBack Step = "rolled back"
)

// RejoinState is how far an old source has come in becoming the standby.
type RejoinState string

// Until it has begun, the old source is kept fenced.
const (
	Rejoining RejoinState = "rejoining"
	// Emptied is Rejoining for a server that is to be loaded from a snapshot.
	Emptied  RejoinState = "emptied"
	Rejoined RejoinState = "rejoined"
)

// Failover is one switchover or promotion. It is stored before each step, with all that the step needs.
type Failover struct {
	Source string       `json:"source"`
	Began  time.Time    `json:"began"`
	By     change.Actor `json:"by,omitzero"`
	Step   Step         `json:"step"`
	// Planned makes it a switchover, which loses nothing or does not happen.
	Planned bool            `json:"planned,omitempty"`
	Force   bool            `json:"force,omitempty"`
	Until   stream.Position `json:"until,omitzero"`
	// Automatic says that nobody has asked for it.
	Automatic bool `json:"automatic,omitempty"`
	// Since is when a promotion was asked for, or when the source of an automatic one was last seen.
	Since time.Time `json:"since,omitzero"`
	// Sync is the mode that the new primary is to have. Protected says, from StepPrepare on, that the old source has
	// confirmed no commit after the fork, and cannot.
	Sync      engine.Sync `json:"sync,omitzero"`
	Protected bool        `json:"protected,omitempty"`
	// Primary is the DSN of the standby that is promoted, and Standby that of its successor, if there is one.
	Primary string `json:"primary"`
	Standby string `json:"standby,omitempty"`
	// Target is the name of both, as archive.StoredStandby spells it. Others are the standbys that are to go on.
	Target string   `json:"target,omitempty"`
	Others []string `json:"others,omitempty"`
	// OldServer is the old source's identity. ReadOnlyState is how it was before the fence, if it could be asked.
	// From StepHook on, only its scheduler counts.
	OldServer     string                `json:"old_server"`
	ReadOnlyState *engine.ReadOnlyState `json:"posture,omitempty"`
	// Unfenced says why its agent has not fenced it, unless it was dead.
	Unfenced string `json:"unfenced,omitempty"`
	// Replicas are those that hung on the source when a switchover was planned.
	Replicas []string `json:"replicas,omitempty"`

	// Epoch is the new primary's. Its Fork is known from StepPrepare on, and the rest from StepBegin on.
	Epoch   archive.Begin   `json:"epoch,omitzero"`
	History engine.GTIDs    `json:"history,omitzero"`
	Receipt checkup.Receipt `json:"receipt"`
	Rejoin  RejoinState     `json:"homecoming,omitempty"`
	// Inherited is the GTIDs that the new primary began with. Orphaned is those that the old source was found with,
	// if it had more than History.
	Inherited engine.GTIDs   `json:"inherited,omitzero"`
	Orphaned  []engine.GTIDs `json:"orphaned,omitempty"`
	// GivenUp says that the new primary was lost at StepOpen.
	GivenUp bool `json:"given_up,omitempty"`
}

// TargetName returns the name of the standby that is promoted.
func (f Failover) TargetName() string { return archive.StandbyName(f.Target) }

// At reports whether the failover is at one of some steps.
func (f Failover) At(steps ...Step) bool { return slices.Contains(steps, f.Step) }

// Running reports whether there is a failover that has steps left.
func (f Failover) Running() bool { return !f.At("", StepDone, StepRolledBack) }

// Revocable reports whether it can still be rolled back.
func (f Failover) Revocable() bool { return f.At(StepFence, StepDrain, StepPrepare) }

// Promoted reports whether the standby has become the source, or is sure to.
func (f Failover) Promoted() bool { return f.At(StepBegin, StepOpen, StepHook, StepRejoin, StepDone) }

// Failover returns a source's newest, or a zero one.
func (s State) Failover(source string) Failover {
	for _, f := range slices.Backward(s.Failovers) {
		if f.Source == source {
			return f
		}
	}
	return Failover{}
}

// Demotion returns the failover that took a server out of service as the source, unless it has been promoted since.
func (s State) Demotion(source, server string) (Failover, bool) {
	for _, f := range slices.Backward(s.Failovers) {
		if f.Source == source && f.Promoted() && server != "" && (f.OldServer == server || f.Epoch.Server == server) {
			return f, f.OldServer == server
		}
	}
	return Failover{}, false
}

func (s State) withFailover(f Failover) []Failover {
	all := slices.Clone(s.Failovers)
	i := slices.IndexFunc(all, func(other Failover) bool {
		return other.Source == f.Source && other.Began.Equal(f.Began)
	})
	if i >= 0 {
		all[i] = f
		return all
	}
	return append(all, f)
}

// Grace returns how long the source may be gone before it counts as lost. The default leaves a failover, and the proxy
// after it, the rest of ten seconds.
func (s Source) Grace() time.Duration { return cmp.Or(s.FailoverGrace, 6*time.Second) }
