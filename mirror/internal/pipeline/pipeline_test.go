package pipeline_test

import (
	"context"
	"errors"
	"io"
	"testing"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline/pipelinetest"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

func TestAPipelineRecordsWhatIsShipped(t *testing.T) {
	p, log := pipelinetest.Start(t), pipelinetest.Shop(1, 2, 3)
	pipelinetest.Record(t, p, log)
	if status := p.Recorder.Status.Get(); status.Audited != sourcetest.At(log.Size()) || p.Failure() != nil {
		t.Errorf("the trail is at %s, with %v", status.Audited, p.Failure())
	}
	if lag := p.Lag(); lag.Standby != 0 {
		t.Errorf("a source without a standby has the lag %+v", lag)
	}
}

func TestAWaitEndsWhenAStageStopsUnlessItIsPatient(t *testing.T) {
	p := pipelinetest.Start(t)
	standby := p.Standbys.Named("far")
	standby.Stage.Init("standby", p.Source.Log, func(context.Context) error { return io.ErrClosedPipe })
	standby.Stage.Start(t.Context())
	never := func() (bool, error) { return false, nil }
	if err := p.NewWaiter(standby).Until(t.Context(), never); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("the wait ended with %v", err)
	}
	if err := p.NewLongWaiter(standby).Until(t.Context(), func() (bool, error) { return true, nil }); err != nil {
		t.Errorf("the patient wait ended with %v", err)
	}
	other := p.NewWaiter(p.Standbys.Named("near"))
	if err := other.Until(t.Context(), func() (bool, error) { return true, nil }); err != nil {
		t.Errorf("the wait for another standby ended with %v", err)
	}
}

func TestAStoppedOutputDoesNotHoldUpAnother(t *testing.T) {
	p, log := pipelinetest.Start(t), pipelinetest.Shop(1)
	standby := p.Standbys.Named("far")
	standby.Stage.Init("standby", p.Source.Log, func(context.Context) error { panic("a bug") })
	standby.Stage.Start(t.Context())
	_, err := standby.Stage.Failure.Wait(t.Context(), func(err error) bool { return err != nil })
	sourcetest.Check(t, err)
	pipelinetest.Record(t, p, log)
	if p.Failure(standby) == nil || p.OwnFailure() != nil {
		t.Errorf("the pipeline has %v, and its trail %v", p.Failure(standby), p.OwnFailure())
	}
}

func TestEachStandbyHoldsTheLogUntilItIsRemoved(t *testing.T) {
	p, log := pipelinetest.Start(t), pipelinetest.Shop(1, 2, 3)
	pipelinetest.Record(t, p, log)
	queue := p.Source.Queue
	for name, offset := range map[string]int64{"near": 30, "far": 20} {
		sourcetest.SetStandby(t, p.Source, control.Standby{Name: name, DSN: "app@tcp(" + name + ")/"})
		p.Standbys.Named(name)
		sourcetest.Check(t, queue.StandbyCursor(name).Move(sourcetest.At(offset)))
	}
	if oldest := queue.Oldest(); oldest != sourcetest.At(20) {
		t.Errorf("the log is held from %s", oldest)
	}
	sourcetest.Check(t, p.Standbys.Named("far").Replace(""))
	if oldest := queue.Oldest(); oldest != sourcetest.At(30) {
		t.Errorf("without the far one, the log is held from %s", oldest)
	}
}
