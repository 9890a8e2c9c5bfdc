package console

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// The kinds of job.
const (
	snapshotJob     = "snapshot"
	verificationJob = "verification"
	drillJob        = "drill"
	failoverJob     = "failover"
	restoreJob      = "restore"
	sealsJob        = "check of the seals"
)

// resultLife is how long a job that has not failed is listed. The mirror keeps what it has done on the record.
const resultLife = time.Hour

// job is work that outlasts the request which began it. Once it has ended, it has a problem or an outcome.
type job struct {
	access.Job
	outcome
	stop context.CancelCauseFunc
	// input may hold a password, so only the session that typed it gets it back.
	input   url.Values
	session *session
}

// Running reports whether it has yet to end.
func (j job) Running() bool { return j.Ended.IsZero() }

// Stoppable is false for a failover, which would have to be rolled back.
func (j job) Stoppable() bool { return j.Running() && j.Source != "" && j.Kind != failoverJob }

func (j *job) interrupt() {
	j.Ended, j.Problem = time.Now(), "the mirror stopped, or another node took over, while it ran; start it again"
	if j.Kind == failoverJob {
		j.Problem = "the mirror stopped, or another node took over, while it ran; Failovers, below, says how it went on"
	}
}

// jobs has the last of each kind, for each source and standby.
type jobs struct {
	life    context.Context
	log     *access.Log
	running sync.WaitGroup
	// storing keeps the log's entries in the order of the changes.
	storing sync.Mutex

	mu  sync.Mutex
	all []*job
}

// recallJobs begins with those that had failed, or were running, when the mirror last stopped.
func recallJobs(life context.Context, log *access.Log) *jobs {
	j := &jobs{life: life, log: log}
	var interrupted []*job
	for _, stored := range log.Jobs() {
		recalled := &job{Job: stored}
		if recalled.Running() {
			recalled.interrupt()
			interrupted = append(interrupted, recalled)
		}
		j.all = slices.Insert(j.all, 0, recalled)
	}
	for _, one := range interrupted {
		j.running.Go(func() { j.store(one) })
	}
	return j
}

// of returns copies of a source's jobs, as a caller may see them, leaving out those that are long over.
func (j *jobs) of(source string, caller access.Caller) (recent []job) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, one := range j.all {
		age := time.Since(one.Ended)
		if one.Source != source || !one.Running() && (age > access.JobLife || one.Problem == "" && age > resultLife) {
			continue
		}
		shown := *one
		shown.Problem, shown.Concerns = caller.Discreet(one.Problem), nil
		for _, concern := range one.Concerns {
			shown.Concerns = append(shown.Concerns, caller.Discreet(concern))
		}
		recent = append(recent, shown)
	}
	return recent
}

func (j *jobs) add(added *job) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if slices.ContainsFunc(j.all, func(other *job) bool { return added.Replaces(other.Job) && other.Running() }) {
		return refusal.Conflict.Errorf("a %s is running; wait for it to end", added.Kind)
	}
	j.all = slices.DeleteFunc(j.all, func(other *job) bool { return added.Replaces(other.Job) })
	j.all = slices.Insert(j.all, 0, added)
	return nil
}

// store writes a job's state to the log, unless a later job has taken its place.
func (j *jobs) store(one *job) {
	j.storing.Lock()
	defer j.storing.Unlock()
	j.mu.Lock()
	state, listed := one.Job, slices.Contains(j.all, one)
	j.mu.Unlock()
	if listed {
		_ = j.log.KeepJob(state) // A full disk must not keep a failover from being run.
	}
}

// run does a job that has been added, in the background.
func (j *jobs) run(one *job, work func() (outcome, error)) {
	j.store(one)
	j.running.Go(func() {
		result, err := work()
		j.mu.Lock()
		one.outcome, one.Ended = result, time.Now()
		if err != nil && j.life.Err() != nil {
			one.interrupt()
		} else if err != nil {
			one.Problem = err.Error()
		}
		j.mu.Unlock()
		j.store(one)
	})
}

// jobForm is a request that begins or stops a job, or shows the form for one.
type jobForm struct{ *visit }

// recallInput fills a page's form with what this session had typed into it, if the mirror went on to refuse that.
func (v jobForm) recallInput(source, kind string) {
	for _, j := range v.jobs.of(source, v.caller) {
		refused := j.Problem != "" || kind == drillJob && j.Tone == "bad"
		if j.Kind == kind && j.session == v.session && refused && v.r.Method == http.MethodGet {
			for name, values := range j.input {
				if !v.r.Form.Has(name) { // A link has asked for something else.
					v.r.Form[name] = values
				}
			}
		}
	}
}

// begin runs work on the source in the path, and goes on to the page that shows it.
func (v jobForm) begin(kind string, work func(ctx context.Context, source string) (outcome, error)) error {
	source, err := v.source()
	if err != nil {
		return err
	}
	if err := source.CheckShown(v.shown(v.ctx)); err != nil {
		return err
	}
	what, next := access.Job{Source: source.Name, Kind: kind, Revision: string(source.Revision)}, ""
	switch kind {
	case verificationJob, drillJob:
		what.Target = v.target()
	case restoreJob:
		next = "restore"
	}
	if err := v.start(what, func(ctx context.Context) (outcome, error) { return work(ctx, source.Name) }); err != nil {
		return err
	}
	return v.redirect(pageOf(source.Name, next, what.Target))
}

// start runs work for the caller in the background.
func (v jobForm) start(what access.Job, work func(context.Context) (outcome, error)) error {
	what.By, what.Began = v.caller.Name, time.Now()
	ctx, release := v.gate.Attend(v.shown(v.jobs.life), v.caller)
	ctx, stop := context.WithCancelCause(ctx)
	j := &job{Job: what, stop: stop, input: maps.Clone(v.r.PostForm), session: v.session}
	if err := v.jobs.add(j); err != nil {
		release()
		return err
	}
	v.jobs.run(j, func() (outcome, error) {
		defer release()
		result, err := work(ctx)
		if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
			err = fmt.Errorf("%w: %w", cause, err)
		}
		return result, err
	})
	return nil
}

// stop ends a job as Ctrl-C ends its command. Only an admin stops another user's.
func (v jobForm) stop() error {
	source, asked := v.r.PathValue("source"), access.Job{Kind: v.typed("kind"), Target: v.target()}
	asked.Source = source
	for _, j := range v.jobs.of(source, v.caller) {
		if !asked.Replaces(j.Job) || !j.Stoppable() || j.Began.Format(time.RFC3339Nano) != v.typed("began") {
			continue
		}
		if j.By != v.caller.Name {
			if err := v.gate.DemandAdmin(v.ctx, "stop another user's "+j.Kind); err != nil {
				return err
			}
		}
		if err := v.gate.Log.Add(v.caller, source, "stopped the "+j.Kind+" that "+j.By+" had begun"); err != nil {
			return err
		}
		j.stop(errors.New("it was stopped by " + v.caller.Name))
	}
	return v.redirect(pageOf(source, "", asked.Target))
}
