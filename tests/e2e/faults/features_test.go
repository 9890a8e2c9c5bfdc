package faults

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/afterimage-db/afterimage/tests/compare"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/s3"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// features is what a siege of the long form has beside one standby and a trail: a data key, a locked bucket, commits
// that wait, a connection log, a second standby with SQL apply, a native replica, snapshots, a mask and alerts.
type features struct {
	bucket *s3.Bucket
	// storage are the flags of each mirror.
	storage []string
	// replication is where the first mirror serves replicas.
	replication     string
	second, replica *sandbox.Server
	receiver        *receiver
}

var featureFaults = []fault{
	{"cut the bucket off", 3, func(s *siege) { s.failBucket(s3.Down) }},
	{"stall the bucket", 3, func(s *siege) { s.failBucket(s3.Hang) }},
	{"have the bucket refuse", 2, func(s *siege) {
		s.failBucket(s3.Refuse(http.StatusServiceUnavailable, "SlowDown"))
	}},
	{"kill the second standby", 2, func(s *siege) { s.kill(restarting{s.second}, s.standbyGoesOn) }},
	{"pause the second standby", 2, func(s *siege) { s.pause(restarting{s.second}, s.standbyGoesOn) }},
	{"pause the replica", 2, func(s *siege) { s.pause(restarting{s.replica}, s.standbyGoesOn) }},
	{"have the receiver refuse", 2, func(s *siege) {
		s.receiver.down.Store(true)
		defer s.receiver.down.Store(false)
		s.define()
		s.standbyGoesOn()
	}},
	{"kill a mirror during a snapshot", 3, func(s *siege) {
		taking := rig.Start(s.T, rig.Command{
			Args: []string{"snapshot", "create", s.P.Name}, Env: s.P.Mirror.Env(),
		})
		defer taking.Kill()
		s.whileLoaded()
		s.kill(s.anyMirror(), s.sourceGoesOn)
	}},
}

func (s *siege) failBucket(how s3.Fault) {
	s.bucket.Inject(how)
	defer s.bucket.Inject(nil)
	s.sourceGoesOn()
	s.standbyGoesOn()
}

// newFeatures has what the mirrors need before they start. With evicting, they keep no old file on their disks.
func newFeatures(t *testing.T, evicting bool) *features {
	f := &features{bucket: s3.Shared(t, s3.MinIO).NewBucket(t, true), receiver: startReceiver(t)}
	f.storage = f.bucket.Flags("--bucket-lock", "1h", "--data-key", rig.DataKey(t))
	if evicting {
		f.storage = append(f.storage, "--cache-size", "1")
	}
	return f
}

// turnOn takes a source that has written nothing since start.
func (f *features) turnOn(t *testing.T, p *rig.Pipeline, start string) {
	f.second, f.replica = sandbox.Start(t, p.Source.Flavor), sandbox.Start(t, p.Source.Flavor)
	p.Mirror.AwaitState(p.Name, rig.Streaming)
	p.Mirror.Must("standby", "add", p.Name, "second", "--dsn", f.second.DSN(), "--apply", "sql")
	p.Mirror.Must("source", "set", p.Name, "--sync", "200ms")
	e2e.AddReplicaLogin(p.Mirror, p.Name, f.replication).Follow(f.replica, start)
	e2e.ApplyProfile(t, p, "annex", "tables: annex.*, ops: insert, mask: pin, keep: forever, alert: "+f.receiver.URL)
}

// check follows the bank's audit.
func (f *features) check(t *testing.T, p *rig.Pipeline, tables int) {
	compare.Equal(t, p.Source.DB(), f.second.DB())
	e2e.AwaitReplicated(t, f.replica, p.Source, "CHECKSUM TABLE bank.accounts, bank.ledger")
	compare.Equal(t, p.Source.DB(), e2e.Restored(t, p).DB())
	f.receiver.await(t, tables)
	named := 0
	for _, record := range p.Search("--table", "bank.ledger", "--op", "insert") {
		if user, _, _ := strings.Cut(record.Actor.Account, "@"); user == "root" {
			named++
		} else if user != "" {
			t.Fatalf("the transfer at %s is put down to %+v", record.Position, record.Actor)
		}
	}
	if named == 0 {
		t.Errorf("no transfer has its account")
	}
}

// recover loses every mirror, and returns one that is made from the bucket.
func (f *features) recover(mirrors []*rig.Mirror) *rig.Mirror {
	mirrors[0].AwaitBucket()
	for _, m := range mirrors {
		m.Kill()
	}
	heir := mirrors[0].Successor(append(f.storage, "--recover")...)
	heir.AwaitHealthy(heir.URL)
	return heir
}

// receiver takes an alert for the one row of each table in the annex.
type receiver struct {
	*httptest.Server
	down atomic.Bool
	// pins has that row's pin by the table's name.
	pins sync.Map
}

func startReceiver(t *testing.T) *receiver {
	r := &receiver{}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var record rig.Record
		if r.down.Load() || json.NewDecoder(request.Body).Decode(&record) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if record.Op == "insert" {
			r.pins.Store(record.Table, record.After.Get("pin"))
		}
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *receiver) await(t *testing.T, tables int) {
	rig.Eventually(t, func() error {
		for n := 1; n <= tables; n++ {
			if pin, _ := r.pins.Load(fmt.Sprint("t", n)); pin != "<masked>" {
				return fmt.Errorf("the alert for annex.t%d has the pin %v", n, pin)
			}
		}
		return nil
	})
}
