package failover

import (
	"context"
	"testing"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
)

func TestARejoinEndsOnlyOnceItHasBegun(t *testing.T) {
	for before, after := range map[control.RejoinState]control.RejoinState{
		"": "", control.Rejoining: control.Rejoined, control.Emptied: control.Rejoined,
	} {
		s, _ := shipped(t)
		r := &Rejoiner{source: s, records: &records{source: s}}
		promoted(t, s, func(f *control.Failover) { f.Rejoin = before })
		check(t, r.EndRejoin("db3"))
		if got := s.Failover().Rejoin; got != before {
			t.Errorf("another server has taken %q to %q", before, got)
		}
		check(t, r.EndRejoin("db1"))
		if got := s.Failover().Rejoin; got != after {
			t.Errorf("%q has become %q", before, got)
		}
	}
}

func TestOnlyAnOldPrimaryThatHasNotRejoinedStandsAtTheFork(t *testing.T) {
	s, _ := shipped(t)
	promoted(t, s, func(f *control.Failover) { f.Rejoin = control.Rejoined })
	for _, server := range []string{"db1", "db2", "db3"} {
		r := &Rejoiner{source: s, recognise: func(context.Context, *pipeline.Standby, string) (string, error) {
			return server, nil
		}}
		if at, err := r.Rejoin(t.Context(), nil, ""); err != nil || !at.IsZero() {
			t.Errorf("%s stands at %v, with the error %v", server, at, err)
		}
	}
}
