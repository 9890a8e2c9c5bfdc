package pipeline

import (
	"cmp"
	"context"
	"errors"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Masker masks for one reader by the rules of the moment, which the stored records may not have caught up with.
type Masker struct {
	ctx      context.Context
	recorder *Recorder
	load     func(context.Context, *rules.Policy) (*lineage.Learner, error)

	revision int
	erasures *erasure.Set
	masker   *rules.Masker
	Learner  *lineage.Learner
	// unsure says that mayHide has waited for the lineage in vain, and is not to wait again.
	unsure bool
}

// TrailMasker is for what the trail has recorded.
func (r *Recorder) TrailMasker(ctx context.Context) *Masker {
	return &Masker{ctx: ctx, recorder: r, load: r.recordedLineage}
}

// ArchiveMasker is for a reader of the archive, who may be ahead of the trail.
func (r *Recorder) ArchiveMasker(ctx context.Context) *Masker {
	return &Masker{ctx: ctx, recorder: r, load: r.archivedLineage}
}

// Current returns the Masker of the newest rules and erasures.
func (m *Masker) Current() (*rules.Masker, error) {
	ruleHistory := m.recorder.Source.Control.State().Profiles
	erasures := m.recorder.Source.Erasures()
	if m.masker != nil && m.revision == len(ruleHistory) {
		if erasures != m.erasures {
			m.erasures = erasures
			m.masker.Erasing(erasures)
		}
		return m.masker, nil
	}
	policy, learner := m.recorder.Source.Policy(ruleHistory), new(lineage.Lineage).NewLearner(m.recorder.Source.Engine)
	if policy.Masks() {
		var err error
		if learner, err = m.load(m.ctx, policy); err != nil {
			return nil, err
		}
	}
	m.revision, m.masker, m.Learner = len(ruleHistory), policy.Masker(learner.Lineage), learner
	m.erasures = erasures
	return m.masker.Erasing(erasures), nil
}

func (m *Masker) Mask(record *change.Record) error {
	masker, err := m.Current()
	if err == nil {
		masker.Mask(record)
	}
	return err
}

// recordedLineage adds the DDL that the trail has yet to reach, as a rename bears on the records before it.
func (r *Recorder) recordedLineage(ctx context.Context, policy *rules.Policy) (*lineage.Learner, error) {
	if len(r.Source.Archive.State().Epochs) == 0 { // Its recorder has not begun, and has nothing to catch up with.
		return new(lineage.Lineage).NewLearner(r.Source.Engine), nil
	}
	known, bookmark, err := r.storedLineage()
	if err == nil && !bookmark.Follows(policy, known) {
		err = r.awaitTracing(ctx, policy, known)
		if err == nil {
			known, bookmark, err = r.storedLineage()
		}
	}
	if err != nil {
		return nil, err
	}
	events, learner := r.Source.Events(), known.NewLearner(r.Source.Engine)
	defer events.Close()
	tables := cmp.Or(r.Status.Get().Dictionary, r.Source.Engine.NewDictionary())
	return learner, r.Source.EachDefinition(bookmark.Audited, r.Source.Progress().Committed,
		func(txn stream.Transaction) error {
			statements, err := events.DDL(txn)
			for _, statement := range statements {
				learner.Recall(tables, statement)
			}
			return errors.Join(err, context.Cause(ctx))
		})
}

func (r *Recorder) awaitTracing(ctx context.Context, policy *rules.Policy, known *lineage.Lineage) error {
	ctx, cancel := context.WithTimeout(ctx, trailTimeout)
	defer cancel()
	if _, err := r.Status.Wait(ctx, func(status recorder.Status) bool {
		return status.Follows(policy, known) || status.Traced && status.Revision > policy.Revision
	}); err != nil {
		return refusal.Conflict.Errorf("source %s: its archive is being read for where masked "+
			"columns have been copied, and an answer could show them; ask again after `afterimage wait %[1]s`",
			r.Source.Name)
	}
	return nil
}

func (r *Recorder) storedLineage() (*lineage.Lineage, recorder.Bookmark, error) {
	view := r.Source.Trail.View()
	defer view.Close()
	return lineageIn(view)
}

func lineageIn(view *trail.View) (*lineage.Lineage, recorder.Bookmark, error) {
	stored, err := view.Bookmark()
	bookmark, parseErr := recorder.ParseBookmark(stored)
	known, loadErr := lineage.Load(view)
	return known, bookmark, errors.Join(err, parseErr, loadErr)
}

// archivedLineage adds what the trail has yet to learn, and needs no trail at all.
func (r *Recorder) archivedLineage(ctx context.Context, policy *rules.Policy) (*lineage.Learner, error) {
	view := r.Source.Trail.View()
	known, bookmark, err := lineageIn(view)
	values, valuesErr := lineage.LoadValues(view)
	view.Close()
	from, end := bookmark.Audited, r.Source.Progress()
	if err != nil {
		known = &lineage.Lineage{}
	}
	if err != nil || valuesErr != nil || !bookmark.Follows(policy, known) {
		values, from = &lineage.Values{}, stream.Position{}
	}
	learner, masker := known.NewLearner(r.Source.Engine), policy.Masker(known)
	// The caller may go on to teach it orphans, which lie before the archive's end.
	defer learner.Compare(values, masker, stream.Position{})
	if !from.Before(end.Last) {
		return learner, nil
	}
	reader, err := r.Source.Read(ctx)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	learner.Compare(values, masker, from)
	learner.Read(r.Source.Archive.State().Readings)
	reader.TeachDropped(learner)
	return learner, reader.Each(ctx, from, end.Committed, func(txn stream.Transaction) error {
		return reader.Teach(ctx, learner, txn)
	})
}

// LacksStatements reports whether the source has logged rows without the statement that wrote them.
func (r *Recorder) LacksStatements() bool {
	known, _, _ := r.storedLineage() // It is only for advice.
	return known.LacksStatements
}

// awaitLineage waits until the trail has the newest rules, and all that it once had.
func (r *Recorder) awaitLineage(ctx context.Context, policy *rules.Policy) (*lineage.Learner, error) {
	if _, err := r.Status.Wait(ctx, func(status recorder.Status) bool {
		return status.Revision >= policy.Revision && status.Traced && !status.Rebuilding()
	}); err != nil {
		return nil, err
	}
	return r.recordedLineage(ctx, policy)
}

// ShownType is a column's type, without the members of an ENUM or SET that is masked, which are its values.
func (m *Masker) ShownType(table change.TableName, c engine.Column) string {
	if len(c.Labels) > 0 && m.mayHide(table, c.Name) {
		c.Labels = []string{rules.Hidden}
	}
	return m.recorder.Source.Engine.SQLType(c)
}

func (m *Masker) mayHide(table change.TableName, column string) bool {
	if m.unsure {
		return true
	}
	masker, err := m.Current()
	m.unsure = err != nil
	return m.unsure || masker.Hides(table, column)
}
