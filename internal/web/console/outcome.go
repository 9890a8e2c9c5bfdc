package console

import (
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// outcome is what has come of a job.
type outcome struct {
	Text string
	// Tone is good only if nothing needs attention. Concerns says what does, unless Text has.
	Tone     string
	Concerns []string
}

func foundOutcome(text string, found bool) outcome {
	if found {
		return outcome{Text: text, Tone: "bad"}
	}
	return outcome{Text: text, Tone: "good"}
}

func concernedOutcome(text string, concerns []string) outcome {
	if len(concerns) > 0 {
		return outcome{Text: text, Tone: "warn", Concerns: concerns}
	}
	return outcome{Text: text, Tone: "good"}
}

func prefixed(prefix string, texts []string) (all []string) {
	for _, text := range texts {
		all = append(all, prefix+text)
	}
	return all
}

func receiptTone(r checkup.Receipt) string {
	switch {
	case r.MayBeLost != "" || len(r.Lacks)+len(r.InDoubt)+len(r.Failures) > 0:
		return "bad"
	case len(r.Concerns()) > 0:
		return "warn"
	}
	return "good"
}

func failoverOutcome(r checkup.Receipt) outcome {
	o := outcome{Tone: receiptTone(r), Concerns: slices.Concat(r.Concerns(), r.Failures)}
	o.Text = r.Primary + " is the primary. Move the traffic there, and run an agent beside it."
	if o.Tone != "good" {
		o.Text = r.Primary + " is the primary, but read this before you move the traffic there:"
	}
	return o
}

// listedFailover is one in the list of the past.
type listedFailover struct{ api.PastFailover }

// Tone is that of its receipt, once it is done.
func (f listedFailover) Tone() string {
	if f.Step != "done" {
		return "warn"
	}
	return receiptTone(f.Receipt)
}

// Result is its step, and whether all went well.
func (f listedFailover) Result() string {
	switch {
	case f.GivenUp:
		return "given up"
	case f.Step == "done" && f.Tone() != "good":
		return "done, with warnings"
	}
	return f.Step
}

// overtaken reports whether a job's banner would contradict what has happened since, here or anywhere else.
func (p recoveryPage) overtaken(j job) bool {
	if j.Running() || j.Kind == restoreJob {
		return false
	}
	failed, replaced := j.Problem != "", j.Revision != string(p.Source.Revision)
	switch j.Kind {
	case snapshotJob:
		return slices.ContainsFunc(p.Snapshots, func(s api.Snapshot) bool { return s.Time.After(j.Ended) }) ||
			!failed && p.Source.Restorable == nil
	case verificationJob:
		v := p.Source.Verified
		return replaced || v != nil && v.Time.After(j.Ended) || !failed && (v == nil || j.Tone == "good" && !v.Holds())
	case drillJob:
		d := p.Source.Drilled
		return replaced || d != nil && d.Time.After(j.Ended) || !failed && (d == nil || d.Ready != (j.Tone == "good"))
	}
	// A failover that was stuck may have been finished since.
	return slices.ContainsFunc(p.Failovers, func(f listedFailover) bool {
		return f.Began.After(j.Ended) || failed && f.Began.After(j.Began) && f.Step == "done" && !f.GivenUp
	})
}
