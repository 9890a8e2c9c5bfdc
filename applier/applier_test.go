package applier

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/queue"
)

// bench is an archive, its queue and a fake sink, all in memory.
type bench struct {
	*testing.T
	Config
	sink  *fakeSink
	log   *binlogtest.Log
	start stream.Position
	// ends are those of the transactions that have been shipped.
	ends []stream.Position
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	b := &bench{T: t, log: binlogtest.New(true)}
	b.start = stream.Position{Epoch: 1, Base: "binlog", File: 1, Offset: binlog.FirstEvent}
	files, log := vfs.NewMem(), slog.New(slog.DiscardHandler)
	a, err := archive.Open(files, "/archive", binlog.LogFormat{})
	b.check(err)
	q, err := queue.Open(files, "/queue", a, log)
	b.check(err)
	t.Cleanup(func() { b.check(errors.Join(q.Close(), a.Close())) })
	b.check(a.Apply(archive.Command{Begin: &archive.Begin{Start: b.start, Server: "source"}}))
	b.Job = Job{Source: "shop", Archive: a, Queue: q, Log: log}
	b.sink = &fakeSink{job: &b.Job}
	b.Sink, b.Monitor = b.sink, new(Monitor)
	b.Monitor.Bind(q.Cursor(queue.Standby))
	b.Paused, b.Limit, b.Asked = new(watch.Value[bool]), new(watch.Value[stream.Position]), new(watch.Value[time.Time])
	return b
}

func (b *bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// ship adds transactions that the agent has read some time ago.
func (b *bench) ship(count int, age time.Duration) {
	for range count {
		b.ends = append(b.ends, b.start.At(b.log.Insert(1).Size()))
	}
	at := b.Archive.State().Received
	block := archive.Block{At: at, Data: slices.Clone(b.log.Bytes[at.Offset:]), ReadAt: time.Now().Add(-age)}
	b.check(b.Archive.Apply(archive.Command{Block: &block}))
	b.check(b.Archive.Sync())
	b.check(b.Queue.CatchUp(b.Context()))
}

func (b *bench) decide(at stream.Position, skip bool) {
	note := archive.Note{Time: time.Now(), Decision: &archive.Decision{Transaction: at, Skip: skip}}
	b.check(b.Archive.Apply(archive.Command{Note: &note}))
}

// run does what a mirror does with a standby that stands at the archive's start.
func (b *bench) run(ctx context.Context) error {
	a := New(b.Config)
	for ctx.Err() == nil {
		err := a.Open(ctx)
		if errors.Is(err, ErrEmpty) {
			err = a.Init(ctx, stream.Position{})
		}
		if err == nil {
			err = a.Run(ctx)
		}
		if err := a.Disconnect(ctx, err); err != nil {
			return err
		}
	}
	return nil
}

// runUntilError is for an applier that must stop by itself.
func (b *bench) runUntilError() error {
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	return b.run(ctx)
}

func (b *bench) begin() (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := b.run(ctx); err != nil {
			b.Errorf("the applier stopped: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	b.Cleanup(stop)
	return stop
}

func (b *bench) await(what string, ready func(Status) bool) Status {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	status, err := b.Monitor.Wait(ctx, ready)
	if err != nil {
		b.Fatalf("waited in vain for %s: %+v", what, status)
	}
	return status
}

func (b *bench) awaitState(state State) Status {
	b.Helper()
	return b.await("a state", func(s Status) bool { return s.State == state })
}

// settle returns once the applier has looked at the queue as it is now, and done what it would.
func (b *bench) settle() (status Status) {
	b.Helper()
	for range 2 { // It confirms before it applies.
		asked := time.Now()
		b.Asked.Set(asked)
		status = b.await("a confirmation", func(s Status) bool { return s.Confirmed.After(asked) })
	}
	return status
}

// wantApplied waits for the last of the transactions, and checks that the sink has each once, in order.
func (b *bench) wantApplied(ends ...stream.Position) {
	b.Helper()
	b.await("the last transaction", func(s Status) bool { return s.Applied == ends[len(ends)-1] })
	if got := slices.Concat(b.sink.committed()...); !slices.Equal(got, ends) {
		b.Errorf("the sink has %v, want %v", got, ends)
	}
}

func TestABacklogGoesInBatchesAndANewTransactionAtOnce(t *testing.T) {
	b := newBench(t)
	b.ship(fewTransactions+5, 0)
	b.begin()
	b.wantApplied(b.ends...)
	b.ship(1, 0)
	b.wantApplied(b.ends...)
	var sizes []int
	for _, batch := range b.sink.committed() {
		sizes = append(sizes, len(batch))
	}
	if want := []int{fewTransactions, 5, 1}; !slices.Equal(sizes, want) {
		t.Errorf("the batches have %v transactions, want %v", sizes, want)
	}
	if status := b.settle(); status.Transactions != int64(len(b.ends)) || status.Mode != Replay {
		t.Errorf("the status is %+v", status)
	}
}

func TestAPauseHoldsAllAndDropsWhatIsKnownOfTheSink(t *testing.T) {
	b := newBench(t)
	b.ship(1, 0)
	b.begin()
	b.wantApplied(b.ends...)
	b.Paused.Set(true)
	b.awaitState(Paused)
	b.ship(2, 0)
	b.settle()
	b.wantApplied(b.ends[0])
	b.Paused.Set(false)
	b.wantApplied(b.ends...)
	b.sink.change(func() {
		if b.sink.forgotten != 2 {
			t.Errorf("the sink was told to forget %d times, want at the pause and after it", b.sink.forgotten)
		}
	})
}

func TestADelayHoldsWhatIsTooYoung(t *testing.T) {
	b := newBench(t)
	b.Delay = time.Hour
	b.ship(2, 2*time.Hour)
	b.ship(1, 0)
	b.begin()
	b.wantApplied(b.ends[:2]...)
	read, err := b.Archive.ReadAt(b.ends[2])
	b.check(err)
	if status := b.settle(); !status.HeldUntil.Equal(read.Add(time.Hour)) || status.Applied != b.ends[1] {
		t.Errorf("the status is %+v, and the third transaction was read at %s", status, read)
	}
}

func TestNothingGetsPastALimit(t *testing.T) {
	b := newBench(t)
	b.ship(4, 0)
	limit := b.ends[2].At(b.ends[2].Offset - 1)
	b.Limit.Set(limit)
	b.begin()
	if status := b.settle(); status.Limit != limit {
		t.Errorf("the limit in effect is %s, want %s", status.Limit, limit)
	}
	b.wantApplied(b.ends[:2]...)
	b.Limit.Set(stream.Position{})
	b.wantApplied(b.ends...)
}

func TestASinkThatIsDownOrLockedIsWaitedOut(t *testing.T) {
	b := newBench(t)
	b.ship(2, 0)
	b.sink.down, b.sink.busy = true, 3
	b.begin()
	if status := b.awaitState(Down); !errors.Is(status.Problem(), errLink) || status.Connected() {
		t.Errorf("the status is %+v", status)
	}
	b.sink.change(func() { b.sink.down = false })
	b.wantApplied(b.ends...)
	if status := b.settle(); status.Trouble() != nil || status.FailedAttempts == 0 || status.State != Applying {
		t.Errorf("the status is %+v", status)
	}
}

func TestAFailedBatchStopsAtTheTransactionAtFaultUntilThatIsSkipped(t *testing.T) {
	b := newBench(t)
	b.ship(5, 0)
	b.sink.refuses = b.ends[2]
	for _, when := range []string{"at first", "after a retry"} {
		err := b.runUntilError()
		stop, stopped := errors.AsType[*StopError](err)
		if !stopped || stop.Transaction != b.ends[1] {
			t.Fatalf("%s: want a stop at %s, got %v", when, b.ends[1], err)
		}
		b.wantApplied(b.ends[:2]...)
		b.decide(stop.Transaction, false)
	}
	b.decide(b.ends[1], true)
	b.begin()
	b.wantApplied(b.ends[0], b.ends[1], b.ends[3], b.ends[4])
}

func TestASkipHoldsOnlyForTheStandbyThatItWasMeantFor(t *testing.T) {
	for name, replace := range map[string]func(*bench){
		"a restore":       func(b *bench) { b.Restoring = true },
		"another standby": func(b *bench) { b.StandbyNamed = time.Now().Add(time.Hour) },
		"a new load": func(b *bench) {
			b.check(b.Archive.Apply(archive.Command{Note: &archive.Note{Loaded: true}}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.ship(2, 0)
			b.decide(b.ends[0], true)
			b.sink.checkpoint = b.ends[0]
			replace(b)
			b.begin()
			b.wantApplied(b.ends[1])
		})
	}
}

func TestACommitThatWasNeverReportedIsNotAppliedAgain(t *testing.T) {
	errCrash := errors.New("the mirror has died")
	for name, cause := range map[string]error{"a lost answer": errLink, "a crash": errCrash} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.ship(3, 0)
			b.sink.afterCommit = func() error { return cause }
			if errors.Is(cause, errCrash) {
				if err := b.runUntilError(); !errors.Is(err, errCrash) || b.Monitor.Get().Applied != b.start {
					t.Fatalf("got %v, with the cursor at %s", err, b.Monitor.Get().Applied)
				}
			}
			b.begin()
			b.wantApplied(b.ends...)
			b.ship(1, 0)
			b.wantApplied(b.ends...)
			if at := b.Queue.Cursor(queue.Standby).Position(); at != b.ends[3] {
				t.Errorf("the queue's cursor is at %s, want %s", at, b.ends[3])
			}
		})
	}
}

func TestAFencedApplierGoesOnFromWhereTheOtherHasLeftOff(t *testing.T) {
	b := newBench(t)
	b.ship(3, 0)
	b.Limit.Set(b.ends[0])
	b.begin()
	b.wantApplied(b.ends[0])
	b.sink.change(func() { b.sink.checkpoint = b.ends[1] })
	b.Limit.Set(stream.Position{})
	b.wantApplied(b.ends[0], b.ends[2])
}

func TestASinkThatHasLostItsCheckpointIsNotTakenForANewOne(t *testing.T) {
	b := newBench(t)
	b.ship(2, 0)
	stop := b.begin()
	b.wantApplied(b.ends...)
	b.sink.change(func() { b.sink.checkpoint = stream.Position{} })
	b.Asked.Set(time.Now())
	b.await("the loss to show", func(s Status) bool { return s.State == SetBack && s.Applied.IsZero() })
	stop()
	if err := b.runUntilError(); err == nil || len(b.sink.committed()) != 1 {
		t.Errorf("got %v, and the batches %v", err, b.sink.committed())
	}
}

func TestNothingGetsPastACeilingUntilItEnds(t *testing.T) {
	b := newBench(t)
	b.ship(4, 0)
	var ceiling watch.Value[stream.Position]
	ceiling.Set(b.ends[1])
	b.Ceiling = ceiling.Get
	b.begin()
	b.settle()
	b.wantApplied(b.ends[:2]...)
	ceiling.Set(stream.Position{})
	b.wantApplied(b.ends...)
}
