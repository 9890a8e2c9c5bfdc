package procedure

import (
	"errors"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// sourceState is how the old primary is when a failover is planned.
type sourceState string

const (
	writable sourceState = "writable"
	readOnly sourceState = "read-only"
	// dead has an agent that can read its log.
	dead sourceState = "dead"
	// cutOff takes writes, and has no agent.
	cutOff sourceState = "cut-off"
)

type plan struct {
	planned, force, standby bool
	source                  sourceState
}

// protection is what --sync and --auto-failover add to a plan.
type protection struct {
	sync engine.Sync
	// holds says that strict is in force.
	holds, automatic bool
}

// model is a mirror that runs Next as the driver does, and what its tasks do to two servers. It can be copied.
type model struct {
	world
	stored, working control.Failover
	pending         Action
}

type world struct {
	plan
	protection
	restarted, givingUp bool
	// armed lets an automatic failover begin. newWaits says that the new primary's commits wait for the mirror.
	armed, newWaits bool

	oldWritable, newWritable bool
	// fenceHeld is the agent's memory of a command to fence.
	fenceHeld, epochBegun, applying bool
}

var fork = stream.Position{Epoch: 1, Base: "binlog", File: 7, Offset: 5203}

func newModel(p plan) model {
	f := control.Failover{Source: "shop", Step: control.StepFence, Planned: p.planned, Force: p.force, Primary: "db2",
		Receipt: checkup.Receipt{Source: "shop", Primary: "applier@db2:3306"}}
	if p.standby {
		f.Standby = "db1"
	}
	if p.source == writable || p.source == readOnly {
		f.ReadOnlyState = &engine.ReadOnlyState{ReadOnly: p.source == readOnly, Scheduler: true}
	}
	m := model{
		stored: f, world: world{plan: p, oldWritable: p.source == writable || p.source == cutOff, applying: true},
	}
	m.start()
	return m
}

func (m *model) protect(p protection) {
	m.protection, m.armed = p, p.automatic
	m.stored.Sync, m.stored.Automatic = p.sync, p.automatic
	m.start()
}

func (m *model) start() {
	m.working = m.stored
	m.report(Observation{After: Start})
}

func (m *model) report(seen Observation) {
	seen.Restarted, seen.GivingUp, seen.Protected = m.restarted, m.givingUp, m.holds
	m.working, m.pending = Next(m.working, seen)
	if m.pending == (Action{}) && m.stored.Running() {
		m.start()
	}
}

func (m *model) crash() {
	m.restarted, m.givingUp, m.applying = true, false, !m.stored.At(control.StepPrepare)
	m.start()
}

// cancel is judged by the stored record, as the command that is cancelled knows no other.
func (m *model) cancel() {
	f, action := Next(m.stored, Observation{After: Cancel, Err: errors.New("its command was cancelled")})
	if action.Task == Store {
		m.stored = f
		m.start()
	}
}

// perform does the pending task, and returns what a mirror would see.
func (m *model) perform() Observation {
	seen := Observation{After: m.pending.Task, Position: fork}
	switch seen.After {
	case Store:
		m.stored = m.working
	case RestartStandby, NameStandby:
		m.applying = true
	case Fence, CheckFence, FetchLog:
		m.askAgent(&seen)
	case Detach:
		m.applying = false
	case CountLosses:
		seen.Losses = Losses{Received: fork,
			Last: stream.Transaction{GTID: "0-1-82", Time: time.Date(2026, 3, 1, 3, 2, 11, 0, time.UTC)}}
	case Prepare:
		seen.Prepared = Prepared{Identity: "db2", Received: fork}
		seen.Prepared.Start = stream.Position{Base: "binlog", File: 2, Offset: 4}
	case Disarm:
		m.armed = false
	case SetUpSync:
		m.newWaits = true
	case BeginEpoch:
		m.epochBegun = true
	case FenceDirectly:
		if m.standby {
			m.oldWritable = false
		} else {
			seen.Err = errors.New("no --standby leads to it")
		}
	case MakeWritable:
		m.newWritable, seen.Pause = true, 310*time.Millisecond
	case RunHook:
		seen.Name = "/etc/move-traffic"
	case AwaitStandby:
		seen.Name = "applier@db1:3306"
	case LiftFence, WithdrawFence:
		m.fenceHeld, m.oldWritable = false, m.source == writable || m.source == cutOff
	}
	return seen
}

func (m *model) askAgent(seen *Observation) {
	if m.source == cutOff {
		seen.Err, seen.NoAgent = errors.New("no agent is connected"), true
		return
	}
	if seen.After == Fence {
		m.fenceHeld, m.oldWritable = true, false
	}
	if m.source == dead {
		seen.Condition.Down, seen.Condition.Dead = "connection refused", true
	} else {
		seen.Condition.ReadOnlyState = engine.ReadOnlyState{ReadOnly: !m.oldWritable, Strict: m.fenceHeld}
	}
}
