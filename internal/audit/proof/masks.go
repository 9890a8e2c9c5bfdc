package proof

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/history"
	"github.com/afterimage-db/afterimage/internal/audit/lineage"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// maskCheck compares records as a reader gets them, since a stored one may be older than what its mask has learned.
type maskCheck struct {
	// followed goes by the trail's lineage, and named by the rules' names alone.
	followed, named *rules.Masker
	// claimed has the tables into which that lineage alone takes a mask, by what the archive still has.
	claimed map[change.TableName]bool
	learner *lineage.Learner
	// equal has the tables that are claimed to have got a masked value. Only a log that is whole can refute that.
	equal  map[change.TableName]bool
	values *lineage.Values
}

// origins are the columns whose values are claimed to have been found in others.
type origins map[change.TableName][]string

func (o origins) Reaches(table change.TableName) bool { return len(o[table]) > 0 }

func (o origins) Hides(table change.TableName, column string) bool {
	return slices.Contains(o[table], strings.ToLower(column))
}

func newMaskCheck(
	policy *rules.Policy, erasures *erasure.Set, view *trail.View, stores history.Source,
) (*maskCheck, error) {
	state := stores.Archive.State()
	stored, err := lineage.Load(view)
	if err != nil {
		return nil, err
	}
	c := &maskCheck{followed: policy.Masker(stored).Erasing(erasures),
		named:   policy.Masker(&lineage.Lineage{}).Erasing(erasures),
		claimed: map[change.TableName]bool{}, learner: new(lineage.Lineage).NewLearner(stores.Engine),
		equal: map[change.TableName]bool{}, values: &lineage.Values{}}
	compared := origins{}
	for _, e := range stored.Entries {
		switch {
		case !state.Trimmed.Before.IsZero() && e.At.Before(recorder.PlaceOf(state.Start())):
			c.learner.Add(e)
		case e.Kind == lineage.Copies && c.followed.Reaches(e.To.Table):
			c.claimed[e.To.Table] = true
		case e.Kind == lineage.Equals && c.followed.Reaches(e.To.Table) && state.Trimmed.Before.IsZero():
			c.equal[e.To.Table], compared[e.From.Table] = true, append(compared[e.From.Table], e.From.Name)
		}
	}
	c.learner.Compare(c.values, compared, state.Start())
	c.learner.Read(state.Readings)
	return c, nil
}

func (c *maskCheck) learn(ctx context.Context, reader *history.Reader, txn stream.Transaction) error {
	if len(c.claimed)+len(c.equal) == 0 {
		return nil
	}
	return reader.Teach(ctx, c.learner, txn)
}

// unfounded returns the tables into which nothing in the archive copies. Which of
// their columns it does is not compared, as that rests on the definitions of the day.
func (c *maskCheck) unfounded() []string {
	for _, e := range c.learner.Entries {
		switch e.Kind {
		case lineage.Has, lineage.Filled, lineage.Older, lineage.Created:
		case lineage.Equals:
			delete(c.equal, e.To.Table)
		default:
			delete(c.claimed, e.To.Table)
		}
	}
	if c.values.Complete() {
		maps.Copy(c.claimed, c.equal)
	}
	var tables []string
	for table := range maps.Keys(c.claimed) {
		tables = append(tables, table.String())
	}
	slices.Sort(tables)
	return tables
}

func (c *maskCheck) same(record, stored change.Record) bool {
	// What a rule names has never been stored.
	named := stored
	c.named.Mask(&named)
	if !slices.Equal(named.Before, stored.Before) || !slices.Equal(named.After, stored.After) ||
		named.Erased != stored.Erased {
		return false
	}
	alone := record
	c.followed.Mask(&stored)
	c.followed.Mask(&record)
	if same(record, stored) {
		return true
	}
	alone.Written = nil // That is not stored.
	c.followed.Mask(&alone)
	return same(alone, stored)
}
