package mirror

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/control"
)

func TestAFailoverWhoseStepPanicsSaysSoAndGoesOn(t *testing.T) {
	store, err := control.Open(vfs.NewMem(), "control")
	if err != nil {
		t.Fatal(err)
	}
	if err := store.Apply(control.Command{Add: &control.Source{Name: "shop"}}); err != nil {
		t.Fatal(err)
	}
	// It has no archive, so the step panics.
	s := &source{name: "shop", control: store, log: slog.New(slog.DiscardHandler)}
	if err := s.store(control.Failover{Source: s.name, Began: time.Now(), Step: control.StepBegin}, ""); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var stage sync.WaitGroup
	defer stage.Wait()
	defer cancel()
	stage.Go(func() {
		if err := guarded(s.log, func() error { return s.runFailovers(ctx) }); err != nil {
			t.Errorf("the stage has died: %v", err)
			cancel()
		}
	})
	stuck, _ := s.stuck.Wait(ctx, func(err error) bool { return err != nil })
	if text := describeFailover(s.failover(), stuck); !strings.Contains(text, "keeps trying: internal error") {
		t.Errorf("the status would say: %s", text)
	}
}
