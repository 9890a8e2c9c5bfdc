package procedure

import (
	"cmp"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// These rules are for the steps from which the only way is forward.

func afterFenceDirectly(f *control.Failover, seen Observation) error {
	switch {
	case seen.Err != nil && f.Protected:
		f.Receipt.Remark("the old source is not fenced yet (%s); it can confirm no commit, but may serve stale reads "+
			"until an agent can log in to it", f.Unfenced)
	case seen.Err != nil:
		f.Receipt.Warn("the old source has NOT been fenced (%s, and %v), so it may be taking writes too; "+
			"keep clients away from it until an agent can log in to it, which then fences it", f.Unfenced, seen.Err)
	default:
		f.Receipt.Remark("the old source was alive, and has been fenced through --standby")
		if !f.Protected {
			f.Receipt.MayBeLost = fmt.Sprintf("whatever the old source committed between %s and its fence",
				f.Epoch.Fork)
		}
	}
	return nil
}

// afterReadScheduler has the new primary keep its own setting, since the old one's is not known.
func afterReadScheduler(f *control.Failover, seen Observation) error {
	if seen.Err != nil {
		return giveUpOrInsist(f, seen)
	}
	f.ReadOnlyState = &engine.ReadOnlyState{Scheduler: seen.Scheduler}
	return nil
}

// afterSetUpSync lets a server that refuses be opened all the same, as there is no other primary.
func afterSetUpSync(f *control.Failover, seen Observation) error {
	switch {
	case seen.Err != nil:
		return giveUpOrInsist(f, seen)
	case seen.Fault != nil:
		f.Receipt.Fail("its commits do not wait for the mirror (%v); `afterimage status` says what to do once an "+
			"agent runs beside it", seen.Fault)
	default:
		f.Receipt.Remark("its commits wait for the mirror (--sync %s), and so for an agent beside it", f.Sync)
	}
	return nil
}

func afterMakeWritable(f *control.Failover, seen Observation) error {
	// The fence has stopped the old primary's scheduler, and its rejoin must know whether to start it.
	f.ReadOnlyState = &engine.ReadOnlyState{Scheduler: f.ReadOnlyState.Scheduler}
	f.Receipt.Events += seen.Opened.Events
	if seen.Err != nil {
		return giveUpOrInsist(f, seen)
	}
	f.Receipt.PauseSeconds = seen.Pause.Round(time.Millisecond).Seconds()
	for _, failure := range seen.Opened.Failures {
		f.Receipt.Fail("%v; do that by hand", failure)
	}
	if f.Receipt.Events > 0 && !f.ReadOnlyState.Scheduler {
		f.Receipt.Warn("its event_scheduler is OFF, so no event runs until that is turned on")
	}
	return nil
}

// giveUpOrInsist has a new primary tried until it answers, or an operator gives it up.
func giveUpOrInsist(f *control.Failover, seen Observation) error {
	if !seen.GivingUp {
		return fmt.Errorf("%w; if that server is lost, give it up with `afterimage promote %s --force`",
			seen.Err, f.Source)
	}
	f.GivenUp = true
	f.Receipt.Fail("it was given up before it was known to be writable: %v", seen.Err)
	return nil
}

// afterRunHook lets the promotion stand, whatever the hook has done.
func afterRunHook(f *control.Failover, seen Observation) error {
	if seen.HookElsewhere {
		f.Receipt.Fail("the node that leads has no --failover-hook, though another has; move the traffic by hand")
	} else if seen.Fault != nil {
		f.Receipt.Fail("the hook %s failed (%v), and the mirror's log has its output; move the traffic by hand",
			seen.Name, seen.Fault)
	}
	return seen.Err
}

func afterAwaitStandby(f *control.Failover, seen Observation) error {
	switch {
	case seen.Err == nil:
		f.Receipt.Remark("%s is its standby", seen.Name)
	case seen.Fault != nil && f.Planned && !f.Force:
		f.Receipt.Fail("the next standby is not following: %v", seen.Fault)
	default:
		f.Receipt.Warn("the next standby is not following yet: %v", cmp.Or(seen.Fault, seen.Err))
	}
	return nil
}

func adviseOnStandby(f *control.Failover) {
	for _, name := range f.Others {
		f.Receipt.Remark("the standby %s goes on with the new primary, from where it is", name)
	}
	switch {
	case f.Standby != "":
	case len(f.Others) > 0 || f.Target != "":
		f.Receipt.Remark("the old source is no standby; make it one with `afterimage standby add %s %s --dsn DSN`",
			f.Source, f.TargetName())
	default:
		f.Receipt.Remark("it has no standby; name one, such as the old source, "+
			"with `afterimage source set %s --standby DSN`", f.Source)
	}
}
