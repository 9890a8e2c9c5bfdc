package recovery

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
	"github.com/afterimage-db/afterimage/snapshot"
)

var (
	check     = sourcetest.Check
	errBroken = errors.New("broken")
	errAway   = errors.New("away")
	items     = change.TableName{Database: "shop", Table: "items"}
)

// scripted stands where the engine would be, and answers as it is told to. What an engine does to servers is tested
// on real ones, in tests/.
type scripted struct {
	source *source.Source
	// failures are met by the next dumps, loads and repairs, one each.
	failures []error
	// dumps has what each was told of earlier ones.
	dumps []engine.FailedAttempts
	// differences are found by the next comparisons, one list each.
	differences [][]checkup.Difference
	// during is called inside each comparison and repair.
	during   func()
	identity string
	rejoined stream.Position
}

func (e *scripted) next() (err error) {
	if len(e.failures) > 0 {
		err, e.failures = e.failures[0], e.failures[1:]
	}
	return err
}

func (e *scripted) Dump(_ context.Context, earlier engine.FailedAttempts, _ *progress.Task) (snapshot.Info, error) {
	e.dumps = append(e.dumps, earlier)
	if err := e.next(); err != nil {
		return snapshot.Info{}, err
	}
	draft, err := e.source.Snapshots.Begin(e.source.Progress().Committed, time.Now())
	if err != nil {
		return snapshot.Info{}, err
	}
	return draft.Commit([]byte("{}"), 0)
}

func (e *scripted) Target(dsn string) (Target, error)     { return server{scripted: e, dsn: dsn}, nil }
func (e *scripted) Comparer(dsn string) (Comparer, error) { return server{scripted: e, dsn: dsn}, nil }

func (e *scripted) Rejoin(context.Context, *pipeline.Standby, string) (stream.Position, error) {
	return e.rejoined, nil
}

func (*scripted) EndRejoin(string) error { return nil }
func (*scripted) AdviseEmptying() string { return "so empty it" }

// aligned is a standby that is always where it is wanted.
type aligned struct{ engine.Aligner }

func (aligned) CatchUp(context.Context) error { return nil }

type server struct {
	*scripted
	dsn string
}

func (s server) String() string                           { return s.dsn }
func (s server) Identity(context.Context) (string, error) { return s.identity, nil }
func (server) Transient(err error) bool                   { return errors.Is(err, errAway) }
func (server) Drop(context.Context, change.Scope) error   { return errBroken }
func (server) Finish(context.Context) error               { return errBroken }
func (server) Count(context.Context) (int, int, error)    { return 0, 0, errBroken }

func (s server) Load(ctx context.Context, loading snapshot.Loading) (snapshot.Loaded, error) {
	if err := s.next(); err != nil {
		return snapshot.Loaded{}, err
	}
	info, err := loading.Choose(ctx)
	return snapshot.Loaded{Info: info}, err
}

func (s server) Compare(context.Context, engine.Comparison) (report checkup.Verification, _ error) {
	s.during()
	if len(s.differences) > 0 {
		report.Differences, s.differences = s.differences[0], s.differences[1:]
	}
	return report, nil
}

func (s server) Repair(context.Context, engine.Comparison, []checkup.Difference) error {
	s.during()
	return s.next()
}

type bench struct {
	*Recovery
	*scripted
	t       *testing.T
	log     *binlogtest.Log
	standby *pipeline.Standby
}

// newBench has a source with one transaction, and a standby. None of its stages runs.
func newBench(t *testing.T, unloaded bool) *bench {
	s := sourcetest.Open(t)
	begin := archive.Begin{Start: sourcetest.At(4), Server: "source", Unloaded: unloaded}
	check(t, s.Archive.Apply(archive.Command{Begin: &begin}))
	sourcetest.SetStandby(t, s, control.Standby{Name: control.DefaultStandby, DSN: "standby"})
	b := &bench{scripted: &scripted{source: s, during: func() {}}, t: t, log: binlogtest.New(true)}
	b.Recovery = New(pipeline.New(ingest.New(s), nil, pipeline.NoPeers), b.scripted)
	b.Loader.OldPrimaries, b.standby = b.scripted, b.Verifier.pipeline.Standbys.Named(control.DefaultStandby)
	b.Verifier.align = func(*pipeline.Standby) catchingAligner { return aligned{} }
	b.insert()
	return b
}

// insert returns where the transaction ends.
func (b *bench) insert() stream.Position {
	sourcetest.Ship(b.t, b.source, b.log.Insert(1))
	return sourcetest.At(b.log.Size())
}

func (b *bench) snapshot() snapshot.Info {
	b.t.Helper()
	info, err := b.Snapshots.take(b.t.Context())
	check(b.t, err)
	return info
}

func (b *bench) noted() archive.Noted { return b.source.Archive.State().Noted }

func TestASnapshotLearnsFromFailedAttemptsAndStopsAtAFailure(t *testing.T) {
	b := newBench(t, false)
	b.failures = []error{&engine.BusyError{Table: items}, &engine.BusyError{Table: items}, errBroken}
	if _, err := b.Snapshots.take(t.Context()); !errors.Is(err, errBroken) || b.noted().EverSnapshot {
		t.Fatalf("got %v, and on the record %v", err, b.noted().Snapshots)
	}
	if last := b.dumps[len(b.dumps)-1]; last.Count != 2 || !slices.Equal(last.Tables, []change.TableName{items}) {
		t.Errorf("the attempts were told %+v", b.dumps)
	}
	if id := b.snapshot().ID; !slices.Equal(b.noted().Snapshots, []string{id}) {
		t.Errorf("%s was taken, and the record has %v", id, b.noted().Snapshots)
	}
}

func TestASnapshotIsTakenWhenItIsNeededOrDue(t *testing.T) {
	for name, c := range map[string]struct {
		unloaded bool
		every    time.Duration
		want     int
	}{
		"a standby that --from vouches for": {want: 0},
		"a new source":                      {unloaded: true, want: 1},
		"a long interval":                   {every: time.Hour, want: 1},
		"an interval that is always over":   {every: time.Nanosecond, want: 3},
	} {
		b := newBench(t, c.unloaded)
		b.source.Settings.Update(func(settings *control.Source) { settings.SnapshotEvery = c.every })
		for range 3 {
			check(t, b.Snapshots.takeIfDue(t.Context()))
		}
		if got := len(b.Snapshots.list()); got != c.want {
			t.Errorf("%s: %d snapshots, want %d", name, got, c.want)
		}
	}
}

func TestOnlyANeededSnapshotStopsTheStage(t *testing.T) {
	for _, needed := range []bool{true, false} {
		b := newBench(t, needed)
		b.source.Settings.Update(func(settings *control.Source) { settings.SnapshotEvery = time.Hour })
		b.failures = []error{errBroken}
		stop, warning := b.Snapshots.takeIfDue(t.Context()), b.Snapshots.Schedule.Failure.Get()
		if errors.Is(stop, errBroken) != needed || errors.Is(warning, errBroken) == needed {
			t.Errorf("needed %t: the stage got %v, and the schedule %v", needed, stop, warning)
		}
	}
}

func TestASnapshotIsNotDeletedUnderALoad(t *testing.T) {
	b := newBench(t, false)
	id := b.snapshot().ID
	if err := b.Snapshots.remove(t.Context(), "other"); !errors.Is(err, refusal.NotFound) {
		t.Errorf("an unknown one: %v", err)
	}
	endLoad := b.standby.BeginLoad()
	if err := b.Snapshots.remove(t.Context(), id); !errors.Is(err, refusal.Conflict) {
		t.Errorf("during a load: %v", err)
	}
	endLoad()
	check(t, b.Snapshots.remove(t.Context(), id))
	if len(b.Snapshots.list())+len(b.noted().Snapshots) > 0 {
		t.Errorf("the store has %v, and the record %v", b.Snapshots.list(), b.noted().Snapshots)
	}
}

func TestWhereAStandbyWithoutACheckpointStarts(t *testing.T) {
	for name, c := range map[string]struct {
		unloaded, snapshot bool
		rejoined           stream.Position
		failure, wantErr   error
		loads              bool
	}{
		"vouched for":               {},
		"vouched for, and empty":    {snapshot: true, loads: true},
		"vouched for, and has data": {snapshot: true, failure: snapshot.ErrNotEmpty},
		"empty":                     {unloaded: true, snapshot: true, loads: true},
		"has data":                  {unloaded: true, failure: snapshot.ErrNotEmpty, wantErr: snapshot.ErrNotEmpty},
		"away":                      {unloaded: true, failure: errAway, wantErr: errAway},
		"an old primary":            {unloaded: true, snapshot: true, rejoined: sourcetest.At(77)},
	} {
		b, want := newBench(t, c.unloaded), c.rejoined
		if c.snapshot {
			b.snapshot()
			b.insert()
			newest := b.snapshot()
			if c.loads {
				want = newest.Position
			}
		}
		b.failures, b.rejoined = []error{c.failure}, c.rejoined
		at, err := b.Loader.LoadStandby(t.Context(), b.standby, "standby")
		if at != want || !errors.Is(err, c.wantErr) || b.standby.Noted().Loaded.IsZero() == c.loads {
			t.Errorf("%s: it starts at %s (%v), want %s; loaded at %s", name, at, err, want,
				b.standby.Noted().Loaded)
		}
	}
}

func TestFromVouchesForNoStandbyThatIsAdded(t *testing.T) {
	b := newBench(t, false)
	b.failures = []error{snapshot.ErrNotEmpty}
	far := b.Verifier.pipeline.Standbys.Named("far")
	if at, err := b.Loader.LoadStandby(t.Context(), far, "far"); !errors.Is(err, snapshot.ErrNotEmpty) {
		t.Errorf("it starts at %s, with %v", at, err)
	}
}

func TestARestoreStartsFromTheLastSnapshotBeforeItsGoal(t *testing.T) {
	b := newBench(t, true)
	tooEarly := sourcetest.At(b.log.Size())
	b.insert()
	first, between := b.snapshot(), b.insert()
	b.insert()
	second := b.snapshot()
	b.insert()
	for until, want := range map[string]string{
		"": second.ID, second.Position.Short(): second.ID, between.Short(): first.ID, tooEarly.Short(): "",
		"2001-01-01": "",
	} {
		r := &restore{Restorer: b.Restorer, RestoreRequest: api.RestoreRequest{Until: until}}
		if err := r.plan(t.Context()); r.from.ID != want || (err != nil) != (want == "") {
			t.Errorf("until %q: from %q (%v), want %q", until, r.from.ID, err, want)
		}
	}
}

func TestARestoreRefusesTheSourceAndItsStandby(t *testing.T) {
	b := newBench(t, true)
	b.snapshot()
	b.standby.Status.SetServer("standby")
	for _, b.identity = range []string{"source", "standby"} {
		if _, err := b.Restorer.Restore(t.Context(), api.RestoreRequest{To: "it"}); !errors.Is(err, refusal.Conflict) {
			t.Errorf("into the %s: %v", b.identity, err)
		}
	}
}

func TestARepairCountsAsInterruptedUntilTheNextComparison(t *testing.T) {
	b, repair := newBench(t, false), api.VerifyRequest{Repair: true}
	row := checkup.Difference{TableName: items, Key: "id=1", Problem: checkup.Missing}
	extra := checkup.Difference{Kind: "table", TableName: items, Problem: checkup.Extra}
	b.differences, b.failures = [][]checkup.Difference{{row, extra}}, []error{errBroken}
	b.during = func() { check(t, b.standby.InterruptedRepair()) }
	if _, err := b.Verifier.of(b.standby).verify(t.Context(), repair); !errors.Is(err, errBroken) {
		t.Fatal(err)
	}
	if b.standby.InterruptedRepair() == nil || b.standby.Repairing.Load() {
		t.Error("the repair does not count as interrupted")
	}

	b.differences, b.during = [][]checkup.Difference{{row, extra}, {extra}}, func() {}
	result, err := b.Verifier.of(b.standby).verify(t.Context(), repair)
	check(t, errors.Join(err, b.standby.InterruptedRepair()))
	if !slices.Equal(result.Repaired, []checkup.Difference{row}) || len(result.Differences) != 1 {
		t.Errorf("the result is %+v", result)
	}
	if past := pastOf(t, b.Verifier); len(past) != 3 || b.noted().Verification.Verification.Differences != 1 {
		t.Errorf("the record has %+v", past)
	}
}

func TestAVerificationOfAReplacedStandbyIsNotRecorded(t *testing.T) {
	b := newBench(t, false)
	b.during = func() { sourcetest.SetStandby(t, b.source, control.Standby{Name: b.standby.Name, DSN: "another"}) }
	if _, err := b.Verifier.of(b.standby).verify(t.Context(), api.VerifyRequest{}); err == nil ||
		len(pastOf(t, b.Verifier)) > 0 {
		t.Errorf("got %v, and the record has %+v", err, pastOf(t, b.Verifier))
	}
}

func TestAVerificationKeepsSnapshotsAndRetentionWaiting(t *testing.T) {
	b := newBench(t, false)
	b.source.Settings.Update(func(settings *control.Source) { settings.VerifyEvery = time.Hour })
	b.during = func() {
		ended, end := context.WithCancel(t.Context())
		end()
		if _, err := b.Snapshots.take(ended); !errors.Is(err, context.Canceled) || b.source.RetentionLock.TryLock() {
			t.Errorf("a snapshot (%v) or retention got in", err)
		}
	}
	b.Verifier.of(b.standby).verifyIfDue(t.Context())
	b.Verifier.of(b.standby).verifyIfDue(t.Context())
	if past := pastOf(t, b.Verifier); len(past) != 1 {
		t.Errorf("within an interval, the schedule ran %+v", past)
	}
}

func TestAVerificationGivesUpOnAStandbyThatWillNotCatchUp(t *testing.T) {
	for name, changed := range map[string]control.Standby{
		"removed": {Name: control.DefaultStandby},
		"delayed": {Name: control.DefaultStandby, DSN: "standby", Delay: time.Hour},
	} {
		b := newBench(t, false)
		sourcetest.SetStandby(t, b.source, changed)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		err := aligner{b.Verifier.pipeline, b.standby}.awaitApplied(ctx, b.insert())
		if err == nil || ctx.Err() != nil {
			t.Errorf("with one that is %s, it keeps its turn, and ends with %v", name, err)
		}
		cancel()
	}
}

func pastOf(t *testing.T, v *Verifier) []api.PastVerification {
	t.Helper()
	past, err := v.past()
	sourcetest.Check(t, err)
	return past
}
