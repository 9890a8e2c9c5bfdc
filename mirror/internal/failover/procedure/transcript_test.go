package procedure

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// TestTranscripts plays the stories in testdata. `go test -rewrite` writes their output anew. The commands are:
//
//	switchover, promote [force] [standby] [source=STATE]   plans a failover
//	protect sync=MODE [holds] [automatic]   gives it --sync, which may be in force, and --auto-failover
//	run [to=TASK]   goes on until that task is due, or to the end
//	fail            has the task that is due fail, with the input as its error
//	see FINDING     has it succeed, with one of findings
//	crash, cancel, give-up
func TestTranscripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var s story
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s.out.Reset()
			s.play(t, d)
			s.tellState()
			return s.out.String()
		})
	})
}

// findings change what a task sees. The text is the command's input.
var findings = map[string]func(seen *Observation, text string){
	"down":           func(o *Observation, text string) { o.Condition.Down = text },
	"power-cut":      func(o *Observation, _ string) { o.Condition.CutShort = true },
	"fence-lifted":   func(o *Observation, _ string) { o.Condition.ReadOnlyState.Strict = false },
	"prepared-xa":    func(o *Observation, text string) { o.Condition.Prepared = []string{text} },
	"in-doubt":       func(o *Observation, text string) { o.Losses.InDoubt = []string{text} },
	"left-out":       func(o *Observation, _ string) { o.Losses.LeftOut = 2 },
	"new-epoch":      func(o *Observation, _ string) { o.Losses.Received.Epoch++ },
	"events":         func(o *Observation, _ string) { o.Opened.Events = 3 },
	"hook-failed":    func(o *Observation, text string) { o.Fault = errors.New(text) },
	"hook-elsewhere": func(o *Observation, _ string) { o.HookElsewhere = true },
	"not-following":  func(o *Observation, text string) { o.Err, o.Fault = errors.New(text), errors.New(text) },
	"stopped": func(o *Observation, text string) {
		o.Position = fork.At(4711)
		o.Err, o.StoppedAt = errors.New(text), &o.Position
	},
}

type story struct {
	model
	out strings.Builder
	// done are the tasks since the last line.
	done []string
}

func (s *story) play(t *testing.T, d *datadriven.TestData) {
	switch d.Cmd {
	case "switchover", "promote":
		source := string(writable)
		d.MaybeScanArgs(t, "source", &source)
		s.model = newModel(plan{d.Cmd == "switchover", d.HasArg("force"), d.HasArg("standby"), sourceState(source)})
	case "protect":
		var mode string
		d.ScanArgs(t, "sync", &mode)
		sync, err := engine.ParseSync(mode)
		if err != nil {
			t.Fatal(err)
		}
		s.protect(protection{sync, d.HasArg("holds"), d.HasArg("automatic")})
	case "run":
		var to string
		d.MaybeScanArgs(t, "to", &to)
		for s.pending.Task != Task(to) {
			if s.pending.Task == "" {
				t.Fatalf("%s: it has ended without %s", d.Pos, to)
			}
			s.tell(s.perform())
		}
	case "fail":
		s.tell(Observation{After: s.pending.Task, Err: errors.New(d.Input), Position: fork})
	case "see":
		seen := s.perform()
		findings[d.CmdArgs[0].Key](&seen, d.Input)
		s.tell(seen)
	case "crash":
		s.crash()
	case "cancel":
		s.cancel()
	case "give-up":
		s.givingUp = true
	default:
		t.Fatalf("%s: there is no command %s", d.Pos, d.Cmd)
	}
}

func (s *story) tell(seen Observation) {
	if seen.After != Store {
		s.done = append(s.done, string(seen.After))
	} else if seen.Err == nil {
		s.tellTasks()
		fmt.Fprintf(&s.out, "on record: %s\n", s.stored.Step)
	}
	s.report(seen)
}

func (s *story) tellTasks() {
	if len(s.done) > 0 {
		fmt.Fprintf(&s.out, "  %s\n", strings.Join(s.done, ", "))
	}
	s.done = nil
}

func (s *story) tellState() {
	s.tellTasks()
	switch f := s.working; {
	case s.pending.Stuck != nil:
		fmt.Fprintf(&s.out, "stuck at %s: %v\n", s.pending.Task, s.pending.Stuck)
	case s.pending.Task == Store && f.At(control.StepRollBack):
		fmt.Fprintf(&s.out, "due: store (%s)\n", Note(f))
	case s.pending.Task != "":
		fmt.Fprintf(&s.out, "due: %s\n", s.pending.Task)
	default:
		fmt.Fprintf(&s.out, "%s\nwritable: db1 %t, db2 %t\n", Note(f), s.oldWritable, s.newWritable)
	}
}
