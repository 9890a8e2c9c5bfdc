package failover

import (
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

func TestAReadyDrillHoldsOnlyWhileItsChecksDo(t *testing.T) {
	s, _ := shipped(t)
	sourcetest.SetStandby(t, s, control.Standby{Name: control.DefaultStandby, DSN: "applier@tcp(db2)/"})
	state, of := api.Streaming, standbyOf(s).Standby
	d := &Drills{source: s, State: func(...*pipeline.Standby) (api.State, string) { return state, "" }}
	note := func(note archive.Note) { check(t, s.Note(t.Context(), note)) }
	want := func(when string, ready bool, warnings int) {
		t.Helper()
		if last := d.CurrentDrill(of); last.Ready != ready || len(d.Warnings(of)) != warnings {
			t.Errorf("%s, the drill is %+v, with the warnings %q", when, last, d.Warnings(of))
		}
	}
	note(archive.Note{Verification: &archive.Verification{Position: s.Progress().Committed}})
	note(archive.Note{Drill: &checkup.Drill{Time: time.Now(), Ready: true}})
	want("at first", true, 0)
	state = api.StandbyDown
	want("with the standby down", false, 0)
	state = api.Streaming
	note(archive.Note{Verification: &archive.Verification{Position: s.Progress().Committed, Differences: 1}})
	want("after a difference", false, 0)
	note(archive.Note{Drill: &checkup.Drill{Time: time.Now()}})
	want("after one that failed", false, 1)
}

func TestADrillCountsNoLossWhereItCannotAsk(t *testing.T) {
	s, _ := shipped(t)
	of := standbyOf(s)
	l := lagCheck{source: s, agent: &scriptedAgent{answers: []wire.Answer{{End: s.Progress().Committed}}}}
	if lost, checks := l.check(t.Context(), of, time.Minute); lost == nil || *lost != 0 || checks[0].Failed() {
		t.Errorf("with an agent, it has found %v", checks)
	}
	if lost, checks := l.check(t.Context(), of, time.Minute); lost != nil || !checks[0].Failed() {
		t.Errorf("without an agent, it has found %v", checks)
	}
}
