package access

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestSessionsAndRecordsOutlastASegment(t *testing.T) {
	files := vfs.NewMem()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	log, err := OpenLog(files, "/")
	must(err)
	for _, hash := range []string{"open", "ended"} {
		must(log.addSession(Session{Hash: hash, Expires: time.Now().Add(time.Hour)}))
	}
	must(log.addSession(Session{Hash: "ended"}))
	following, followed, added := log.Follow(), 0, 0
	for ; log.End().Segment() < 2; added++ {
		must(log.Add(Caller{}, "", strings.Repeat("x", 128<<10)))
		for _, err := range following {
			must(err)
			followed++
			break // As a reader with a limit does.
		}
		must(log.Series.Compress(log.Series.Extents(log.End()), func() error { return nil }))
	}
	log, err = OpenLog(files, "/")
	must(err)
	if hashes := slices.Collect(maps.Keys(log.earlier)); !slices.Equal(hashes, []string{"open"}) {
		t.Errorf("after a start, the sessions are %q", hashes)
	}
	read := 0
	for _, err := range log.Records {
		must(err)
		read++
	}
	if read != added || followed != added {
		t.Errorf("of %d records, %d are read and %d followed", added, read, followed)
	}
}
