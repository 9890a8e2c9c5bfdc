package proof

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/history"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// comparison holds one trail against its archive.
type comparison struct {
	*checker
	source   string
	stores   history.Source
	view     *trail.View
	bookmark recorder.Bookmark
	policy   *rules.Policy
	masks    *maskCheck
	now      time.Time
	// informed knows the readings that the recorder had. Some records are from before it had any, as uninformed has
	// them.
	informed, uninformed *history.Reader

	stored                     *cursor
	notes                      []archive.Note
	notesSeen                  map[int]bool
	uncheckable, notYetInTrail int64
}

// cursor looks one record ahead.
type cursor struct {
	trail.Hit
	ok   bool
	err  error
	next func() (trail.Hit, bool)
}

func newCursor(ctx context.Context, view *trail.View, from, to trail.Place) (c *cursor, stop func()) {
	c = &cursor{}
	c.next, stop = iter.Pull(func(yield func(trail.Hit) bool) {
		c.err = view.Visit(ctx, trail.All().Within(from, to), func(hit trail.Hit) error {
			if !yield(hit) {
				return trail.ErrEnough
			}
			return nil
		})
	})
	c.advance()
	return c, stop
}

func (c *cursor) advance() { c.Hit, c.ok = c.next() }

func (c *cursor) isIn(at trail.Place) bool { return c.ok && !c.Group.IsNote() && c.Group.Place() == at }

func (c *checker) checkTrail(
	ctx context.Context, source Source, ruleHistory rules.History, stores history.Source, view *trail.View,
) error {
	t := &comparison{
		checker: c, source: source.Name, stores: stores, view: view, now: time.Now(), notesSeen: map[int]bool{},
	}
	stored, err := view.Bookmark()
	if err == nil {
		t.bookmark, err = recorder.ParseBookmark(stored)
	}
	if err != nil {
		return err
	}
	if t.notes, err = stores.Archive.Notes(nil); err != nil {
		return err
	}
	state, b := stores.Archive.State(), t.bookmark
	// A new trail stands at the archive's start, while the bytes before that are still on their way.
	ahead := state.Received.Before(b.Audited) && b.Audited != state.Start()
	if ahead || b.Revision > len(ruleHistory) || b.Notes > len(t.notes) || b.Readings > len(state.Readings) ||
		b.Erasures > len(state.Noted.Erasures) {
		return errors.New("it has recorded more than the archive and the rules now hold, " +
			"so those have been rolled back")
	}
	t.policy = ruleHistory[:t.bookmark.Revision].Policy(source.Name, source.ID, c.Engine.SQL())
	erasures := erasure.NewSet(state.ErasureSecret, state.Noted.Erasures[:b.Erasures])
	if t.masks, err = newMaskCheck(t.policy, erasures, view, stores); err != nil {
		return err
	}
	t.informed, t.uninformed = stores.NewReader(), stores.NewTrustingReader()
	defer t.informed.Close()
	defer t.uninformed.Close()
	if err := t.informed.CatchUp(ctx, state.Readings[:t.bookmark.Readings]); err != nil {
		return err
	}
	if err := t.uninformed.CatchUp(ctx, nil); err != nil {
		return err
	}
	var stop func()
	t.stored, stop = newCursor(ctx, view, trail.Place{}, trail.End)
	defer stop()
	if err := stores.Each(ctx, state.Start(), state.Received, func(txn stream.Transaction) error {
		return t.compare(ctx, txn)
	}); err != nil {
		return err
	}
	if err := errors.Join(t.passTo(trail.End), t.stored.err); err != nil {
		return err
	}
	for _, table := range t.masks.unfounded() {
		t.found(fmt.Sprintf("%s: the trail has masks follow their columns into %s, which the archive does not bear out",
			t.source, table))
	}
	t.conclude(stored != nil && (b.Revision < len(ruleHistory) || b.Erasures < len(state.Noted.Erasures)))
	return nil
}

func (t *comparison) conclude(newRules bool) {
	for number, note := range t.notes[:t.bookmark.Notes] {
		if !t.notesSeen[number] {
			t.found(fmt.Sprintf("%s: the trail lacks the admin record at %s: %s", t.source, t.spell(note.At),
				note.Text))
		}
	}
	if t.uncheckable > 0 {
		t.note(t.source, "%s older than the archive, which begins at %s, and can no longer be checked",
			english.Plural(int(t.uncheckable), "record is", "records are"), t.spell(t.stores.Archive.State().Start()))
	}
	if t.bookmark.Loss != nil {
		t.note(t.source, "%s", t.bookmark.Loss)
	}
	if t.notYetInTrail > 0 {
		t.note(t.source, "the newest %s yet to be recorded in full",
			english.Plural(int(t.notYetInTrail), "transaction has", "transactions have"))
	}
	if newRules || t.bookmark.Revising() {
		t.note(t.source, "a change of the rules or an erasure has yet to reach all of the trail, "+
			"so missing records and masked values would not be found; check again after `afterimage wait`")
	}
}

// passTo deals with the stored records that precede the transaction at a place.
func (t *comparison) passTo(at trail.Place) error {
	state, strayAt := t.stores.Archive.State(), trail.End
	for s := t.stored; s.ok && (s.Group.Place().Before(at) || s.Group.IsNote() && s.Group.Place() == at); s.advance() {
		switch place := s.Group.Place(); {
		case s.Group.IsNote():
			number := s.Group.NoteNumber()
			if number >= len(t.notes) || t.notesSeen[number] ||
				!same(recorder.NoteRecord(t.notes[number]), s.Record) {
				t.found(fmt.Sprintf("%s: the archive does not bear out the admin record at %s", t.source,
					t.placeOf(s.Hit)))
			} else if err := t.accept(s.Hit); err != nil {
				return err
			}
			t.notesSeen[number] = true
		case place.Before(recorder.PlaceOf(state.Trimmed.Before)):
			t.uncheckable++
		case place != strayAt:
			strayAt = place
			t.found(fmt.Sprintf("%s: the trail has %s at %s, and the archive has no such transaction", t.source,
				describe(s.Record), t.placeOf(s.Hit)))
		}
	}
	return t.stored.err
}

// accept counts a record that is true, and makes sure that a search can find it.
func (t *comparison) accept(hit trail.Hit) error {
	t.Records++
	indexed, err := t.view.Indexed(hit)
	if !indexed && err == nil && !t.bookmark.Revising() {
		t.found(fmt.Sprintf("%s: %s at %s has been taken out of the trail's index, so a search would miss it", t.source,
			describe(hit.Record), t.placeOf(hit)))
	}
	return err
}

func (t *comparison) compare(ctx context.Context, txn stream.Transaction) error {
	at := recorder.PlaceOf(txn.Begin)
	if err := t.passTo(at); err != nil {
		return err
	}
	if err := t.masks.learn(ctx, t.informed, txn); err != nil {
		return err
	}
	if t.bookmark.Final.Before(txn.End()) {
		t.notYetInTrail++
		if !t.stored.isIn(at) {
			return nil
		}
	}
	finding, err := t.difference(ctx, txn, t.informed, t.stored)
	if finding == "" || err != nil {
		return err
	}
	for t.stored.isIn(at) {
		t.stored.advance()
	}
	again, stop := newCursor(ctx, t.view, at, recorder.PlaceOf(txn.End()))
	defer stop()
	for again.ok && again.Group.IsNote() {
		again.advance()
	}
	// With nothing stored, there is nothing that the other reading could explain.
	if again.ok {
		if other, err := t.difference(ctx, txn, t.uninformed, again); other == "" || err != nil {
			return err
		}
	}
	t.found(t.source + ": " + finding)
	return nil
}

// difference returns the first one between a transaction and its stored records, or nothing. A record
// that is true may be there even if no rule wants it, as it may have expired a moment ago.
func (t *comparison) difference(
	ctx context.Context, txn stream.Transaction, reader *history.Reader, stored *cursor,
) (finding string, err error) {
	at, number, final := recorder.PlaceOf(txn.Begin), 0, !t.bookmark.Final.Before(txn.End())
	_, err = reader.Records(ctx, txn, func(record change.Record) error {
		number++
		needed := final && !t.bookmark.Revising() && t.policy.Keeps(&record, at, t.now)
		switch {
		case stored.isIn(at) && t.bearsOut(record, stored.Record, final):
			defer stored.advance()
			return t.accept(stored.Hit)
		case !needed:
			return nil
		case stored.isIn(at):
			finding = fmt.Sprintf("change %d of the transaction at %s, %s, is altered or missing in the trail", number,
				t.spell(txn.Begin), describe(record))
		default:
			finding = fmt.Sprintf("change %d of the transaction at %s, %s, is missing from the trail", number,
				t.spell(txn.Begin), describe(record))
		}
		return trail.ErrEnough
	})
	if errors.Is(err, trail.ErrEnough) {
		return finding, nil
	}
	if err == nil && stored.isIn(at) {
		finding = fmt.Sprintf("the trail has %s in the transaction at %s, which the archive does not bear out",
			describe(stored.Record), t.spell(txn.Begin))
	}
	return finding, err
}

func (t *comparison) bearsOut(record, stored change.Record, final bool) bool {
	if !final && stored.Actor == change.Nobody {
		record.Actor = change.Nobody
	}
	if t.masks.same(record, stored) {
		return true
	}
	if t.bookmark.Revising() || !final { // The masks may be those of before.
		t.masks.followed.Mask(&record)
		hidden := func(r change.Record) bool {
			return len(r.Masked) > 0 || r.Erased != "" || strings.Contains(r.SQL, rules.Hidden)
		}
		if hidden(record) || hidden(stored) {
			return record.Op == stored.Op && record.Table == stored.Table && record.Position == stored.Position
		}
	}
	return false
}

func same(a, b change.Record) bool {
	return a.Position == b.Position && a.GTID == b.GTID && a.Time.Equal(b.Time) && a.ReadAt.Equal(b.ReadAt) &&
		a.Actor == b.Actor &&
		a.Op == b.Op && a.Database == b.Database && a.Table == b.Table && a.SQL == b.SQL && a.Note == b.Note &&
		a.Unresolved == b.Unresolved && a.Erased == b.Erased &&
		slices.Equal(a.Key, b.Key) && slices.Equal(a.Before, b.Before) && slices.Equal(a.After, b.After) &&
		slices.Equal(a.Edits, b.Edits) &&
		slices.Equal(a.Tables, b.Tables) && slices.Equal(a.Renames, b.Renames) && slices.Equal(a.Context, b.Context) &&
		slices.Equal(a.Cascades, b.Cascades) && slices.Equal(a.Masked, b.Masked)
}

func (t *comparison) spell(at stream.Position) string { return t.stores.Archive.State().Spell(at) }

func (t *comparison) placeOf(hit trail.Hit) string {
	hit.OtherEpochs = len(t.stores.Archive.State().Epochs) > 1
	return hit.ShownPosition()
}

// describe gives no value away.
func describe(r change.Record) string {
	if r.Table == "" {
		return "a record of kind " + string(r.Op)
	}
	return fmt.Sprintf("a record of kind %s on %s.%s", r.Op, r.Database, r.Table)
}
