package console

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

func TestFailedAndInterruptedJobsOutlastARestart(t *testing.T) {
	files, admin := vfs.NewMem(), access.Caller{User: access.User{Role: access.Admin}}
	start := func() *jobs {
		log, err := access.OpenLog(files, "")
		if err != nil {
			t.Fatal(err)
		}
		return recallJobs(t.Context(), log)
	}
	run := func(j *jobs, kind string, work func() (outcome, error)) {
		one := &job{Job: access.Job{Source: "s", Kind: kind, Began: time.Now()}}
		if err := j.add(one); err != nil {
			t.Fatal(err)
		}
		j.run(one, work)
	}
	fail := func() (outcome, error) { return outcome{}, errors.New("no row " + change.Private("4111")) }
	first := start()
	run(first, drillJob, fail)
	run(first, snapshotJob, fail)
	first.running.Wait()
	run(first, snapshotJob, func() (outcome, error) { return outcome{}, nil })
	first.running.Wait()
	running := &job{Job: access.Job{Source: "s", Kind: restoreJob, Began: time.Now()}}
	_ = first.add(running)
	first.store(running)

	for restart := range 2 {
		next := start()
		next.running.Wait()
		got := next.of("s", admin)
		if len(got) != 2 || got[0].Kind != restoreJob || got[0].Running() ||
			!strings.Contains(got[0].Problem, "the mirror stopped") || got[1].Problem != "no row ‹hidden›" {
			t.Fatalf("restart %d lists %+v", restart, got)
		}
		for record, err := range next.log.Records {
			t.Errorf("a job has become the record %+v, %v", record, err)
		}
	}
}
