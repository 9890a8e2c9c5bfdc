package control

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"
)

func TestTheDefaultStandbyIsStoredAsEarlierReleasesHaveIt(t *testing.T) {
	const stored = `{"name":"shop","id":"","secret_hash":null,"standby":"app@tcp(db2)/",` +
		`"standby_named":"2026-03-01T00:00:00Z","paused":true,"apply":"sql","delay":5,"include":["a.*"],` +
		`"exclude":["a.b"]}`
	var source Source
	if err := json.Unmarshal([]byte(stored), &source); err != nil {
		t.Fatal(err)
	}
	want := []Standby{{
		Name: DefaultStandby, DSN: "app@tcp(db2)/", Named: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), Paused: true,
		Apply: "sql", Delay: 5, Include: []string{"a.*"}, Exclude: []string{"a.b"},
	}}
	if got := source.Standbys(); !reflect.DeepEqual(got, want) {
		t.Errorf("the standbys are %+v", got)
	}
	source.SetStandby(want[0])
	source.SetStandby(Standby{Name: "far", DSN: "app@tcp(db3)/"})
	withFar := source
	source.RemoveStandby("far")
	if again, err := json.Marshal(source); err != nil || string(again) != stored {
		t.Errorf("it is stored as %s, with %v", again, err)
	}
	if withFar.Standby("far").DSN == "" {
		t.Error("a removal has changed a copy")
	}
}
