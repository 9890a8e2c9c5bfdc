package recorder_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/audit/attribution"
	"github.com/afterimage-db/afterimage/internal/audit/history"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/queue"
)

var (
	start = stream.Position{Epoch: 1, Base: "binlog", File: 1, Offset: 4}
	quiet = slog.New(slog.DiscardHandler)
	ever  = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
)

// bench is one source's stores in memory, with no agent.
type bench struct {
	t           *testing.T
	log         *binlogtest.Log
	source      history.Source
	ruleHistory watch.Value[rules.History]
	// files hold the trail alone.
	files  *vfs.MemFS
	trail  *trail.Trail
	status *watch.Value[recorder.Status]
	stop   func()
}

func (b *bench) WatchRules() (rules.History, <-chan struct{}) { return b.ruleHistory.Watch() }
func (*bench) Connected() (bool, <-chan struct{})             { return false, nil }

func (*bench) ReadDefinitions(context.Context, []change.TableName) error {
	return errors.New("no agent is connected")
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func newBench(t *testing.T, first rules.Rule) *bench {
	t.Parallel()
	b := &bench{t: t, log: binlogtest.New(true), files: vfs.NewCrashableMem()}
	files, s := vfs.NewMem(), &b.source
	s.Engine = mysql.Engine{}
	var err error
	s.Archive, err = archive.Open(files, "/archive", s.Engine.Format())
	b.must(err)
	b.must(s.Archive.Apply(archive.Command{Begin: &archive.Begin{Start: start}}))
	s.Queue, err = queue.Open(files, "/queue", s.Archive, quiet)
	b.must(err)
	s.Facts, err = attribution.Open(attribution.Config{
		Files: files, Facts: "/facts", Index: "/index", Archive: s.Archive, Queue: s.Queue, Log: quiet,
	})
	b.must(err)
	b.apply(first)
	b.start()
	t.Cleanup(func() {
		b.stop()
		b.must(errors.Join(s.Facts.Close(), s.Queue.Close(), s.Archive.Close()))
	})
	return b
}

func (b *bench) start() {
	var err error
	b.trail, err = trail.Open(trail.Config{Files: b.files, Folder: "/trail", Source: "main", Log: quiet})
	b.must(err)
	b.status = new(watch.Value[recorder.Status])
	ctx, cancel := context.WithCancel(context.Background())
	config := recorder.Config{Name: "main", ID: "id", History: b.source, Rules: b, Trail: b.trail, Agent: b,
		Status: b.status, Tasks: new(progress.Board), Log: quiet}
	ended := make(chan error, 1)
	go func() { ended <- recorder.Run(ctx, config) }()
	b.stop = func() {
		cancel()
		b.must(errors.Join(<-ended, b.trail.Close()))
	}
}

// apply replaces the one profile, from where the log is now.
func (b *bench) apply(rule rules.Rule) {
	queued, _ := b.source.Queue.Watch()
	version := rules.Version{Profile: rules.Profile{Name: "p", Rules: []rules.Rule{rule}}, Time: time.Now(),
		From: map[string]trail.Place{"id": recorder.PlaceOf(queued.Committed)}}
	b.ruleHistory.Set(append(slices.Clip(b.ruleHistory.Get()), version))
}

func (b *bench) create() { b.log.GTID().Query("CREATE TABLE t (id INT PRIMARY KEY)") }

// insert ships a transaction for each id, with the word that nothing more is known of their accounts.
func (b *bench) insert(ids ...uint32) {
	for _, id := range ids {
		b.log.Insert(id)
	}
	s := b.source
	at := s.Archive.State().Received
	block := archive.Block{At: at, Data: slices.Clone(b.log.Bytes[at.Offset:]), ReadAt: time.Now()}
	b.must(s.Archive.Apply(archive.Command{Block: &block}))
	b.must(s.Archive.Sync())
	b.must(s.Queue.CatchUp(b.t.Context()))
	b.must(s.Facts.Accept(nil, at.At(b.log.Size())))
}

// want waits until the recorder has nothing left to do, and compares the trail.
func (b *bench) want(records string) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
	defer cancel()
	state := b.source.Archive.State()
	_, err := b.status.Wait(ctx, func(s recorder.Status) bool {
		return s.Final == state.Received && s.Revision == len(b.ruleHistory.Get()) && !s.Revising() &&
			s.Notes == state.NoteCount() && s.Readings == len(state.Readings)
	})
	b.must(err)
	view := b.trail.View()
	defer view.Close()
	var got []string
	b.must(view.Visit(ctx, trail.All(), func(hit trail.Hit) error {
		if len(hit.After) == 0 {
			got = append(got, string(hit.Op))
		} else {
			got = append(got, hit.After[0].Name+"="+hit.After[0].Value)
		}
		return nil
	}))
	if strings.Join(got, " ") != records {
		b.t.Fatalf("the trail has %q, want %q", got, records)
	}
}

func TestChangesAndNotesAreRecordedInOrder(t *testing.T) {
	b := newBench(t, rules.Rule{})
	b.create()
	b.insert(1, 2)
	note := archive.Note{At: b.source.Archive.State().Received, Time: time.Now(), Text: "paused"}
	b.must(b.source.Archive.Apply(archive.Command{Note: &note}))
	b.insert(3)
	b.want("ddl id=1 id=2 admin id=3")
}

func TestARestartOrAPowerCutRecordsEachChangeOnce(t *testing.T) {
	b := newBench(t, rules.Rule{})
	b.create()
	b.insert(1)
	b.want("ddl id=1")
	b.stop()
	b.insert(2)
	b.start()
	b.want("ddl id=1 id=2")
	if recorded := b.status.Get().Recorded; recorded != 1 {
		t.Errorf("after a restart it recorded %d transactions, want only the new one", recorded)
	}
	durable := b.files.CrashClone(vfs.CrashCloneCfg{})
	b.stop()
	b.files = durable
	b.insert(3)
	b.start()
	b.want("ddl id=1 id=2 id=3")
}

func TestARuleReachesBackOnlyIfItSaysSo(t *testing.T) {
	b := newBench(t, rules.Rule{Ops: []string{"ddl"}})
	b.create()
	b.insert(1)
	b.want("ddl")
	b.apply(rules.Rule{Ops: []string{"ddl", "insert"}})
	b.insert(2)
	b.want("ddl id=2")
	b.apply(rules.Rule{Since: ever})
	b.want("ddl id=1 id=2")
}

func TestANewMaskAndANarrowerRulePurgeThePast(t *testing.T) {
	b := newBench(t, rules.Rule{Since: ever})
	b.create()
	b.insert(1, 2)
	b.want("ddl id=1 id=2")
	b.apply(rules.Rule{Since: ever, Mask: []string{"id"}})
	b.want("ddl id=" + rules.Hidden + " id=" + rules.Hidden)
	b.apply(rules.Rule{Since: ever, Ops: []string{"ddl"}})
	b.want("ddl")
}

func TestRowsGetTheirColumnNamesFromALaterReading(t *testing.T) {
	b := newBench(t, rules.Rule{})
	b.insert(1)
	b.want("@1=1")
	end := b.source.Archive.State().Received
	table := engine.TableReading{
		Name: change.TableName{Database: "shop", Table: "t"}, Create: "CREATE TABLE t (id INT)",
	}
	reading := engine.SchemaReading{From: end, To: end, Version: 80402, Tables: []engine.TableReading{table}}
	b.must(b.source.Archive.Apply(archive.Command{Reading: &reading}))
	b.want("id=1")
}
