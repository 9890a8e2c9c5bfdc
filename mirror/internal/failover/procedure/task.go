package procedure

import (
	"time"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
)

// Task is one piece of I/O.
type Task string

// The driver reports these without being asked.
const (
	// Start is the beginning of a step.
	Start Task = "start"
	// Cancel calls the failover off, for the reason in Err.
	Cancel Task = "cancel"
)

// The tasks. Each comment names what the Observation has, besides Err.
const (
	// Store puts the record on disk, which ends a step.
	Store Task = "store"

	// Disarm keeps a second automatic failover from following this one.
	Disarm Task = "disarm"
	// RestartStandby has the applier take up the delay, the pause and the limit that go with the step.
	RestartStandby Task = "restart-standby"
	// LearnGTIDs asks the source for those that its log never had. RefreshGTIDs can do with its last answer.
	LearnGTIDs   Task = "learn-gtids"
	RefreshGTIDs Task = "refresh-gtids"
	// CatchUp shortens the standby's backlog while the source is still writable.
	CatchUp    Task = "catch-up"
	AwaitAgent Task = "await-agent"
	// AwaitReplicas waits a while for the source to have sent its own replicas all of its log.
	AwaitReplicas Task = "await-replicas"
	// Fence has the agent fence the source: Condition, NoAgent.
	Fence Task = "fence"

	// FetchLog gets the last of the source's log: Position is the end of the last transaction that has come.
	FetchLog Task = "fetch-log"
	// FindFork works out where the standby is to part from that log: Position.
	FindFork Task = "find-fork"
	// Drain applies up to the fork: Position is the standby's, StoppedAt, Beyond.
	Drain Task = "drain"
	// CheckFence asks for the source's Condition.
	CheckFence Task = "check-fence"
	// FetchLateWrites gets what has been written in spite of the fence.
	FetchLateWrites Task = "fetch-late-writes"

	// Detach stops the applier and the agent, and fails if the standby is past the fork.
	Detach Task = "detach"
	// CountLosses reads the archive around the fork: Losses.
	CountLosses Task = "count-losses"
	// ReadHistory reads the source's GTIDs: History, Orphaned.
	ReadHistory Task = "read-history"
	// Prepare gives the standby those, and a new log file: Prepared.
	Prepare Task = "prepare"

	// BeginEpoch makes the new primary the source.
	BeginEpoch Task = "begin-epoch"
	// FenceDirectly stands in for the old primary's agent, and NoteFenced puts its success on record.
	FenceDirectly Task = "fence-directly"
	NoteFenced    Task = "note-fenced"

	// ReadScheduler asks the new primary whether it runs events: Scheduler.
	ReadScheduler Task = "read-scheduler"
	// SetUpSync has the new primary's commits wait from the first on: Fault.
	SetUpSync Task = "set-up-sync"
	// MakeWritable opens the new primary: Opened, Pause.
	MakeWritable Task = "make-writable"

	// RunHook runs the user's program: Name, Fault, HookElsewhere.
	RunHook Task = "run-hook"

	// NameStandby starts the applier on the next standby.
	NameStandby Task = "name-standby"
	// AwaitStandby waits a little for that one to follow: Name, Fault.
	AwaitStandby Task = "await-standby"

	// LiftFence gives the source the read-only state that it had.
	LiftFence Task = "lift-fence"
	// WithdrawFence hangs up on the agent, whose next welcome tells it not to fence.
	WithdrawFence Task = "withdraw-fence"
)

// Observation is how a task has ended.
type Observation struct {
	After Task
	Err   error
	// Panicked says that Err is a bug's, which no rule may put up with.
	Panicked bool

	// Restarted says that the failover began before this mirror started, or took the lead.
	Restarted bool
	// GivingUp says that an operator has declared the new primary lost.
	GivingUp bool
	// Protected says that the source is on record as confirming only what the mirror has acknowledged.
	Protected bool

	// The rest is set by the tasks that name it.

	Condition wire.ServerState
	NoAgent   bool
	Position  stream.Position
	// StoppedAt is the transaction about which an operator must decide, if there is one.
	StoppedAt *stream.Position
	// Beyond says that the standby has transactions that the archive lacks, as after the recovery of a mirror.
	Beyond    bool
	Losses    Losses
	History   engine.GTIDs
	Orphaned  []engine.GTIDs
	Prepared  Prepared
	Scheduler bool
	Opened    engine.Opened
	Pause     time.Duration
	// Name is that of the hook, or of the next standby, and Fault is what is wrong with it.
	Name  string
	Fault error
	// HookElsewhere says that this node has no hook, and another has.
	HookElsewhere bool
}

// Losses is what the archive says of the old primary's log.
type Losses struct {
	// Ahead names the other standbys that have gone past the fork.
	Ahead []string
	// Last is the last transaction before the fork, and Received is where the archive ends.
	Last     stream.Transaction
	Received stream.Position
	// Lapse is the source's last.
	Lapse engine.Lapse
	// Seen is when an agent last looked after it, if that is known.
	Seen time.Time
	// These are as in the receipt.
	LeftOut        int
	Lacks, InDoubt []string
}

// Prepared is a standby whose log is about to follow the archive's.
type Prepared struct {
	engine.Prepared
	Identity string
	// OldServerID is the one that the archive bears at the fork, and Received is where the archive ends.
	OldServerID uint32
	Received    stream.Position
}
