package archive

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// DefaultStandby is the name of the one that `source --standby` gives.
const DefaultStandby = "default"

// StoredStandby spells a standby's name for a journal. The default's is left out, as by releases that knew no other.
func StoredStandby(name string) string {
	if name == DefaultStandby {
		return ""
	}
	return name
}

// StandbyName undoes StoredStandby.
func StandbyName(stored string) string { return cmp.Or(stored, DefaultStandby) }

// StandbyNoted is what the notes add up to for one standby. Those about another never change it.
type StandbyNoted struct {
	// Verification is the note of the last one, or zero.
	Verification Note
	// Drill is the last one, or nil.
	Drill *checkup.Drill
	// RepairOpen says that a repair has begun, and neither a verification nor a load has followed.
	RepairOpen bool
	// Loaded is when it last was, from a snapshot.
	Loaded    time.Time
	Decisions []Decided
	// Warnings are those that no later note has settled.
	Warnings []Warning
	// Lifted is the agent's last filter that was widened. It is nil once the standby has what that left out.
	Lifted   *LiftedFilter
	HeldBack []HeldBack
}

// Decided is a Decision on the record.
type Decided struct {
	Decision
	Time time.Time
	// Number counts the notes up to its own. A standby's checkpoint stores it.
	Number int
	// Reloaded says that the standby has been loaded since.
	Reloaded bool
	// Doubtful says that the standby may differ from then on.
	Doubtful bool
}

// Warning is one that the status shows.
type Warning struct {
	Kind WarningKind
	Text string
	Time time.Time
	// SnapshotSince says that one has been taken since.
	SnapshotSince bool
	PassedOver    string
	Numbered      string
}

// WarningKind says what settles a warning.
type WarningKind uint8

const (
	// Lasting is settled by nothing.
	Lasting WarningKind = iota
	// StandbyLacks is settled by a load, or by a verification that finds no difference.
	StandbyLacks
	// LogBreak is settled by such a verification, or by a load from a later snapshot.
	LogBreak
)

// LiftedFilter is one that has given way to a wider one.
type LiftedFilter struct {
	Filter Filter
	// Epoch is the one in which it did.
	Epoch         uint32
	SnapshotSince bool
}

// HeldBack is a statement that the standby did not get, because it changes the applier's own account.
type HeldBack struct {
	// End is where its transaction ends.
	End     stream.Position
	Account string
}

// Standby returns what is noted of the one with a name.
func (d Noted) Standby(name string) StandbyNoted {
	if noted, has := d.Standbys[StandbyName(name)]; has {
		return noted
	}
	return d.Unknown
}

// StandbyNames lists those of which something may be noted, whether or not they are still there.
func (d Noted) StandbyNames() []string { return slices.Sorted(maps.Keys(d.Standbys)) }

// Decisions returns those for all standbys.
func (d Noted) Decisions() (all []Decided) {
	for _, noted := range d.Standbys {
		all = append(all, noted.Decisions...)
	}
	slices.SortFunc(all, func(a, b Decided) int { return cmp.Compare(a.Number, b.Number) })
	return all
}

// SkipsSince returns the transactions that operators have had the standby skip after some time, and the
// forks that they have had it pass although it was ahead.
func (d StandbyNoted) SkipsSince(since time.Time) (skipped []stream.Position) {
	for _, decided := range d.Decisions {
		if decided.Doubtful && decided.Time.After(since) {
			skipped = append(skipped, decided.Transaction)
		}
	}
	return skipped
}

// Numbered lists the tables whose rows the standby has numbered since it was last loaded or found equal.
func (d StandbyNoted) Numbered() (names []string) {
	for _, warning := range d.Warnings {
		if warning.Numbered != "" {
			names = append(names, warning.Numbered)
		}
	}
	return names
}

// PassedOver lists what the standby has gone on without, since it was last loaded or found equal to the source.
func (d StandbyNoted) PassedOver() (names []string) {
	for _, warning := range d.Warnings {
		if warning.PassedOver != "" {
			names = append(names, warning.PassedOver)
		}
	}
	return names
}

func (n Note) warningKind() WarningKind {
	switch {
	case n.Epoch != 0:
		return LogBreak
	case n.Loaded, n.PassedOver != "", n.Numbered != "", n.Decision != nil:
		return StandbyLacks
	}
	return Lasting
}

// foldStandbys must precede foldSource, as it looks at the filter before the note.
func (d *Noted) foldStandbys(n Note, number int) {
	name, filter := StandbyName(n.Standby), d.filter()
	standbys := map[string]StandbyNoted{}
	maps.Copy(standbys, d.Standbys)
	own := d.Standby(name)
	own.foldOwn(n, number)
	standbys[name] = own
	for name, noted := range standbys {
		noted.foldShared(n, filter)
		standbys[name] = noted
	}
	d.Unknown.foldShared(n, filter)
	d.Standbys = standbys
}

// foldShared takes in what bears on every standby.
func (d *StandbyNoted) foldShared(n Note, filter Filter) {
	if n.Filter != nil && n.Filter.widens(filter) {
		d.Lifted = &LiftedFilter{Filter: filter, Epoch: n.At.Epoch}
	}
	if n.Warning && n.warningKind() == LogBreak {
		d.warn(n)
	}
	if n.Snapshot == "" {
		return
	}
	d.Warnings = slices.Clone(d.Warnings)
	for i := range d.Warnings {
		d.Warnings[i].SnapshotSince = true
	}
	if d.Lifted != nil {
		d.Lifted = &LiftedFilter{Filter: d.Lifted.Filter, Epoch: d.Lifted.Epoch, SnapshotSince: true}
	}
}

func (d *StandbyNoted) foldOwn(n Note, number int) {
	if n.Repair {
		d.RepairOpen = true
	}
	if n.Verification != nil {
		d.Verification, d.RepairOpen = n, false
	}
	if n.Drill != nil {
		d.Drill = n.Drill
	}
	if n.Decision != nil {
		d.Decisions = append(d.Decisions, Decided{Decision: *n.Decision, Time: n.Time, Number: number,
			Doubtful: n.Decision.Skip || n.Warning})
	}
	if n.HeldBack != "" {
		d.HeldBack = append(d.HeldBack, HeldBack{End: n.At, Account: n.HeldBack})
	}
	if n.Loaded {
		d.Loaded, d.RepairOpen, d.Decisions = n.Time, false, slices.Clone(d.Decisions)
		for i := range d.Decisions {
			d.Decisions[i].Reloaded = true
		}
	}
	if equal := n.Verification != nil && n.Verification.Differences == 0; equal || n.Loaded {
		d.settle(equal)
	}
	if kind := n.warningKind(); n.Warning && (kind == StandbyLacks || kind == Lasting && n.Standby != "") {
		d.warn(n)
	}
}

// warn copies the list, which standbys share until a note is about one of them.
func (d *StandbyNoted) warn(n Note) {
	d.Warnings = append(slices.Clip(d.Warnings), Warning{
		Kind: n.warningKind(), Text: n.Text, Time: n.Time, PassedOver: n.PassedOver, Numbered: n.Numbered,
	})
}

// settle takes in that the standby has been found equal to the source, or else loaded from the newest snapshot.
func (d *StandbyNoted) settle(equal bool) {
	d.Warnings = slices.DeleteFunc(slices.Clone(d.Warnings), func(w Warning) bool {
		return w.Kind == StandbyLacks || w.Kind == LogBreak && (equal || w.SnapshotSince)
	})
	if d.Lifted != nil && (equal || d.Lifted.SnapshotSince) {
		d.Lifted = nil
	}
}
