package search_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline/pipelinetest"
	"github.com/afterimage-db/afterimage/mirror/internal/search"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

// ids collects those of the inserted rows.
type ids []string

func (found *ids) Flush() error { return nil }

func (found *ids) Print(r change.Record) error {
	*found = append(*found, r.After[0].Value)
	return nil
}

func newService(t *testing.T) *search.Service {
	p := pipelinetest.Start(t)
	pipelinetest.Record(t, p, pipelinetest.Shop(7, 8, 9))
	return &search.Service{Shared: p.Source.Shared, Sources: sourcetest.SetOf(p.Source, p)}
}

func TestASearchFindsRowsAndGoesOnTheRecordWithoutItsValues(t *testing.T) {
	service := newService(t)
	ann := sourcetest.As(t, service.Shared, access.User{Name: "ann", Role: access.Auditor})
	var found ids
	sourcetest.Check(t,
		service.Search(ann, trail.Query{Tables: []string{"shop.t"}, Keys: []string{"id=8"}}, "", &found))
	if !slices.Equal(found, []string{"8"}) {
		t.Errorf("found %v", found)
	}
	var noted []string
	for record, err := range service.Gate.Log.Records {
		sourcetest.Check(t, err)
		noted = append(noted, record.Actor.Account+" "+record.SQL)
	}
	if len(noted) != 1 || !strings.HasPrefix(noted[0], "ann ") || strings.Contains(noted[0], "id=8") {
		t.Errorf("the access log has %q", noted)
	}
}

func TestAMaskHoldsFromTheMomentThatItIsAccepted(t *testing.T) {
	service := newService(t)
	masking := rules.Version{Time: time.Now().UTC(), Profile: rules.Profile{
		Name: "masks", Rules: []rules.Rule{{Tables: []string{"shop.t"}, Mask: []string{"id"}}},
	}}
	sourcetest.Check(t, service.Control.Apply(control.Command{Time: masking.Time, Profile: &masking}))
	var found ids
	sourcetest.Check(t, service.Search(t.Context(), trail.Query{Ops: []string{"insert"}}, "", &found))
	if want := slices.Repeat([]string{rules.Hidden}, 3); !slices.Equal(found, want) {
		t.Errorf("found %v", found)
	}
}

func TestAQuestionThatCannotBeAnsweredIsRefusedByKind(t *testing.T) {
	service := newService(t)
	bob := access.User{Name: "bob", Role: access.Auditor, Sources: []string{"other"}}
	limited := sourcetest.As(t, service.Shared, bob)
	for _, c := range []struct {
		query trail.Query
		want  refusal.Kind
	}{
		{trail.Query{Sources: []string{"shop"}}, refusal.NotFound},
		{trail.Query{Profiles: []string{"none"}}, refusal.NotFound},
		{trail.Query{Since: "soon"}, refusal.Invalid},
	} {
		var found ids
		if err := service.Search(limited, c.query, "", &found); !errors.Is(err, c.want) || len(found) > 0 {
			t.Errorf("%+v: got %v and %v, want %s", c.query, found, err, c.want)
		}
	}
}

func TestAnUndoWarnsOfChangesThatMayBeAnExceptedAccounts(t *testing.T) {
	var script strings.Builder
	request := undo.Request{Query: trail.Query{Ops: []string{"insert"}, ExceptAccounts: []string{"app"}}}
	sourcetest.Check(t, newService(t).Undo(t.Context(), request, &script))
	if !strings.Contains(script.String(), "take 3 changes with no known account") {
		t.Errorf("the script is:\n%s", &script)
	}
}

func TestASourceWithoutALogHoldsUpNoUndo(t *testing.T) {
	p := pipelinetest.Start(t)
	masking := rules.Version{Time: time.Now().UTC(), Profile: rules.Profile{
		Name: "masks", Rules: []rules.Rule{{Tables: []string{"shop.t"}, Mask: []string{"id"}}},
	}}
	sourcetest.Check(t, p.Source.Control.Apply(control.Command{Time: masking.Time, Profile: &masking}))
	service := &search.Service{Shared: p.Source.Shared, Sources: sourcetest.SetOf(p.Source, p)}
	request := undo.Request{Query: trail.Query{Tables: []string{"shop.u"}}}
	sourcetest.Check(t, service.Undo(t.Context(), request, io.Discard))
}
