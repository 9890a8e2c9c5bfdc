package manual

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
)

// terminal is where a reader types.
type terminal interface {
	// enter returns all that a command prints, with the names that the pages use, and its exit status.
	enter(prompt, command string) (output string, status int)
}

// reader follows pages as a person would, and types the positions that earlier commands have printed.
type reader struct {
	t        *testing.T
	terminal terminal
	// positions has what each on the pages has turned out to be.
	positions map[string]string
}

func newReader(t *testing.T, terminal terminal) *reader {
	return &reader{t: t, terminal: terminal, positions: map[string]string{}}
}

// follow runs the commands under some headings.
func (r *reader) follow(p *page, headings ...string) {
	r.t.Helper()
	for _, heading := range headings {
		for _, s := range p.take(heading) {
			command := positions.ReplaceAllStringFunc(s.command,
				func(onPage string) string { return r.positions[onPage] })
			output, status := r.terminal.enter(s.prompt, command)
			r.t.Logf("%s %s\n%s", s.prompt, command, output)
			actual, matches := match(s.shown, output)
			maps.Copy(r.positions, actual)
			if !matches {
				r.t.Errorf("%s is out of date: for %q it shows\n%s", p.name, s.command, strings.Join(s.shown, "\n"))
			}
			if (status != 0) != s.fails() {
				r.t.Fatalf("%s: %q has the exit status %d", p.name, s.command, status)
			}
		}
	}
}

// must runs a command that is on no page.
func (r *reader) must(prompt, command string) string {
	r.t.Helper()
	output, status := r.terminal.enter(prompt, command)
	if status != 0 {
		r.t.Fatalf("%q has the exit status %d:\n%s", command, status, output)
	}
	return output
}

// await repeats such a command until it prints some text.
func (r *reader) await(prompt, command, text string) {
	r.t.Helper()
	rig.Eventually(r.t, func() error {
		if output, _ := r.terminal.enter(prompt, command); !strings.Contains(output, text) {
			return fmt.Errorf("%q does not print %q:\n%s", command, text, output)
		}
		return nil
	})
}

// finish runs a command to its end, which must come in time.
func finish(t *testing.T, command *exec.Cmd) (output string, status int) {
	t.Helper()
	var printed bytes.Buffer
	command.Stdout, command.Stderr, command.WaitDelay = &printed, &printed, time.Second
	process, err := child.Start(command)
	e2e.Check(t, err)
	patience, cancel := context.WithTimeout(context.Background(), 3*rig.Patience)
	defer cancel()
	// The group is the command's own.
	defer context.AfterFunc(patience, func() { _ = syscall.Kill(-process.PID(), syscall.SIGKILL) })()
	status = process.Wait()
	return printed.String(), status
}

func writeScript(t *testing.T, path, script string) {
	t.Helper()
	syscall.ForkLock.RLock() // A fork would inherit the open file, and make it "busy".
	defer syscall.ForkLock.RUnlock()
	e2e.Check(t, os.WriteFile(path, []byte(script), 0o755))
}

// checkLogs shows the logs in a folder if the test has failed, and otherwise looks for a panic in them.
func checkLogs(t *testing.T, folder string) {
	paths, _ := filepath.Glob(filepath.Join(folder, "*.log"))
	for _, path := range paths {
		name := filepath.Base(path)
		if log := string(e2e.ReadFile(t, folder, name)); t.Failed() {
			t.Logf("%s ends:\n%s", name, log[max(0, len(log)-2000):])
		} else if strings.Contains(log, "\npanic: ") {
			t.Errorf("%s has a panic:\n%s", name, log)
		}
	}
}
