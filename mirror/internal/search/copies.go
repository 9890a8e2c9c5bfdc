package search

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/copies"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// These are the pauses between two looks at the log, and after one that has failed.
const (
	copiesPause = 200 * time.Millisecond
	copiesRetry = 10 * time.Minute
)

// CopyChecker compares each table that an online schema change has swapped in with the one that it has replaced. It
// puts the verdict on the record, since the snapshot that it takes will not last as long as the trail.
type CopyChecker struct {
	Stage    stage.Stage
	pipeline *pipeline.Pipeline
}

// NewCopyChecker returns one whose stage has yet to be added to the pipeline.
func NewCopyChecker(p *pipeline.Pipeline) *CopyChecker {
	c := &CopyChecker{pipeline: p}
	c.Stage.Init("copies", p.Source.Log, c.run)
	return c
}

func (c *CopyChecker) run(ctx context.Context) error {
	s := c.pipeline.Source
	for seen := (stream.Position{}); ; retry.Pause(ctx, copiesPause) {
		status, err := c.pipeline.Recorder.Status.Wait(ctx, func(status recorder.Status) bool {
			return status.Dictionary != nil && seen.Before(status.Audited)
		})
		if err != nil || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if disk.Upgrading(s.Files) { // A node of an earlier release would stop at a verdict.
			continue
		}
		definitions, err := s.Queue.Definitions(seen, 1)
		if len(definitions) > 0 {
			err = c.checkNew(ctx, status.Dictionary)
		}
		if err == nil {
			seen = status.Audited
		} else if ctx.Err() == nil {
			s.Log.Warn("cannot check an online schema change's copy yet, so its rows count as writes", "cause", err)
			retry.Pause(ctx, copiesRetry)
		}
	}
}

func (c *CopyChecker) checkNew(ctx context.Context, tables engine.Dictionary) error {
	s := c.pipeline.Source
	for _, swap := range copies.Swaps(tables) {
		state := s.Archive.State()
		if !state.Start().Before(swap.Swapped) || slices.ContainsFunc(state.Noted.Copies, func(c archive.Copy) bool {
			return c.Table == swap.Table && c.Swapped == swap.Swapped
		}) {
			continue
		}
		verdict, err := c.compare(ctx, swap)
		if _, absent := errors.AsType[*asof.Absent](err); absent {
			verdict.Difference = "the two were not there at once"
		} else if inexact, is := errors.AsType[*asof.Inexact](err); is {
			verdict.Difference = "their rows cannot be known exactly: " + inexact.Error()
		} else if err != nil {
			return err
		}
		swap.True = verdict.Difference == ""
		if err := s.Note(ctx, archive.Note{Text: c.describe(swap, verdict), Copy: &swap}); err != nil {
			return err
		}
	}
	return nil
}

func (c *CopyChecker) describe(swap archive.Copy, verdict copies.Verdict) string {
	text := fmt.Sprintf("%s took the place of %s by %s", swap.Table.Printable(), swap.Of.Printable(),
		c.pipeline.Source.Spell(swap.Swapped))
	if !swap.True {
		return text + ", and its rows do not count as a copy, as " + verdict.Difference
	}
	text += ", and was a true copy of its " + english.Plural(int(verdict.Rows), "row", "")
	if len(verdict.Renamed) > 0 {
		text += ", with " + strings.Join(verdict.Renamed, ", ")
	}
	return text
}

// compare takes both tables as they were just before the swap.
func (c *CopyChecker) compare(ctx context.Context, swap archive.Copy) (v copies.Verdict, err error) {
	if swap.Created.Epoch != swap.Swapped.Epoch {
		return copies.Verdict{Difference: "another epoch began while it was filled"}, nil
	}
	s := c.pipeline.Source
	rename, err := s.Queue.LastBy(swap.Swapped)
	if err != nil {
		return v, err
	}
	before := newPast(ctx, s, rename.Begin)
	defer before.close()
	if v.Difference, err = before.otherUse(swap); err != nil || v.Difference != "" {
		return v, err
	}
	original, err := before.table(swap.Of)
	if err != nil {
		return v, err
	}
	defer original.Close()
	copied, err := before.table(swap.Table)
	if err != nil {
		return v, err
	}
	defer copied.Close()
	return copies.Compare(ctx, original, copied)
}

// otherUse words why a table may have been more than a copy while it was filled, or is empty.
func (p *past) otherUse(swap archive.Copy) (cause string, err error) {
	p.source.RetentionLock.RLock()
	defer p.source.RetentionLock.RUnlock()
	start := p.source.Archive.State().Start()
	if swap.Created.Before(start) {
		return "the archive no longer has all of its life", nil
	}
	sql := p.source.Engine.SQL()
	err = p.eachDefinition(start, anyTransaction, func(txn stream.Transaction, record change.Record) {
		if cause == "" && (swap.Created.Before(txn.End()) || copies.Outlasts(sql, record)) &&
			copies.Exposes(sql, record, swap.Table) {
			cause = "the statement at " + p.source.Spell(txn.Begin) + " may have put its rows to another use"
		}
	})
	return cause, err
}

// table returns one as it was at the end of the past. It holds off retention only until the log has been read.
func (p *past) table(name change.TableName) (asof.Table, error) {
	p.source.RetentionLock.RLock()
	defer p.source.RetentionLock.RUnlock()
	opened, err := p.by(p.until, nil)
	if err != nil {
		return nil, err
	}
	if opened.Snapshot == nil {
		return nil, &asof.Inexact{At: p.source.Spell(p.until), Cause: "no snapshot leads there"}
	}
	return p.source.Engine.TableAt(p.ctx, opened, asof.Question{Table: name, At: p.until})
}
