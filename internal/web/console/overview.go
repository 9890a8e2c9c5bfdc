package console

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// overviewPages show each pipeline, and pause and resume it.
type overviewPages struct{ *visit }

func overviewRoutes() []Route {
	return []Route{
		{"GET /{$}", page(access.Watch, "see the overview"), on(overviewPages.overview)},
		{"POST /sources/{source}/pause", access.PauseStandby, on(overviewPages.pause)},
		{"POST /sources/{source}/resume", access.ResumeSource, on(overviewPages.resume)},
	}
}

// pipeline is a source on the overview.
type pipeline struct {
	api.SourceStatus
	Lag, Throughput chart
}

// StandbyTone and the like say how one stage is doing.
func (p pipeline) StandbyTone() string {
	switch {
	case len(p.Standbys) == 0:
		return "idle"
	case slices.ContainsFunc(p.Standbys, func(s api.StandbyStatus) bool {
		return s.Down || s.StoppedAt != "" || s.Verified != nil && s.Verified.Differences > 0
	}):
		return "bad"
	case p.State == api.WaitingForAgent || p.State == api.WaitingForLog || p.State == api.SourceDown:
		return "idle"
	case p.State == api.Streaming && p.Streaming() < len(p.Standbys):
		return "warn"
	}
	return tone(p.State)
}

// HasStop reports whether a standby has stopped at a transaction.
func (p pipeline) HasStop() bool {
	return slices.ContainsFunc(p.Standbys, func(s api.StandbyStatus) bool { return s.StoppedAt != "" })
}

// Streaming counts the standbys with which all is well.
func (p pipeline) Streaming() (count int) {
	for _, standby := range p.Standbys {
		if standby.State == api.Streaming {
			count++
		}
	}
	return count
}

func (p pipeline) ArchiveTone() string {
	if p.Archived == "" || p.AgentTone() != "good" {
		return "idle"
	}
	return "good"
}

func (p pipeline) TrailTone() string {
	if p.TrailStopped {
		return "bad"
	}
	if p.Audited == "" {
		return "idle"
	}
	return p.ArchiveTone()
}

func (p pipeline) AgentTone() string {
	if p.SourceDown {
		return "bad"
	}
	if p.Agent == "" || p.State == api.WaitingForLog {
		return "warn"
	}
	return "good"
}

// chart is a line in a box of 100 by 100.
type chart struct {
	Title, Now, Top, Span string
	Line, Area            string
}

func newChart(
	title string, samples []api.Sample, least float64, value func(api.Sample) float64, word func(float64) string,
) chart {
	c := chart{Title: title, Now: "–"}
	if len(samples) < 2 {
		return c
	}
	top, last := least, samples[len(samples)-1]
	for _, s := range samples {
		top = max(top, value(s))
	}
	width := max(last.Time.Sub(samples[0].Time), time.Minute)
	x := func(s api.Sample) float64 { return 100 - 100*last.Time.Sub(s.Time).Seconds()/width.Seconds() }
	var points []string
	for _, s := range samples {
		points = append(points, fmt.Sprintf("%.2f,%.1f", x(s), 98-94*value(s)/top))
	}
	c.Now, c.Top, c.Span, c.Line = word(value(last)), word(top), span(width.Seconds()), strings.Join(points, " ")
	c.Area = fmt.Sprintf("%.2f,100 %s 100,100", x(samples[0]), c.Line)
	return c
}

func (v overviewPages) overview() error {
	var pipelines []pipeline
	for _, status := range v.mirror.Status(v.ctx).Sources {
		samples, _ := v.mirror.Samples(v.ctx, status.Name) // Its status says why there are none.
		pipelines = append(pipelines, pipeline{status,
			newChart("Lag", samples, 2, func(s api.Sample) float64 { return s.LagSeconds }, span),
			newChart("Throughput", samples, 1000, func(s api.Sample) float64 { return s.BytesPerSecond },
				func(rate float64) string { return humanize.Bytes(uint64(rate)) + "/s" })})
	}
	return render(v.visit, "overview", "Overview", pipelines)
}

func (v overviewPages) pause() error {
	if _, err := v.mirror.Pause(v.shown(v.ctx), v.r.PathValue("source"), v.target()); err != nil {
		return err // An overview at this address would not stay live.
	}
	return v.redirect("/")
}

func (v overviewPages) resume() error {
	if _, err := v.mirror.Resume(v.shown(v.ctx), v.r.PathValue("source"), v.target()); err != nil {
		return err
	}
	return v.redirect("/")
}
