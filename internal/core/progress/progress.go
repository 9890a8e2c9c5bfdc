// Package progress says how far a long task has come.
package progress

import (
	"slices"
	"sync"
	"time"
)

// Report is a task's state.
type Report struct {
	// Kind is snapshot, load, restore, verify, backfill, purge or copy.
	Kind string `json:"kind"`
	// Standby names the one that is loaded or verified, unless the default is the only one.
	Standby string `json:"standby,omitempty"`
	Phase   string `json:"phase"`
	// Done and Total are in the phase's own unit, such as rows or bytes. Total is an estimate, or zero if there is
	// none.
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
	// PerSecond is the phase's average.
	PerSecond   float64 `json:"per_second"`
	SecondsLeft float64 `json:"seconds_left"`
	// Setback says why the task has had to begin again.
	Setback string `json:"setback,omitempty"`
}

// Board lists the tasks that are running. Its zero value is ready.
type Board struct {
	mu    sync.Mutex
	tasks []*Task
}

// Task is safe for concurrent use.
type Task struct {
	board  *Board
	report Report
	began  time.Time
}

// Start returns a task, which is listed from its first phase until End.
func (b *Board) Start(kind string) *Task { return b.StartOn(kind, "") }

// StartOn is Start for work on one standby.
func (b *Board) StartOn(kind, standby string) *Task {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tasks = append(b.tasks, &Task{board: b, report: Report{Kind: kind, Standby: standby}})
	return b.tasks[len(b.tasks)-1]
}

// Reports returns the state of each task.
func (b *Board) Reports() []Report {
	b.mu.Lock()
	defer b.mu.Unlock()
	reports := []Report{}
	for _, t := range b.tasks {
		r := t.report
		if r.Total > 0 {
			r.Total = max(r.Total, r.Done)
		}
		if r.Done > 0 {
			r.PerSecond = float64(r.Done) / max(time.Since(t.began), time.Millisecond).Seconds()
			r.SecondsLeft = float64(max(r.Total-r.Done, 0)) / r.PerSecond
		}
		if r.Phase != "" {
			reports = append(reports, r)
		}
	}
	return reports
}

func (t *Task) update(change func()) {
	t.board.mu.Lock()
	defer t.board.mu.Unlock()
	change()
}

// Begin starts a phase.
func (t *Task) Begin(phase string, total int64) {
	t.update(func() { t.report.Phase, t.report.Done, t.report.Total, t.began = phase, 0, total, time.Now() })
}

// Add counts more of the phase as done.
func (t *Task) Add(count int64) { t.update(func() { t.report.Done += count }) }

// SetBack says why the task is beginning again.
func (t *Task) SetBack(cause error) { t.update(func() { t.report.Setback = cause.Error() }) }

// End takes the task off its board.
func (t *Task) End() {
	t.update(func() { t.board.tasks = slices.DeleteFunc(t.board.tasks, func(other *Task) bool { return other == t }) })
}
