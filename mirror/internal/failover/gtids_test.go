package failover

import (
	"testing"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/mysql/server"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

const db1, db2 = "11111111-1111-1111-1111-111111111111", "22222222-2222-2222-2222-222222222222"

func TestTheHistoryHasWhatTheLogNeverHad(t *testing.T) {
	s, _ := shipped(t)
	sourcetest.Ship(t, s, binlogtest.New(true).Insert(1).Insert(2).Event(binlog.PreviousGTIDsEvent, make([]byte, 8)))
	end := s.Progress().Committed
	purged := wire.Answer{End: end, Condition: &wire.ServerState{Purged: db1 + ":1-5"}}
	h := &gtidHistory{
		source: s, sets: server.GTIDSets{},
		agent: &scriptedAgent{answers: []wire.Answer{purged, purged, purged, purged}},
	}
	check(t, h.learnUnlogged(t.Context()))
	notes := s.Archive.State().NoteCount()
	check(t, h.learnUnlogged(t.Context()))
	if got, err := h.at(end); err != nil || got.Set != db1+":1-5" || s.Archive.State().NoteCount() != notes {
		t.Errorf("the history is %v, with the error %v and %d notes", got, err, s.Archive.State().NoteCount())
	}
}

func TestAnEpochThatNobodyHasShippedHasWhatItBeganWith(t *testing.T) {
	s, _ := shipped(t)
	f := promoted(t, s, func(f *control.Failover) {
		f.History, f.Inherited = engine.GTIDs{Set: db1 + ":1-5"}, engine.GTIDs{Set: db2 + ":1"}
		f.Orphaned = []engine.GTIDs{{Set: db1 + ":1-7"}}
	})
	h := &gtidHistory{source: s, sets: server.GTIDSets{}}
	if got, err := h.at(f.Epoch.Start); err != nil || got.Set != db1+":1-5,"+db2+":1" {
		t.Errorf("the history is %v, with the error %v", got, err)
	}
	if got, err := h.sets.Add(engine.GTIDs{}, h.spent(nil)...); err != nil || got.Set != db1+":1-7" {
		t.Errorf("the GTIDs %v are spent, with the error %v", got, err)
	}
}
