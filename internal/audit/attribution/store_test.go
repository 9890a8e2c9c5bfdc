package attribution

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/fact"
	"github.com/afterimage-db/afterimage/queue"
)

// bench is an archive of some transactions, and a store about them.
type bench struct {
	*Store
	t     testing.TB
	files *vfs.MemFS
	txns  []stream.Transaction
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newBench(t testing.TB, count int) *bench {
	b := &bench{t: t, files: vfs.NewCrashableMem()}
	log := binlogtest.New(true)
	for id := range count {
		log.Insert(uint32(id))
	}
	start, quiet := stream.Position{Epoch: 1, Base: "binlog", File: 1, Offset: 4}, slog.New(slog.DiscardHandler)
	logs := vfs.NewMem()
	a, err := archive.Open(logs, "archive", binlog.LogFormat{})
	must(t, err)
	must(t, a.Apply(archive.Command{Begin: &archive.Begin{Start: start}}))
	must(t, a.Apply(archive.Command{Block: &archive.Block{At: start.At(0), Data: log.Bytes, ReadAt: time.Now()}}))
	must(t, a.Sync())
	q, err := queue.Open(logs, "queue", a, quiet)
	must(t, err)
	t.Cleanup(func() { must(t, q.Close()) })
	must(t, q.CatchUp(t.Context()))
	b.txns, err = q.Transactions(start, count)
	must(t, err)
	b.Store = b.open(Config{Files: b.files, Facts: "/facts", Index: "/index", Archive: a, Queue: q, Log: quiet})
	return b
}

func (b *bench) open(config Config) *Store {
	s, err := Open(config)
	must(b.t, err)
	b.t.Cleanup(func() { must(b.t, s.Close()) })
	return s
}

func (b *bench) finding(i int, account string) fact.Finding {
	reader := binlog.NewSpanReader(b.Queue)
	defer reader.Close()
	f := fact.Finding{
		File: 1, Begin: b.txns[i].Begin.Offset, Actor: change.Actor{Account: account, Evidence: fact.Observed},
	}
	must(b.t, reader.Walk(b.txns[i].Span, func(e binlog.Event) error {
		f.Last, f.Mark = e.Offset, e.Mark()
		return nil
	}))
	return f
}

func (b *bench) accept(settled int, findings ...fact.Finding) {
	must(b.t, b.Accept(fact.Append(nil, findings), b.txns[settled].End()))
}

// want checks the names forwards and then backwards, with one Namer. A dash is nobody.
func (b *bench) want(s *Store, names string) {
	b.t.Helper()
	reader := binlog.NewSpanReader(b.Queue)
	defer reader.Close()
	namer, want := s.NewNamer(reader), strings.Fields(names)
	for step := range 2 * len(want) {
		i := min(step, 2*len(want)-1-step)
		actor, err := namer.Name(b.txns[i])
		must(b.t, err)
		if actor.Account != strings.Trim(want[i], "-") {
			b.t.Errorf("transaction %d is put down to %+v, want %s", i, actor, want[i])
		}
	}
}

func TestSettledNamesNeverChange(t *testing.T) {
	b := newBench(t, 6)
	otherLog, midEvent := b.finding(3, "eve"), b.finding(4, "eve")
	otherLog.Mark++
	midEvent.Last--
	b.accept(1, b.finding(0, "ann"), b.finding(2, "bob"), otherLog, midEvent)
	b.want(b.Store, "ann - - - - -")
	b.accept(4, b.finding(0, "eve"), b.finding(1, "eve"), b.finding(2, "eve"), b.finding(3, "cy"), b.finding(5, "dee"))
	const names = "ann - bob cy - -"
	b.want(b.Store, names)

	size := b.End().Offset()
	must(t, b.Accept(nil, b.txns[2].End()))
	if b.End().Offset() != size {
		t.Errorf("the file grew from %d to %d bytes with nothing new", size, b.End().Offset())
	}
	afterCut := b.Config
	afterCut.Files = b.files.CrashClone(vfs.CrashCloneCfg{})
	b.want(b.open(afterCut), names)
	auditor := b.Config
	auditor.Index, auditor.ReadOnly = "/fresh", true
	b.want(b.open(auditor), names)
}

func TestNamesAcrossManyReads(t *testing.T) {
	const count = 3*entriesPerRead + 1
	b := newBench(t, count)
	var findings []fact.Finding
	var names []string
	for i := range count {
		names = append(names, []string{"ann", "bob", "cy"}[i%3])
		findings = append(findings, b.finding(i, names[i]))
	}
	b.accept(0, findings...)
	b.accept(count-1, findings...)
	b.want(b.Store, strings.Join(names, " "))
}

func TestTornRecordIsDroppedAndDamageIsRefused(t *testing.T) {
	b := newBench(t, 2)
	header := b.End().Offset()
	b.accept(0, b.finding(0, "ann"))
	first := b.End().Offset()
	b.accept(1, b.finding(1, "bob"))
	whole, err := disk.ReadFile(b.files, "/facts")
	must(t, err)
	with := func(content []byte) Config {
		config := b.Config
		config.Files = vfs.NewMem()
		must(t, disk.WriteFile(config.Files, "/facts", content))
		return config
	}
	for size := first; size < int64(len(whole)); size++ {
		s := b.open(with(whole[:size]))
		b.want(s, "ann -")
		if s.End().Offset() != first {
			t.Errorf("cut to %d bytes, the file keeps %d, want %d", size, s.End().Offset(), first)
		}
	}
	for at := header; at < first; at++ {
		damaged := append([]byte{}, whole...)
		damaged[at] ^= 0x10
		if _, err := Open(with(damaged)); err == nil || !strings.Contains(err.Error(), "/facts, offset") {
			t.Errorf("a changed byte at %d gives %v", at, err)
		}
	}
}

func TestMalformedFindingsAreRefused(t *testing.T) {
	b := newBench(t, 1)
	sound, size := fact.Append(nil, []fact.Finding{b.finding(0, "ann")}), b.End().Offset()
	for cut := 1; cut < len(sound); cut++ {
		if err := b.Accept(sound[:cut], b.txns[0].End()); err == nil || b.End().Offset() != size {
			t.Errorf("%d of %d bytes were accepted", cut, len(sound))
		}
	}
}

func BenchmarkName(t *testing.B) {
	const count = 10_000
	for _, named := range []bool{false, true} {
		b := newBench(t, count)
		var findings []fact.Finding
		for i := 0; named && i < count; i++ {
			findings = append(findings, b.finding(i, "ann"))
		}
		b.accept(count-1, findings...)
		t.Run(map[bool]string{false: "unknown", true: "named"}[named], func(t *testing.B) {
			reader := binlog.NewSpanReader(b.Queue)
			defer reader.Close()
			for namer, i := b.NewNamer(reader), 0; t.Loop(); i++ {
				if _, err := namer.Name(b.txns[i%count]); err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

func TestADamagedIndexIsRebuiltWithTheSameNames(t *testing.T) {
	b := newBench(t, 4)
	b.accept(1, b.finding(0, "ann"), b.finding(2, "bob"))
	b.accept(2, b.finding(1, "eve")) // It comes too late to count.
	size := b.End().Offset()
	must(t, b.index.Use(func(index *disk.Store) error {
		_ = index.Damaged(errMalformed) // The next reader is to meet it.
		return nil
	}))
	b.want(b.Store, "ann - bob -")
	if b.End().Offset() != size {
		t.Errorf("the file went from %d to %d bytes", size, b.End().Offset())
	}
	b.accept(3, b.finding(3, "cy"))
	b.want(b.Store, "ann - bob cy")
}
