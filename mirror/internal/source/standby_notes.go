package source

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// StaleVerification is how long a verification vouches for a standby.
const StaleVerification = 7 * 24 * time.Hour

// Noted returns what is on the record about the standby.
func (b *Standby) Noted() archive.StandbyNoted { return b.source.Archive.State().Noted.Standby(b.Name) }

// Note puts something about the standby on the record, as of now.
func (b *Standby) Note(ctx context.Context, note archive.Note) error {
	note.Standby, note.Text = archive.StoredStandby(b.Name), b.Label().Say(note.Text)
	return b.source.Note(ctx, note)
}

// ReplacedSince reports whether it has become another server, or none, or has been loaded anew.
func (b *Standby) ReplacedSince(at time.Time) bool {
	return b.Settings().Named.After(at) || b.Noted().Loaded.After(at)
}

// VerificationOutdated says why a verification of this standby no longer vouches for it, or is empty.
func (b *Standby) VerificationOutdated(v archive.Note) string {
	switch {
	case len(b.Noted().SkipsSince(v.Time)) > 0:
		return "came before a transaction was skipped"
	case time.Since(v.Time) > StaleVerification:
		return "is over a week old"
	case b.source.LastPromotion().Began.After(v.Time):
		return "came before a failover, and so was against another primary"
	}
	// A drill finds an archive that cannot be read.
	if crashed, _ := b.source.Archive.CrashedSince(v.Verification.Position); crashed {
		return "came before a crash of the source, or a break in its log"
	}
	return ""
}

// CurrentVerification returns its last one, or nil if that was of another server.
func (b *Standby) CurrentVerification() *api.LastVerification {
	note := b.Noted().Verification
	if note.Verification == nil || !b.Exists() || b.ReplacedSince(note.Time) {
		return nil
	}
	v := b.source.DescribeVerification(note)
	v.Outdated = b.VerificationOutdated(note)
	return &v
}

// NoteWarnings returns those that nothing has settled since.
func (b *Standby) NoteWarnings() (warnings []string) {
	settledBy := func(text, command string) {
		warnings = append(warnings, fmt.Sprintf("%s; `afterimage %s` settles that", text, command))
	}
	repair := "verify " + b.Label().Target() + " --repair"
	for _, w := range b.Noted().Warnings {
		switch {
		case w.Kind == archive.LogBreak && !b.Exists():
			if !w.SnapshotSince { // Without a standby, a snapshot must have what the log lacks.
				settledBy(w.Text, "snapshot create "+b.source.Name)
			}
		case w.Kind != archive.LogBreak && b.namedSince(w.Time):
		case w.Kind == archive.Lasting:
			warnings = append(warnings, w.Text)
		default:
			settledBy(w.Text, repair)
		}
	}
	if doubt := b.Doubt(); doubt != "" {
		settledBy(doubt, repair)
	}
	return warnings
}

// Doubt says why it may differ from its source, though it has no fault on its own record. That ends when it is
// verified or loaded.
func (b *Standby) Doubt() string { return cmp.Or(b.primaryLacks(), b.mayBeRemoved()) }

// mayBeRemoved is for a server that has come with a checkpoint, which does not say what it has skipped under another
// name.
func (b *Standby) mayBeRemoved() string {
	own, named := b.Noted(), b.Settings().Named
	if !b.Exists() || own.Loaded.After(named) || own.Verification.Time.After(named) ||
		b.source.Queue.StandbyCursor(b.Name).Position().IsZero() {
		return ""
	}
	all := b.source.Archive.State().Noted
	for _, name := range all.StandbyNames() {
		now := b.source.Settings.Get().Standby(name)
		for _, w := range all.Standby(name).Warnings {
			// With `source set --standby`, the operator vouches for a server that takes the last one's place.
			vouched := name == control.DefaultStandby && b.Name == name
			left := now.DSN == "" || now.Named.After(w.Time)
			if w.Kind == archive.StandbyLacks && w.Time.Before(named) && left && !vouched {
				return fmt.Sprintf("it has not been loaded, and may be the server that was the standby %s, "+
					"which was incomplete", name)
			}
		}
	}
	return ""
}

// primaryLacks is for a standby that has gone on with a new primary which was incomplete.
func (b *Standby) primaryLacks() string {
	noted := b.Noted()
	for _, f := range b.source.Control.State().Failovers {
		if f.Source != b.source.Name || !f.Promoted() || len(f.Receipt.Lacks) == 0 || !b.Exists() {
			continue
		}
		// If that has found differences, they are shown in its place.
		if !b.ReplacedSince(f.Began) && !noted.Verification.Time.After(f.Began) {
			return fmt.Sprintf("it may differ from the new primary, which was the standby %s and was incomplete: %s",
				f.TargetName(), strings.Join(f.Receipt.Lacks, "; "))
		}
	}
	return ""
}

// namedSince reports whether another server has taken the standby's place. A promotion does not count:
// the two servers still differ.
func (b *Standby) namedSince(at time.Time) bool {
	return b.Settings().Named.After(at) && !b.LastPromotion().Began.After(at)
}
