package procedure

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// These rules are for the steps that can be rolled back, and for the rollback.

func goOn(*control.Failover, Observation) error { return nil }

func failAs(doing string) func(*control.Failover, Observation) error {
	return func(_ *control.Failover, seen Observation) error {
		if seen.Err != nil {
			return fmt.Errorf("%s: %w", doing, seen.Err)
		}
		return nil
	}
}

func afterFence(f *control.Failover, seen Observation) error {
	c, err := seen.Condition, seen.Err
	switch {
	case f.Planned && err == nil && c.Down != "":
		return fmt.Errorf("the source has gone down: %s", c.Down)
	case f.Planned:
		return err
	case err != nil && !seen.NoAgent && wasAsked(*f, seen) && !f.Force:
		return fmt.Errorf("the source is alive, and cannot be fenced: %w; mend that, or pass --force", err)
	case err == nil && c.Dead:
		f.Receipt.Remark("the old source is down; its agent fences it when it comes back")
	case err == nil && c.Down != "":
		err = errors.New(c.Down)
	}
	if c.CutShort {
		f.Receipt.MayBeLost = "the old source's last commits, unless it ran with sync_binlog = 1, " +
			"as its host was restarted with the log open"
	}
	if err != nil {
		f.Unfenced = err.Error()
		f.Receipt.MayBeLost = "whatever the old source still commits, as it is neither fenced nor known to be dead"
	}
	return nil
}

func afterFetchLog(f *control.Failover, seen Observation) error {
	if seen.Err != nil && f.Planned {
		return fmt.Errorf("get the last of the log: %w", seen.Err)
	}
	if seen.Err != nil {
		f.Receipt.MayBeLost = fmt.Sprintf("whatever the old source committed after %s, "+
			"as the end of its log could not be read: %v", seen.Position.Long(), seen.Err)
	}
	return nil
}

func afterFindFork(f *control.Failover, seen Observation) error {
	if seen.Err == nil {
		f.Epoch.Fork, f.Epoch.Beyond = seen.Position, stream.Position{}
	}
	return seen.Err
}

func afterDrain(f *control.Failover, seen Observation) error {
	switch {
	case seen.Err == nil && seen.Beyond && !f.Until.IsZero():
		return fmt.Errorf("the standby is at %s already, which is past %s", seen.Position.Long(), f.Until.Long())
	case seen.Err == nil && seen.Beyond:
		f.Receipt.Warn("it has transactions after %s that the archive and the trail lack, so no restore or replica "+
			"can get past there, other standbys stop, and its GTID history lacks them; a new snapshot is taken once "+
			"its agent runs", f.Epoch.Fork.Long())
		f.Epoch.Fork, f.Epoch.Beyond = seen.Position, seen.Position
		return nil
	case seen.StoppedAt == nil:
		return seen.Err
	case f.Planned || !f.Force:
		return fmt.Errorf("%w; or promote it as it stands, with `afterimage promote %s --force`", seen.Err, f.Source)
	}
	f.Receipt.Warn("it is promoted as it stands, and may hold part of the transaction at %s, at which it had stopped",
		seen.StoppedAt.Long())
	f.Epoch.Fork = seen.Position
	return nil
}

func afterCheckFence(_ *control.Failover, seen Observation) error {
	switch c := seen.Condition; {
	case seen.Err != nil:
		return seen.Err
	case c.Down != "" || !c.ReadOnlyState.Fenced():
		return errors.New("the source has been restarted, or someone has lifted its fence")
	case len(c.Prepared) > 0:
		return preparedXA(c.Prepared)
	}
	return nil
}

func preparedXA(ids []string) error {
	return fmt.Errorf("the XA transactions %s are prepared; commit them or roll them back", strings.Join(ids, ", "))
}

func afterCountLosses(f *control.Failover, seen Observation) error {
	if seen.Err != nil {
		return seen.Err
	}
	r, fork, found := &f.Receipt, f.Epoch.Fork, seen.Losses
	r.Position, r.Epoch, r.GTID, r.Time = fork.Short(), fork.Epoch, found.Last.GTID, found.Last.Time
	r.LeftOut, r.BeyondArchive = found.LeftOut, !f.Epoch.Beyond.IsZero()
	if r.BeyondArchive {
		r.GTID, r.Time, f.Others = "", time.Time{}, nil
	}
	r.Lacks = append([]string{}, found.Lacks...)
	r.InDoubt = append([]string{}, found.InDoubt...)
	for _, name := range found.Ahead {
		r.Warn("the standby %s holds transactions that were left out, so it stops; `afterimage status` says what to do",
			name)
	}
	f.Others = slices.DeleteFunc(slices.Clone(f.Others), func(name string) bool {
		return slices.Contains(found.Ahead, name)
	})
	switch {
	case fork.Epoch != found.Received.Epoch:
		return fmt.Errorf("the source's log has begun anew since %s, and only its newest epoch can be taken over; "+
			"use `afterimage restore`", fork.Long())
	case f.Planned && r.LeftOut > 0:
		return errors.New("someone has written to the source in spite of its fence")
	case f.Planned && len(r.InDoubt) > 0:
		return preparedXA(r.InDoubt)
	}
	return weighSync(f, seen)
}

// weighSync settles what may be lost, now that no agent can add to the archive or report a lapse.
func weighSync(f *control.Failover, seen Observation) error {
	r, lapse := &f.Receipt, seen.Losses.Lapse
	switch {
	case r.MayBeLost == "" || !f.Sync.On():
	case seen.Protected:
		f.Protected, r.MayBeLost = true, ""
		r.Remark("under --sync strict, the old source has confirmed no commit that the mirror lacks; " +
			"those that were still waiting become orphans")
	case f.Automatic:
		return errors.New("--sync strict is no longer known to hold, so the source may have confirmed commits " +
			"that the standby lacks")
	case !lapse.From.IsZero() && lapse.To.IsZero():
		r.MayBeLost += fmt.Sprintf("; its commits have been unprotected since %s, as %s",
			lapse.From.UTC().Format("2006-01-02 15:04:05 UTC"), lapse.Cause)
	case f.Sync.Strict:
		r.MayBeLost += "; under --sync strict it has confirmed none of that, unless it has been restarted without " +
			"semi-sync, or someone has turned that off, since an agent last saw it"
		if last := seen.Losses.Seen; !last.IsZero() {
			r.MayBeLost += last.UTC().Format(" at 2006-01-02 15:04:05 UTC")
		}
	default:
		r.MayBeLost += fmt.Sprintf("; its commits waited no longer than %s for the mirror", f.Sync)
	}
	return nil
}

func afterReadHistory(f *control.Failover, seen Observation) error {
	f.History, f.Orphaned = seen.History, seen.Orphaned
	if seen.Err != nil && !f.Force {
		return fmt.Errorf("%w; mend that, or pass --force to go on without the source's GTID history", seen.Err)
	}
	if seen.Err != nil {
		f.Receipt.Warn("it may lack some of the old source's GTID history: %v", seen.Err)
	}
	return nil
}

func afterPrepare(f *control.Failover, seen Observation) error {
	p := seen.Prepared
	for _, note := range p.Notes {
		f.Receipt.Remark("%s", note)
	}
	if seen.Err != nil {
		return seen.Err
	}
	f.Inherited, p.Start.Epoch = p.Executed, f.Epoch.Fork.Epoch+1
	f.Epoch = archive.Begin{
		Start: p.Start, Server: p.Identity, Ends: p.Received, Fork: f.Epoch.Fork, Beyond: f.Epoch.Beyond,
		Promoted: true, Whole: f.Receipt.LeftOut == 0 && f.Receipt.MayBeLost == "" && !f.Protected,
	}
	if p.ServerID != p.OldServerID {
		f.Epoch.ServerID = p.ServerID
	}
	return nil
}

func afterLiftFence(f *control.Failover, seen Observation) error {
	if seen.Err != nil {
		return fmt.Errorf("the source may be read-only until it and its agent are back (%w); "+
			"if they are lost, use `afterimage promote %s`", seen.Err, f.Source)
	}
	return nil
}
