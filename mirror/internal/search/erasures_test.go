package search_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/mirror/internal/search"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

func TestAnErasureIsSealedAndWaitsForAnUpgrade(t *testing.T) {
	service, seals := newService(t), 0
	erasures := search.Erasures{
		Trails: service, SealNow: func() error { seals++; return nil },
		EachOrphan: func(context.Context, string, func(*change.Record)) error { return nil },
	}
	_, err := erasures.Erase(t.Context(), erasure.Request{Table: "shop.t", Keys: []string{"id=8"}, Reason: "DSR-1"})
	sourcetest.Check(t, err)
	service.Files = upgrading{service.Files}
	_, err = erasures.Erase(t.Context(), erasure.Request{Table: "shop.t", Keys: []string{"id=9"}, Reason: "DSR-2"})
	if !errors.Is(err, refusal.Conflict) {
		t.Errorf("an erasure during an upgrade gives %v", err)
	}
	var found ids
	sourcetest.Check(t, service.Search(t.Context(), trail.Query{Ops: []string{"insert"}}, "", &found))
	if !slices.Equal(found, []string{"7", erasure.Placeholder, "9"}) || seals != 1 {
		t.Errorf("the trail has %v, after %d seals", found, seals)
	}
}
