package search

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/erasure"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// scrubTimeout is how long an erasure waits for the trail's files to be rewritten.
const scrubTimeout = 30 * time.Second

// Erasures takes rows' values out of the trails.
type Erasures struct {
	Trails *Service
	// SealNow returns once all that has been accepted is sealed.
	SealNow func() error
	// EachOrphan visits the records that only a source's old primaries have.
	EachOrphan func(ctx context.Context, source string, visit func(*change.Record)) error

	// Encrypted says that a data key covers what is stored.
	Encrypted bool
	// recording makes the choice of a secret and its first use one step.
	recording sync.Mutex
}

// Erase implements api.Mirror.
func (m *Erasures) Erase(ctx context.Context, request erasure.Request) (erasure.Receipt, error) {
	if err := request.Check(); err != nil {
		return erasure.Receipt{}, refusal.Invalid.Wrap(err)
	}
	if err := m.checkUpgraded(); err != nil {
		return erasure.Receipt{}, err
	}
	q, err := m.Trails.ask(ctx, request.Query(), "looked for a row to erase, among")
	if err != nil {
		return erasure.Receipt{}, err
	}
	defer q.release()
	if len(q.sources) != 1 {
		return erasure.Receipt{}, refusal.Invalid.Errorf("name one source with --source; " +
			"`afterimage status` lists them")
	}
	s := q.sources[0]
	receipt, err := m.record(q, s, request)
	if err != nil || request.DryRun {
		return receipt, err
	}
	_ = m.SealNow() // The erasure holds without it. The next round tries again, and the status shows its failure.
	if !awaitScrub(q.ctx, s, receipt.Number) {
		receipt.Warnings = append(receipt.Warnings, "no answer has the values any more, but the trail's files are "+
			"still being rewritten; `afterimage wait "+s.Source.Name+"` returns once they have been")
	}
	return receipt, nil
}

func (m *Erasures) checkUpgraded() error {
	if disk.Upgrading(m.Trails.Files) {
		return refusal.Conflict.Errorf("a node may still run an earlier release, which would stop at an erasure; " +
			"upgrade or start each node that `afterimage cluster status` lists, and try again")
	}
	return nil
}

// record finds the row, and writes the note unless there is no call for one.
func (m *Erasures) record(q *question, s *pipeline.Pipeline, request erasure.Request) (erasure.Receipt, error) {
	m.recording.Lock()
	defer m.recording.Unlock()
	secret := s.Source.Archive.State().ErasureSecret
	isNew := secret == nil
	if isNew {
		secret = []byte(rand.Text())
	}
	search := &rowSearch{question: q, source: s, eachOrphan: m.EachOrphan}
	found, err := search.find(secret)
	if err != nil {
		return erasure.Receipt{}, err
	}
	receipt := erasure.Receipt{
		Source: s.Source.Name, Table: found.Table.Printable().String(), Outcome: erasure.WouldErase,
		Counts: found.Counts, StillThere: len(found.Living) > 0, Elsewhere: printable(found.Elsewhere),
		Warnings: search.warnings(found),
	}
	if !m.Encrypted {
		receipt.Warnings = append(receipt.Warnings, "the archive's journal keeps keyed hashes of the row, so whoever "+
			"can read a node's data folder or the bucket can test a guess; "+
			"start the mirror with --data-key to encrypt it")
	}
	earlier := s.Source.Erasures().Sharing(found.Erasure)
	switch reason := strings.TrimSpace(request.Reason); {
	case !found.Fresh && earlier != nil:
		last := earlier[len(earlier)-1]
		receipt.Outcome, receipt.Number, receipt.Time = erasure.AlreadyErased, last.Number, last.Time
		if !found.Any() {
			found.Went = last.Went
		}
	case !found.Any():
		return erasure.Receipt{}, search.nothingFound(found)
	case search.tellsReason(found, reason, request.DryRun):
		return erasure.Receipt{}, refusal.Invalid.Errorf("--reason: it has the row's key or one of its values, and " +
			"stays on the record for good; name the request or the ticket instead")
	case !request.DryRun:
		if err := m.checkUpgraded(); err != nil {
			return erasure.Receipt{}, err
		}
		if isNew {
			if err := s.Source.Archive.Apply(archive.Command{ErasureSecret: secret}); err != nil {
				return erasure.Receipt{}, err
			}
		}
		receipt.Outcome, receipt.Number = erasure.Erased, s.Source.Erasures().Count()+1
		receipt.Time = time.Now().UTC()
		if err := s.Source.Archive.Apply(archive.Command{Note: &archive.Note{
			At: s.Source.Progress().Committed, Time: receipt.Time, By: access.Of(q.ctx).Actor(),
			Text: fmt.Sprintf("a row of %s was erased, with %s (erasure %d): %s", receipt.Table, found.Counts,
				receipt.Number, reason),
			Erasure: &found.Erasure,
		}}); err != nil {
			return erasure.Receipt{}, err
		}
	}
	receipt.Retention = copiesOf(s.Source, found.Erasure).Retention(time.Now().UTC())
	return receipt, nil
}

// awaitScrub reports whether an erasure has reached the trail's files in time.
func awaitScrub(ctx context.Context, s *pipeline.Pipeline, number int) bool {
	ctx, cancel := context.WithTimeout(ctx, scrubTimeout)
	defer cancel()
	_, err := s.Recorder.Status.Wait(ctx, func(status recorder.Status) bool {
		return status.Erasures >= number && !status.Scrub
	})
	return err == nil
}

// copiesOf says what keeps an erasure's row outside the trail.
func copiesOf(s *source.Source, e archive.Erasure) erasure.Copies {
	settings, state, snapshots := s.Settings.Get(), s.Archive.State(), s.Snapshots.List()
	c := erasure.Copies{
		Source: s.Name, Retain: settings.Retain, RetainSize: settings.RetainSize, SnapshotEvery: settings.SnapshotEvery,
		Bucket: s.Bucket != nil, StillThere: len(e.Living) > 0, HasSnapshots: len(snapshots) > 0,
	}
	if c.Bucket {
		c.Lock = s.Bucket.Objects.Lock()
	}
	c.Dropped = !c.StillThere && e.Went.Before(state.Trimmed.Before)
	file := state.FileFrom(e.Went)
	if !file.Closed {
		c.OpenFile = file.End.FileName()
		return c
	}
	var err error
	if c.Closed, err = s.Archive.ReadAt(file.End); err != nil {
		c.Closed = time.Now() // That is the latest that it can be.
	}
	for _, info := range slices.Backward(snapshots) {
		if file.End.Before(info.Position.At(0)) && !c.StillThere {
			c.Successor = info.Stored
		}
	}
	return c
}

// erasedKeys says of each table that a question asks for by key, and that has erased rows, that those are not found.
// It does not say whether this key is one of them.
func (q *question) erasedKeys() (hints []string) {
	if len(q.Keys) == 0 {
		return nil
	}
	for _, s := range q.sources {
		counts := map[string]int{}
		var tables []string
		for _, e := range s.Source.Archive.State().Noted.Erasures {
			asked := func(t archive.ErasedTable) bool { return q.filter.Tables().Keeps(t.Name) }
			if name := trail.Harmless(e.Table.Printable().String()); slices.ContainsFunc(e.Tables, asked) {
				counts[name]++
				if counts[name] == 1 {
					tables = append(tables, name)
				}
			}
		}
		for _, name := range tables {
			hints = append(hints, fmt.Sprintf("%s of %s been erased, so no key finds what came before that",
				english.Plural(counts[name], "row", ""), name+english.PluralWord(counts[name], " has", " have")))
		}
	}
	return hints
}
