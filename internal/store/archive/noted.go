package archive

import (
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/fact"
)

// Noted is what the notes so far add up to. Each note is folded in once, as it is applied. Lists are oldest first,
// and must not be modified. A Checkpoint stores it as JSON, so all of its fields are exported.
type Noted struct {
	// Verification is the note of the last one, of whichever standby, or zero.
	Verification Note
	// Warnings are those about the source that nothing settles.
	Warnings []string

	// Snapshots are the ids of those that have been taken, and not deleted.
	Snapshots    []string
	EverSnapshot bool

	Filters []FilterChange

	Orphans  []Orphans
	Unlogged []Unlogged
	// Fenced are the epochs whose sources have been, after a promotion that went on without that.
	Fenced []uint32

	// Standbys has those that a note has been about, by name. Of any other, only what is in Unknown is known.
	Standbys map[string]StandbyNoted
	Unknown  StandbyNoted

	Sync SyncState
	// Lapses counts those of Sync.
	Lapses int

	Aliases []Alias
	Epochs  []EpochNote

	Copies   []Copy
	Erasures []NotedErasure
	// Reviews only counts them, as a start must not pay for each.
	Reviews int

	// BlindSpots has old ones of the same cause joined into one.
	BlindSpots []fact.BlindSpot
	// UnloggedSession is when one was last noted to have begun or ended.
	UnloggedSession time.Time
}

// FilterChange is the agent's filter from some point on.
type FilterChange struct {
	Filter Filter
	At     stream.Position
	Time   time.Time
}

// Unlogged is GTIDs that the server of an epoch has, and that its log never had.
type Unlogged struct {
	Epoch uint32
	GTIDs string
}

// EpochNote is when the mirror began an epoch, after a position.
type EpochNote struct {
	Epoch uint32
	At    stream.Position
	Time  time.Time
}

// with folds in the note of some number. Earlier copies stay valid: a list is only appended to, or else cloned.
func (d Noted) with(n Note, number int) Noted {
	n = n.upgraded()
	d.foldSnapshots(n)
	d.foldStandbys(n, number)
	d.foldSource(n)
	d.foldBlindSpot(n)
	return d
}

func (d *Noted) foldSnapshots(n Note) {
	if n.DeletedSnapshot != "" {
		d.Snapshots = slices.DeleteFunc(slices.Clone(d.Snapshots), func(id string) bool {
			return id == n.DeletedSnapshot
		})
	}
	if n.Snapshot != "" {
		d.Snapshots, d.EverSnapshot = append(d.Snapshots, n.Snapshot), true
	}
}

func (d *Noted) foldSource(n Note) {
	if n.Sync != nil {
		if n.Sync.Lapsed() && !d.Sync.Lapsed() {
			d.Lapses++
		}
		d.Sync = *n.Sync
	}
	if n.Filter != nil {
		d.Filters = append(d.Filters, FilterChange{Filter: *n.Filter, At: n.At, Time: n.Time})
	}
	if n.Verification != nil {
		d.Verification = n
	}
	if n.Warning && n.warningKind() == Lasting && n.Standby == "" {
		d.Warnings = append(d.Warnings, n.Text)
	}
	if n.Alias != nil {
		d.Aliases = append(d.Aliases, *n.Alias)
	}
	if n.Epoch != 0 {
		d.Epochs = append(d.Epochs, EpochNote{Epoch: n.Epoch, At: n.At, Time: n.Time})
	}
	if n.Orphans != nil {
		d.Orphans = append(d.Orphans, *n.Orphans)
	}
	if n.Unlogged != "" {
		d.Unlogged = append(d.Unlogged, Unlogged{Epoch: n.At.Epoch, GTIDs: n.Unlogged})
	}
	if n.Copy != nil {
		d.Copies = append(d.Copies, *n.Copy)
	}
	if n.Erasure != nil {
		d.Erasures = append(d.Erasures, NotedErasure{*n.Erasure, len(d.Erasures) + 1, n.Time})
	}
	if n.Review != nil {
		d.Reviews++
	}
	if n.Fenced != 0 {
		d.Fenced = append(d.Fenced, n.Fenced)
	}
}

func (d *Noted) filter() Filter {
	if len(d.Filters) == 0 {
		return Filter{}
	}
	return d.Filters[len(d.Filters)-1].Filter
}

// widens reports whether f may keep something that old left out.
func (f Filter) widens(old Filter) bool {
	dropsAny := func(before, after []string) bool {
		return slices.ContainsFunc(before, func(item string) bool { return !slices.Contains(after, item) })
	}
	return dropsAny(old.Exclude, f.Exclude) || dropsAny(old.Withhold, f.Withhold) ||
		len(old.Include) > 0 && (len(f.Include) == 0 || dropsAny(f.Include, old.Include))
}
