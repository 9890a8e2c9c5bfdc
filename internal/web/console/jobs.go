package console

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// The kinds of job.
const (
	snapshotJob     = "snapshot"
	verificationJob = "verification"
	drillJob        = "drill"
	failoverJob     = "failover"
)

// job is work that outlasts the request which began it.
type job struct {
	Kind, By string
	// target is the standby that a verification or a drill is of, if it needs a name.
	target  string
	Began   time.Time
	Running bool
	// Problem is why it has failed. Otherwise it has an outcome.
	Problem string
	outcome
	ended time.Time
	// revision is the source's when it began.
	revision api.Revision
	// input may hold a password, so only the session that typed it gets it back.
	input   url.Values
	session *session
}

// jobs has the last of each kind for each source and standby. The mirror keeps what they have done on the record.
type jobs struct {
	life    context.Context
	running sync.WaitGroup
	mu      sync.Mutex
	last    map[string][]*job
}

// of returns copies of a source's jobs, leaving out those that are long over.
func (j *jobs) of(source string) (recent []job) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, one := range j.last[source] {
		if one.Running || time.Since(one.Began) < time.Hour {
			recent = append(recent, *one)
		}
	}
	return recent
}

func (j *jobs) add(source string, added *job) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	kept := []*job{added}
	for _, other := range j.last[source] {
		if other.Kind != added.Kind || other.target != added.target {
			kept = append(kept, other)
		} else if other.Running {
			return refusal.Conflict.Errorf("a %s of %s is running; wait for it to end", added.Kind, source)
		}
	}
	if j.last == nil {
		j.last = map[string][]*job{}
	}
	j.last[source] = kept
	return nil
}

// jobForm is a request that begins a job, or shows the form for one.
type jobForm struct{ *visit }

// recallInput fills a page's form with what this session had typed into it, if the mirror went on to refuse that.
func (v jobForm) recallInput(source, kind string) {
	for _, j := range v.jobs.of(source) {
		refused := j.Problem != "" || kind == drillJob && j.Tone == "bad"
		if j.Kind == kind && j.session == v.session && refused && v.r.Method == http.MethodGet {
			maps.Copy(v.r.Form, j.input)
		}
	}
}

// begin runs work for the caller in the background, and goes on to the page that shows it.
func (v jobForm) begin(kind string, work func(ctx context.Context, source string) (outcome, error)) error {
	source := v.r.PathValue("source")
	c, err := v.choose(source)
	if err != nil {
		return err
	}
	if err := c.Source.CheckShown(v.shown(v.ctx)); err != nil {
		return err
	}
	j := &job{Kind: kind, By: v.caller.Name, Began: time.Now(), Running: true, revision: c.Source.Revision}
	j.input, j.session = maps.Clone(v.r.PostForm), v.session
	if kind == verificationJob || kind == drillJob {
		j.target = v.target()
	}
	if err := v.jobs.add(source, j); err != nil {
		return err
	}
	ctx, release := v.gate.Attend(v.shown(v.jobs.life), v.caller)
	v.jobs.running.Go(func() {
		defer release()
		result, err := work(ctx, source)
		v.jobs.mu.Lock()
		defer v.jobs.mu.Unlock()
		j.Running, j.outcome, j.ended = false, result, time.Now()
		if err != nil {
			j.Problem = err.Error()
		}
	})
	if j.target != "" {
		return v.redirect(link("/recovery", "source", source, "target", j.target))
	}
	return v.redirect(link("/recovery", "source", source))
}
