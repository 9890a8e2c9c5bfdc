package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// showingProgress runs a call, and meanwhile shows the source's tasks of some kinds on
// standard error: as a bar on a terminal, and elsewhere as a line every few seconds.
func showingProgress[T any](
	ctx context.Context, client api.Client, source string, kinds []string, call func() (T, error),
) (T, error) {
	interval := 5 * time.Second
	show := func(r progress.Report) { fmt.Fprintln(os.Stderr, describeTask(r)) }
	end := func() {}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		b := &bar{}
		interval, show, end = 200*time.Millisecond, b.show, b.end
	}
	polling, stop := context.WithCancel(ctx)
	var poller sync.WaitGroup
	poller.Go(func() {
		for {
			select {
			case <-polling.Done():
				return
			case <-time.After(interval):
			}
			status, _ := client.Status(polling) // The call meets the same error, and reports it.
			for _, s := range status.Sources {
				i := slices.IndexFunc(s.Tasks, func(r progress.Report) bool { return slices.Contains(kinds, r.Kind) })
				if s.Name == source && i >= 0 {
					show(s.Tasks[i])
				}
			}
		}
	})
	defer end()
	defer poller.Wait()
	defer stop()
	return call()
}

// bar appears at its first report.
type bar struct {
	display *mpb.Progress
	bar     *mpb.Bar
	report  atomic.Pointer[progress.Report]
}

func (b *bar) show(r progress.Report) {
	b.report.Store(&r)
	if b.bar == nil {
		b.display = mpb.New(mpb.WithOutput(os.Stderr), mpb.WithWidth(30))
		b.bar = b.display.AddBar(0,
			mpb.PrependDecorators(decor.Any(func(decor.Statistics) string { return b.report.Load().Phase })),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return describeCounts(*b.report.Load()) })))
	}
	b.bar.SetTotal(max(r.Total, r.Done, 1), false)
	b.bar.SetCurrent(r.Done)
}

func (b *bar) end() {
	if b.bar != nil {
		b.bar.Abort(true)
		b.display.Wait()
	}
}

func describeTask(r progress.Report) string {
	return strings.TrimSpace(r.Kind+" "+r.Standby) + ": " + r.Phase + " " + describeCounts(r)
}

func describeCounts(r progress.Report) string {
	switch {
	case r.Done == 0 && r.Setback != "":
		return "(again, because " + trail.Harmless(r.Setback) + ")"
	case r.Done == 0:
		return "…"
	case r.Total == 0:
		return fmt.Sprintf("%s, %s/s", humanize.Comma(r.Done), humanize.Comma(int64(r.PerSecond)))
	}
	return fmt.Sprintf("%s of %s, %s/s, %s left", humanize.Comma(r.Done), humanize.Comma(r.Total),
		humanize.Comma(int64(r.PerSecond)),
		time.Duration(r.SecondsLeft+0.5)*time.Second)
}
