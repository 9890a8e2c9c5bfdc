package rig

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// Command is one way to run the binary.
type Command struct {
	// Program is empty for the binary under test.
	Program string
	Args    []string
	Env     []string // NAME=value. No AFTERIMAGE_ variable is inherited.
	// Unprivileged makes file permissions count: under root, it runs as nobody.
	Unprivileged bool
	Disk         Disk
	Host         child.Host
}

func (c Command) prepare(t T) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(cmp.Or(c.Program, Binary(t)), c.Args...)
	if c.Disk.Bytes > 0 {
		cmd = c.Disk.around(Binary(t), c.Args...)
	}
	cmd = c.Host.Enter(cmd)
	cmd.Env = environment(append(c.keyEnvironment(t), c.Env...))
	if c.Unprivileged && os.Geteuid() == 0 {
		const nobody = 65534
		// Root's own copy may lie in a folder that is closed to others.
		program, err := os.ReadFile(cmd.Path)
		check(t, err)
		dir := TempDir(t)
		cmd.Path = filepath.Join(dir, "afterimage")
		check(t, writeProgram(cmd.Path, program))
		check(t, os.Chmod(dir, 0o755))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// writeProgram holds off forks, which would inherit the open file and make it "busy".
func writeProgram(path string, program []byte) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, program, 0o755)
}

// Process is a mirror or an agent. It is killed when the test ends.
type Process struct {
	Command // What Restart runs.

	t       T
	logPath string
	child   *child.Process
}

// A Go program that crashes starts a line so.
var crashReport = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE)`)

// Start runs the binary in the background. If it ever panics, the test fails.
func Start(t T, command Command) *Process {
	t.Helper()
	p := &Process{Command: command, t: t, logPath: filepath.Join(TempDir(t), "log")}
	p.Restart()
	sandbox.BeforeReturn(t, p.Kill)
	t.Cleanup(func() {
		p.Kill()
		log := p.Log()
		if crash := crashReport.FindStringIndex(log); crash != nil {
			t.Errorf("the %s crashed:\n%.4000s", p.Args[0], log[crash[0]:])
		} else if t.Failed() {
			lines := strings.Split(strings.TrimSpace(log), "\n")
			t.Logf("the %s's log ends:\n%s", p.Args[0], strings.Join(lines[max(0, len(lines)-30):], "\n"))
		}
	})
	return p
}

// Restart starts the process again, after a clean stop if it is still running.
func (p *Process) Restart() {
	p.t.Helper()
	if p.Running() {
		p.Stop()
	}
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(p.t, err)
	defer log.Close()
	cmd := p.prepare(p.t)
	cmd.Stdout, cmd.Stderr = log, log
	started, err := child.Start(cmd)
	check(p.t, err)
	p.child = started
}

// Running reports whether the process is alive.
func (p *Process) Running() bool { return p.child != nil && p.child.Running() }

// PID is the current process id.
func (p *Process) PID() int { return p.child.PID() }

// Kill is kill -9.
func (p *Process) Kill() { p.child.Kill() }

// Pause is SIGSTOP.
func (p *Process) Pause() { p.child.Pause() }

// Resume is SIGCONT.
func (p *Process) Resume() { p.child.Resume() }

// Paused reports whether Resume is due.
func (p *Process) Paused() bool { return p.child.Paused() }

// Stop sends SIGTERM, to which the process must respond by exiting with status 0.
func (p *Process) Stop() {
	p.t.Helper()
	check(p.t, p.child.Stop(Patience))
	if status := p.child.Wait(); status != 0 {
		p.t.Fatalf("the %s answered SIGTERM with exit status %d", p.Args[0], status)
	}
}

// Exit waits for the process to end by itself, and returns its exit status.
func (p *Process) Exit() int {
	p.t.Helper()
	select {
	case <-p.child.Done():
	case <-time.After(Patience):
		p.t.Fatalf("the %s is still running after %s", p.Args[0], Patience)
	}
	return p.child.Wait()
}

// Log is all that the process has printed, over all its restarts.
func (p *Process) Log() string {
	p.t.Helper()
	log, err := os.ReadFile(p.logPath)
	check(p.t, err)
	return string(log)
}

// AwaitLog waits until the process has printed some text so many times.
func (p *Process) AwaitLog(text string, times int) {
	p.t.Helper()
	Eventually(p.t, func() error {
		if strings.Count(p.Log(), text) < times {
			return fmt.Errorf("the %s has not printed %q %d times", p.Args[0], text, times)
		}
		return nil
	})
}
