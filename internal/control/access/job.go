package access

import (
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// JobLife is how long a job that has not gone well is remembered.
const JobLife = 24 * time.Hour

// Job is what the log keeps of work that was begun in the console, so that a restart hides no failure.
// A later one of the same Source, Kind and Target takes its place.
type Job struct {
	// Source is empty for work on the mirror as a whole. Target names a standby, if the work needs that.
	Source string    `json:"source,omitempty"`
	Kind   string    `json:"kind"`
	Target string    `json:"target,omitempty"`
	By     string    `json:"by"`
	Began  time.Time `json:"began"`
	// Revision is the source's when it began.
	Revision string `json:"revision,omitempty"`
	// Ended is zero while it runs, and for good if the mirror has stopped meanwhile.
	Ended time.Time `json:"ended,omitzero"`
	// Problem is why it has failed.
	Problem string `json:"problem,omitempty"`
}

// Replaces reports whether it is the same work as another.
func (j Job) Replaces(other Job) bool {
	return j.Source == other.Source && j.Kind == other.Kind && j.Target == other.Target
}

// jobs are those that are running, or have failed.
type jobs []Job

func (all *jobs) take(e Entry) {
	if e.Job == nil {
		return
	}
	*all = slices.DeleteFunc(*all, e.Job.Replaces)
	if e.Job.Ended.IsZero() || e.Job.Problem != "" {
		*all = append(*all, *e.Job)
	}
}

// carryOver forgets those that have long ended, and returns the rest as entries.
func (all *jobs) carryOver() (entries []Entry) {
	*all = slices.DeleteFunc(*all, func(j Job) bool { return !j.Ended.IsZero() && time.Since(j.Ended) > JobLife })
	for _, job := range *all {
		entries = append(entries, Entry{Time: time.Now().UTC(), Job: &job})
	}
	return entries
}

// KeepJob returns once a job's state is durable, without any value of a row.
func (l *Log) KeepJob(job Job) error {
	if disk.Upgrading(l.Series.Files) { // A node of an earlier release would stop at the field.
		return nil
	}
	job.Problem = change.Redact(job.Problem)
	return l.Keep(Entry{Time: time.Now().UTC(), Job: &job})
}

// Jobs returns those that have failed, or have not ended, oldest first.
func (l *Log) Jobs() []Job {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.jobs)
}
