package procedure

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

var errInjected = errors.New("injected")

// faults are what can happen in place of a task's success.
var faults = map[string]func(*model){
	"crash before":  func(m *model) { m.crash() },
	"crash after":   func(m *model) { m.perform(); m.crash() },
	"cancel before": func(m *model) { m.cancel() },
	"cancel during": func(m *model) {
		seen, before := m.perform(), m.stored.Step
		m.cancel()
		if m.stored.Step == before {
			m.report(seen)
		}
	},
	"fail": func(m *model) { m.report(Observation{After: m.pending.Task, Err: errInjected}) },
	"lose the answer": func(m *model) {
		m.perform()
		m.report(Observation{After: m.pending.Task, Err: errInjected})
	},
	"lose the agent": func(m *model) { m.report(Observation{After: m.pending.Task, Err: errInjected, NoAgent: true}) },
	"panic":          func(m *model) { m.report(Observation{After: m.pending.Task, Err: errInjected, Panicked: true}) },
	"lose strict":    func(m *model) { m.holds = m.holds && !m.stored.At(control.StepFence); succeed(m) },
	"give up": func(m *model) {
		m.givingUp = m.stored.At(control.StepOpen)
		m.report(Observation{After: m.pending.Task, Err: errInjected})
	},
}

// plans are those that the planner lets through.
func plans() (all []plan) {
	for _, standby := range []bool{false, true} {
		for _, force := range []bool{false, true} {
			all = append(all, plan{true, force, standby, writable})
			for _, source := range []sourceState{readOnly, dead, cutOff} {
				all = append(all, plan{false, force, standby, source})
			}
		}
		all = append(all, plan{false, true, standby, writable})
	}
	return all
}

// state is all of a model that a rule or an invariant reads, but not its texts.
type state struct {
	world
	stored, working record
	pending         Task
}

type record struct {
	step                                           control.Step
	asked, unfenced, givenUp, lossy, whole, warned bool
	protected                                      bool
	failures                                       int
}

func stateOf(m model) state {
	of := func(f control.Failover) record {
		return record{
			f.Step, f.ReadOnlyState != nil, f.Unfenced != "", f.GivenUp, f.Receipt.MayBeLost != "", f.Epoch.Whole,
			warnsOfNoFence(f), f.Protected, len(f.Receipt.Failures),
		}
	}
	return state{m.world, of(m.stored), of(m.working), m.pending.Task}
}

// explorer visits each state that any number of faults can lead to.
type explorer struct {
	t       *testing.T
	path    []string
	visited map[state]bool
	tasks   map[Task]bool
}

func (e *explorer) explore(m model) {
	if e.visited[stateOf(m)] {
		return
	}
	e.visited[stateOf(m)], e.tasks[m.pending.Task] = true, true
	e.require(m, checkEnd(m))
	if m.pending.Task == "" {
		return
	}
	e.try(m, "do", succeed)
	for name, fault := range faults {
		e.try(m, name, fault)
	}
}

func succeed(m *model) { m.report(m.perform()) }

func (e *explorer) try(before model, name string, event func(*model)) {
	m := before
	e.path = append(e.path, name+" "+string(m.pending.Task))
	event(&m)
	e.require(m, checkMove(before, m))
	e.explore(m)
	e.path = e.path[:len(e.path)-1]
}

func (e *explorer) require(m model, err error) {
	if err != nil {
		e.t.Fatalf("%+v: %v, after:\n%s", m.plan, err, strings.Join(e.path, "\n"))
	}
}

func checkMove(before, m model) error {
	switch task := m.pending.Task; {
	case m.oldWritable && m.newWritable && (m.planned || !m.force && m.source != cutOff):
		return errors.New("both servers are writable, though the old one could be reached and nothing was forced")
	case m.newWritable && m.sync.On() && !m.newWaits:
		return errors.New("the new primary confirms commits that the mirror lacks")
	case m.epochBegun && m.automatic && (m.armed || !m.holds && m.source == cutOff):
		return errors.New("it has gone by itself past a source that may confirm writes, or could do so again")
	case m.oldWritable && m.newWritable && !m.holds && !warnsOfNoFence(m.stored):
		return errors.New("both servers are writable, and the receipt does not say so")
	case before.stored.Promoted() && !m.stored.Promoted():
		return errors.New("it has gone back after StepBegin")
	case before.stored.At(control.StepRollBack) && !m.stored.At(control.StepRollBack, control.StepRolledBack):
		return errors.New("it has gone on after a rollback")
	case m.stored.Promoted() && (task == LiftFence || task == WithdrawFence):
		return errors.New("it lifts the fence after StepBegin")
	case m.epochBegun && !m.stored.Promoted(), m.newWritable && !m.epochBegun:
		return errors.New("a task has run before its step was on record")
	case m.planned && m.restarted && m.stored.Revocable() && !m.working.At(control.StepRollBack):
		return errors.New("a switchover goes on after a restart, though it could give the source back")
	case task != "" && task != Store && m.working.Step != m.stored.Step:
		return fmt.Errorf("%s belongs to a step that is not on record", task)
	}
	return nil
}

func warnsOfNoFence(f control.Failover) bool {
	return slices.ContainsFunc(f.Receipt.Warnings, func(text string) bool {
		return strings.Contains(text, "NOT been fenced")
	})
}

// checkEnd lets a failover go on with no more faults.
func checkEnd(m model) error {
	const longestRun = 100
	for i := 0; i < longestRun && m.pending.Task != ""; i++ {
		succeed(&m)
	}
	f := m.stored
	switch rolledBack := f.At(control.StepRolledBack); {
	case f.Running():
		return errors.New("it does not end")
	case rolledBack && (m.fenceHeld || m.oldWritable != newModel(m.plan).oldWritable || !m.applying):
		return errors.New("the rollback has not given the source and its standby back")
	case rolledBack && len(f.Receipt.Failures) != 1:
		return fmt.Errorf("the rollback gives the reasons %q", f.Receipt.Failures)
	case !rolledBack && !m.newWritable && !f.GivenUp:
		return errors.New("it is done, and there is no primary")
	case !rolledBack && m.planned && !f.Epoch.Whole:
		return errors.New("a switchover may have lost something")
	case !rolledBack && f.Unfenced != "" && f.Receipt.MayBeLost == "" && !m.holds:
		return errors.New("the receipt promises no loss, though the agent did not fence")
	}
	return nil
}

func TestNoFaultsBreakAnInvariant(t *testing.T) {
	e := explorer{t: t, tasks: map[Task]bool{}, visited: map[state]bool{}}
	for _, p := range plans() {
		e.explore(newModel(p))
	}
	t.Logf("visited %d states", len(e.visited))
	clear(e.visited)
	for _, force := range []bool{false, true} {
		m := newModel(plan{planned: true, force: force, standby: true, source: writable})
		m.stored.Replicas = []string{"server_id 3 at db3:3306"}
		m.start()
		e.explore(m)
	}
	strict := engine.Sync{Strict: true}
	for _, p := range []protection{{engine.Sync{Timeout: time.Second}, false, false}, {strict, true, false},
		{strict, true, true}} {
		for _, source := range []sourceState{dead, cutOff} {
			m := newModel(plan{source: source})
			m.protect(p)
			e.explore(m)
		}
	}
	for name, s := range steps {
		for i, r := range s.rules {
			if !e.tasks[r.task] {
				t.Errorf("no run has come to %s", r.task)
			}
			if slices.ContainsFunc(s.rules[:i], func(earlier rule) bool { return earlier.task == r.task }) {
				t.Errorf("the step %q has %s twice", name, r.task)
			}
		}
	}
}
