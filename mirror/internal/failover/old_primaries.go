package failover

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/orphan"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

const (
	// orphanMemory is how soon a failover must follow another for the orphans of that one still to count.
	orphanMemory = 7 * 24 * time.Hour
	// releaseTimeout is how long a rejoin waits for an old primary's agent to hear that it must not fence any more.
	releaseTimeout = 4 * time.Second
)

// OldPrimaries serves the agents of the servers that failovers have replaced, and keeps their orphans.
type OldPrimaries struct {
	source *source.Source
	// byServer is replaced, and never changed.
	byServer watch.Value[map[string]oldPrimary]
	// logs is held while the orphans' files are written or opened.
	logs sync.Mutex
}

// oldPrimary is what was last heard from the agent of an old source.
type oldPrimary struct {
	heard time.Time
	// released says that it knows that its server is not to be fenced any more.
	released bool
	problem  string
	// known is how far its log has been taken in.
	known stream.Position
}

func (o *OldPrimaries) set(server string, r oldPrimary) {
	o.byServer.Update(func(all *map[string]oldPrimary) {
		next := map[string]oldPrimary{}
		maps.Copy(next, *all)
		next[server], *all = r, next
	})
}

func (o *OldPrimaries) orphanLog(f control.Failover) orphan.Tail {
	return orphan.Tail{
		Files: o.source.Files, Folder: filepath.Join(o.source.Folders.Orphans,
			fmt.Sprint("epoch-", f.Epoch.Fork.Epoch)), Fork: f.Epoch.Fork,
	}
}

// ServeOldPrimary has an old source's agent fence it, and takes in what its log has after the fork.
func (o *OldPrimaries) ServeOldPrimary(conn wire.Link, f control.Failover) error {
	o.logs.Lock()
	defer o.logs.Unlock()
	told := wire.OldPrimary{
		Fence: f.Rejoin == "", Synced: f.Sync.On(), Fork: f.Epoch.Fork, Known: o.byServer.Get()[f.OldServer].known,
	}
	if err := conn.Send(wire.Message{Welcome: &wire.Welcome{OldPrimary: &told}}); err != nil {
		return err
	}
	draft := o.orphanLog(f).NewDraft()
	defer draft.Discard()
	report, err := receiveOrphans(conn, draft)
	if err != nil {
		return err
	}
	if report.Fenced {
		if err := o.noteFenced(f); err != nil {
			return err
		}
	}
	heard := oldPrimary{heard: time.Now(), released: !told.Fence, problem: report.Problem, known: told.Known}
	if !report.End.IsZero() {
		if err := draft.Keep(); err != nil {
			return err
		}
		if err := o.noteOrphans(f, report); err != nil {
			return err
		}
		heard.known = report.End
	}
	o.set(f.OldServer, heard)
	return nil
}

func receiveOrphans(conn wire.Link, draft *orphan.Draft) (wire.OrphanReport, error) {
	for {
		m, err := conn.Receive()
		if err == nil && m.Block != nil {
			err = draft.Write(*m.Block)
		} else if err == nil && m.OrphanReport != nil {
			return *m.OrphanReport, nil
		}
		if err != nil {
			return wire.OrphanReport{}, err
		}
	}
}

func (o *OldPrimaries) noteOrphans(f control.Failover, report wire.OrphanReport) error {
	count := report.Transactions
	if count == o.orphanCount(f) {
		return nil
	}
	note := archive.Note{
		Orphans: &archive.Orphans{Fork: f.Epoch.Fork, Transactions: count}, Text: o.describeOrphans(f, count),
	}
	if f.Protected && report.Lapse != nil && count > 0 {
		note.Orphans.Lapse, note.Alert = report.Lapse.Cause, true
		note.Text += confirmedOrphans + report.Lapse.Cause
	}
	return o.source.Note(o.source.Life, note)
}

const confirmedOrphans = "; in spite of the receipt, some may have been confirmed to their clients, as "

func (o *OldPrimaries) describeOrphans(f control.Failover, count int) string {
	return fmt.Sprintf("the old source has %d orphaned transactions after %s, which the new primary lacks; see `%s`",
		count, f.Epoch.Fork.Long(), o.orphansCommand(f))
}

// orphansCommand lists those of one old source, and never another's in their place.
func (o *OldPrimaries) orphansCommand(f control.Failover) string {
	if f.Epoch.Fork.Epoch == 1 && o.source.LastPromotion().Began.Equal(f.Began) {
		return "afterimage orphans " + o.source.Name
	}
	return fmt.Sprintf("afterimage orphans %s --epoch %d", o.source.Name, f.Epoch.Fork.Epoch)
}

func (o *OldPrimaries) orphanCount(f control.Failover) int { return o.orphansOf(f).Transactions }

func (o *OldPrimaries) orphansOf(f control.Failover) (last archive.Orphans) {
	for _, orphans := range o.source.Archive.State().Noted.Orphans {
		if orphans.Fork == f.Epoch.Fork {
			last = orphans
		}
	}
	return last
}

// unrejoined returns the failovers whose old sources have not rejoined, oldest first: the last, those of the week
// before it, and those whose agents have been heard from within a week.
func (o *OldPrimaries) unrejoined() []control.Failover {
	last := o.source.LastPromotion()
	return slices.DeleteFunc(slices.Clone(o.source.Control.State().Failovers), func(f control.Failover) bool {
		forgotten := last.Began.Sub(f.Began) > orphanMemory &&
			time.Since(o.byServer.Get()[f.OldServer].heard) > orphanMemory
		return f.Source != o.source.Name || !f.Promoted() || f.Rejoin != "" || forgotten
	})
}

func (o *OldPrimaries) warnings() (warnings []string) {
	for _, f := range o.unrejoined() {
		warnings = append(warnings, o.unfencedWarnings(f)...)
		if count := o.orphanCount(f); count > 0 {
			warning := o.describeOrphans(f, count)
			if lapse := o.orphansOf(f).Lapse; lapse != "" {
				warning += confirmedOrphans + lapse
			}
			warnings = append(warnings, warning)
		}
		if problem := o.byServer.Get()[f.OldServer].problem; problem != "" {
			warnings = append(warnings, "the old source: "+problem)
		}
	}
	return warnings
}

// leftUnfenced reports whether a promotion went on without a fence, and none is known of since.
func (o *OldPrimaries) leftUnfenced(f control.Failover) bool {
	return f.Unfenced != "" && !slices.Contains(o.source.Archive.State().Noted.Fenced, f.Epoch.Fork.Epoch)
}

func (o *OldPrimaries) noteFenced(f control.Failover) error {
	if !o.leftUnfenced(f) {
		return nil
	}
	epoch := f.Epoch.Fork.Epoch
	text := fmt.Sprintf("the old source of epoch %d has been fenced", epoch)
	return o.source.Note(o.source.Life, archive.Note{Fenced: epoch, Text: text})
}

// unfencedWarnings gives up on a server of which nothing has been heard for a week, since a lost one never answers.
func (o *OldPrimaries) unfencedWarnings(f control.Failover) []string {
	gone := time.Since(f.Began) > orphanMemory && time.Since(o.byServer.Get()[f.OldServer].heard) > orphanMemory
	if gone || !o.leftUnfenced(f) {
		return nil
	}
	danger := "taking writes too"
	if f.Protected {
		danger = "serving stale reads"
	}
	return []string{
		fmt.Sprintf("the old source is not known to be fenced since the promotion of %s, so it may be %s; "+
			"keep clients away from it, and start its agent with --dsn, which fences it",
			trail.Minute(f.Began), danger),
	}
}

// awaitRelease keeps an agent that is standing by from fencing the server against the applier.
func (o *OldPrimaries) awaitRelease(ctx context.Context, server string) {
	heard := o.byServer.Get()[server].heard
	if time.Since(heard) > releaseTimeout && time.Since(o.source.Opened) > releaseTimeout {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	// An agent that has gone fences nothing.
	_, _ = o.byServer.Wait(ctx, func(all map[string]oldPrimary) bool { return all[server].released })
}

func (o *OldPrimaries) adviseOnOrphans(f control.Failover) string {
	if o.orphanLog(f).Exists() {
		return fmt.Sprintf("See `%s`. Then", o.orphansCommand(f))
	}
	return fmt.Sprintf("What only it has is not on the mirror yet: start its agent, with the same join token, "+
		"and see `%s`. Only then", o.orphansCommand(f))
}
