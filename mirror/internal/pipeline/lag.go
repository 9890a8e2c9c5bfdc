package pipeline

import (
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

func seconds(d time.Duration) float64 { return d.Round(time.Millisecond).Seconds() }

// Lag returns, for each stage, the age of the oldest change that it lacks. Its standby is the default.
func (p *Pipeline) Lag() api.Lag {
	archive := p.archiveLag()
	lag := api.Lag{Archive: seconds(archive), Trail: seconds(max(archive, p.AgeAfter(p.Recorder.Status.Get().Audited)))}
	if standby := p.Standbys.Named(control.DefaultStandby); standby.Exists() {
		lag.Standby = max(lag.Archive, p.LagOf(standby))
	}
	return lag
}

// LagOf returns the age in seconds of the oldest change that a standby lacks.
func (p *Pipeline) LagOf(standby *Standby) float64 {
	return seconds(max(p.archiveLag(), p.AgeAfter(standby.Status.Get().Applied)))
}

// archiveLag counts all the time in which the agent has not said that there is nothing new.
func (p *Pipeline) archiveLag() time.Duration {
	now, gauge, progress := time.Now(), p.Link.Gauge.Get(), p.Source.Progress()
	lag := gauge.Unheard(now)
	if link := p.Link.State.Get(); link.Agent == nil && !progress.Committed.IsZero() {
		lag = max(lag, now.Sub(link.Left))
		// This process has never heard from it, so the archive has its last word.
		if read, err := p.Source.Archive.ReadAt(progress.Committed); link.Why == nil && err == nil {
			lag = max(lag, now.Sub(read))
		}
	}
	if progress.Scanned.Before(gauge.End()) {
		last, _ := p.Source.Queue.LastBy(progress.Committed) // Without one, the sightings tell.
		lag = max(lag, gauge.Age(now, progress.Scanned.At(progress.Scanned.Offset+1), last.Time))
	}
	return lag
}

// AgeAfter returns the age of the first transaction that a consumer at the position has yet to take.
func (p *Pipeline) AgeAfter(at stream.Position) time.Duration {
	next, err := p.Source.Queue.Transactions(source.Latest(at, p.Source.Archive.State().Start()), 1)
	if err != nil || len(next) == 0 {
		return 0 // The consumer meets the same error, and reports it.
	}
	return p.Link.Gauge.Get().Age(time.Now(), next[0].End(), next[0].Time)
}
