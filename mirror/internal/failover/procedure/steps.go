package procedure

import "github.com/afterimage-db/afterimage/internal/control"

// step is a row of tasks, of which none comes twice.
type step struct {
	rules []rule
	// end, if it is set, has the last word on the record.
	end  func(*control.Failover)
	next control.Step
	// fenced says that nobody can write meanwhile, and that a switchover can still give up.
	fenced bool
}

// rule says when a task is due, and what follows from its result.
type rule struct {
	task Task
	// when is nil for a task that is always due.
	when func(control.Failover, Observation) bool
	// then takes the result into the record, and returns an error if the failover cannot go on.
	// If it is nil, that is the task's own.
	then func(*control.Failover, Observation) error
}

func (r rule) judge(f *control.Failover, seen Observation) error {
	if r.then == nil || seen.Panicked {
		return seen.Err
	}
	return r.then(f, seen)
}

// steps is the whole procedure. An error rolls a revocable failover back. In any other, its task is tried again.
var steps = map[control.Step]step{
	control.StepFence: {next: control.StepDrain, rules: []rule{
		{task: RestartStandby},
		{task: LearnGTIDs, when: planned, then: failAs("read the source's GTIDs")},
		{task: AwaitReplicas, when: hasReplicas, then: afterAwaitReplicas},
		{task: CatchUp, when: planned},
		{task: AwaitAgent, when: agentIsReturning, then: goOn},
		{task: Fence, then: afterFence},
	}},
	control.StepDrain: {next: control.StepPrepare, fenced: true, rules: []rule{
		{task: AwaitAgent, when: agentIsReturning, then: goOn},
		{task: FetchLog, then: afterFetchLog},
		{task: RefreshGTIDs, when: promotedFromLiveSource, then: goOn},
		{task: FindFork, then: afterFindFork},
		{task: Drain, then: afterDrain},
		{task: AwaitReplicas, when: hasReplicas, then: afterAwaitReplicas},
		{task: CheckFence, when: planned, then: afterCheckFence},
		{task: FetchLateWrites, when: planned},
	}},
	control.StepPrepare: {next: control.StepBegin, fenced: true, rules: []rule{
		{task: Detach},
		{task: CountLosses, then: afterCountLosses},
		{task: ReadHistory, then: afterReadHistory},
		{task: Prepare, then: afterPrepare},
	}},
	control.StepBegin: {next: control.StepOpen, rules: []rule{
		{task: Disarm, when: automatic},
		{task: BeginEpoch},
		{task: FenceDirectly, when: unfenced, then: afterFenceDirectly},
		{task: NoteFenced, when: justFencedDirectly},
	}},
	control.StepOpen: {next: control.StepHook, rules: []rule{
		{task: ReadScheduler, when: neverAsked, then: afterReadScheduler},
		{task: SetUpSync, when: synced, then: afterSetUpSync},
		{task: MakeWritable, when: notGivenUp, then: afterMakeWritable},
	}},
	control.StepHook: {next: control.StepRejoin, rules: []rule{
		{task: RunHook, when: notGivenUp, then: afterRunHook},
	}},
	control.StepRejoin: {next: control.StepDone, end: adviseOnStandby, rules: []rule{
		{task: NameStandby, when: hasNextStandby},
		{task: AwaitStandby, when: hasNextStandby, then: afterAwaitStandby},
	}},
	control.StepRollBack: {next: control.StepRolledBack, rules: []rule{
		{task: RestartStandby},
		{task: WithdrawFence, when: neverAsked},
		{task: LiftFence, when: wasAsked, then: afterLiftFence},
	}},
}

func planned(f control.Failover, _ Observation) bool        { return f.Planned }
func automatic(f control.Failover, _ Observation) bool      { return f.Automatic }
func synced(f control.Failover, _ Observation) bool         { return f.Sync.On() && !f.GivenUp }
func unfenced(f control.Failover, _ Observation) bool       { return f.Unfenced != "" }
func notGivenUp(f control.Failover, _ Observation) bool     { return !f.GivenUp }
func hasNextStandby(f control.Failover, _ Observation) bool { return f.Standby != "" }

// wasAsked and neverAsked say whether the source answered when the failover was planned.
func wasAsked(f control.Failover, _ Observation) bool   { return f.ReadOnlyState != nil }
func neverAsked(f control.Failover, _ Observation) bool { return f.ReadOnlyState == nil }

// agentIsReturning is true of an agent that is on its way back to a mirror that has just started, and may have
// commits that only it can bring.
func agentIsReturning(f control.Failover, seen Observation) bool {
	return !f.Planned && seen.Restarted && !seen.Protected
}

func promotedFromLiveSource(f control.Failover, seen Observation) bool {
	return !f.Planned && wasAsked(f, seen) && !unfenced(f, seen)
}

func justFencedDirectly(_ control.Failover, seen Observation) bool {
	return seen.After == FenceDirectly && seen.Err == nil
}
