package web

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"golang.org/x/sys/unix"

	"github.com/afterimage-db/afterimage/tests/browser"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// atThePrompt runs a command on a terminal up to its question. Agree says yes, and returns the rest.
func atThePrompt(t *testing.T, user *rig.Client, args ...string) (question string, agree func() rig.Result) {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	e2e.Check(t, err)
	t.Cleanup(func() { keyboard.Close() })
	e2e.Check(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	e2e.Check(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	e2e.Check(t, err)
	defer terminal.Close()
	command := exec.CommandContext(t.Context(), rig.Binary(t), args...)
	command.Env, command.Stdin = user.Env(), terminal
	pipe, err := command.StderrPipe()
	e2e.Check(t, errors.Join(err, command.Start()))
	stderr := bufio.NewReader(pipe)
	if question, err = stderr.ReadString(']'); err != nil {
		t.Fatalf("%v asks nothing: %s", args, question)
	}
	return question, func() rig.Result {
		_, err := keyboard.WriteString("y\n")
		e2e.Check(t, err)
		rest, err := io.ReadAll(stderr)
		e2e.Check(t, err)
		_ = command.Wait() // The status says how it has ended.
		return rig.Result{Status: command.ProcessState.ExitCode(), Stderr: string(rest)}
	}
}

func TestAnActionIsRefusedIfWhatItShowedHasChanged(t *testing.T) {
	t.Parallel()
	p := rig.StartMirror(t).Attach("main", sandbox.Start(t, sandbox.MariaDB), sandbox.Start(t, sandbox.MariaDB))
	m, first, second := p.Mirror, p.Source, p.Standby
	e2e.CreateShop(first)
	e2e.AddUser(t, m, "eve", "auditor")
	e2e.ApplyProfile(t, p, "private", "mask: name")
	m.Must("verify", p.Name)
	b := browser.Start(t)
	b.Open(strings.TrimSpace(m.Must("console")))
	b.Follow("Recovery")
	b.Follow("Run a drill")
	b.Await(".message.good", "has ended: READY")
	b.Follow("Fail over…")
	b.Await("form.fields", "makes \\S+"+second.Addr())
	var answers []func() rig.Result
	for command, shows := range map[string]string{
		"switchover main": second.Addr(), "promote main --force": second.Addr(), "verify main --repair": second.Addr(),
		"source remove main": "for good", "source token main": "join token", "user remove eve": "eve",
		"profile delete private": "unmasks name",
		"profile apply " + e2e.TempFile(t, "name: private\nrules: [{keep: 1d}]"): "unmasks name",
	} {
		question, agree := atThePrompt(t, m.Client, strings.Fields(command)...)
		e2e.WantMention(t, command, question, shows)
		answers = append(answers, agree)
	}

	m.Must("switchover", p.Name, "--yes", "--standby", first.DSN())
	m.Must("user", "set", "eve", "--role", "admin")
	e2e.ApplyProfile(t, p, "private", "mask: [name, id]")
	for _, agree := range answers {
		e2e.WantRefusal(t, agree(), e2e.ExitFailed, "nothing was done, as .* has changed since")
	}
	b.Await(".facts", `Last verification\s+never, with this standby\s+Last drill\s+never, with this standby`)
	b.Fill("confirm", "main")
	b.Follow("Fail over")
	b.Await("main", "Nothing was done.*its standby is \\S+"+first.Addr(), "makes \\S+"+first.Addr())
	e2e.AddItems(second, "1")
	e2e.WantMention(t, "the last drill", m.Run("drill", p.Name, "--last").Stderr, "another standby")
	b.Follow("Recovery")
	wantGreen(t, b, "done")
	b.Await("main", "No agent is shipping.*start afterimage agent", "is not known")

	// The new primary has had no agent, so nothing can fence it. The other's would turn the state green.
	p.Agent.Stop()
	b.Follow("Fail over…")
	b.Click("[value=promote]")
	b.Click("[name=force]")
	b.Fill("confirm", "main")
	b.Follow("Fail over")
	b.Await(".message.bad", "may be lost", "NOT been fenced")
	b.Await("main", "done, with warnings", `Last drill\s+no standby`)
	wantGreen(t, b, "done")

	b.Open(m.URL + "/admin/users/eve")
	m.Must("user", "set", "eve", "--role", "monitor")
	b.Follow("Save")
	b.Await("[role=alert]", "Nothing was done.*the role monitor")
}

// wantGreen waits until the page's green badges and banners are these.
func wantGreen(t *testing.T, b *browser.Browser, texts ...string) {
	t.Helper()
	b.Await("main .good", "^"+strings.Join(texts, `\s+`)+"$")
}

func TestColoursFollowWhatHasHappenedSince(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	p := rig.StartMirror(t).Attach("main", sandbox.Start(t, sandbox.MariaDB), sandbox.Start(t, sandbox.MariaDB))
	m := p.Mirror
	e2e.CreateShop(p.Source)
	p.Wait()
	b := browser.Start(t)
	b.Open(strings.TrimSpace(m.Must("console")))
	b.Follow("Recovery")
	b.Follow("Verify")
	b.Await(".message.good", "0 differences")
	b.Follow("Run a drill")
	b.Await(".message.good", "READY", "0 differences")

	// The standby stops twice. A yes to the first must not skip the second.
	p.Standby.Exec("INSERT INTO shop.items VALUES (1, 'stray'), (2, 'stray')")
	e2e.AddItems(p.Source, "1")
	e2e.AddItems(p.Source, "2")
	stopped := p.AwaitState(rig.Stopped).Error
	question, agree := atThePrompt(t, m.Client, "source", "skip", p.Name)
	e2e.WantMention(t, "the question", question, `at binlog\.\d+:\d+`)
	m.Must("source", "skip", p.Name, "--yes")
	rig.Eventually(t, func() error {
		if status := p.Status(); status.State != rig.Stopped || status.Error == stopped {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
	e2e.WantRefusal(t, agree(), e2e.ExitFailed, "has stopped at")
	m.Must("source", "skip", p.Name, "--yes")
	p.Wait()
	wantGreen(t, b, "streaming")
	b.Await(".facts", "out of date.*came before a transaction was skipped.*out of date")
	e2e.WantMention(t, "the status", m.Must("status"), "which came before a transaction was skipped",
		"skip the .* --repair")
	e2e.WantMention(t, "the metrics", e2e.CallAPI(t, m.Client, "GET", "/metrics", "").Body, `drill_ready\S* 0`)

	b.Follow("Verify")
	b.Await(".message.bad", "2 differences")
	m.Must("verify", p.Name, "--repair")
	b.Await(".message", "^(The drill[^\n]*)?$")
	e2e.WantList(t, "the warnings", p.Status().Warnings)

	p.Standby.Kill()
	b.Await(".message.bad", "start the standby.*empty server with Standbys")
	wantGreen(t, b, "no difference", "no difference")
	b.Do(chromedp.Click(browser.Labelled("Repair")))
	m.Must("source", "set", p.Name, "--standby", "")
	wantGreen(t, b, "streaming")
	b.Follow("Verify and repair")
	b.Await("[role=alert]", "Nothing was done.*no standby")

	b.Follow("Trail")
	b.Fill("table", "shop.items")
	b.Follow("Search")
	b.Fill("table", "shop.other")
	b.Follow("Search")
	b.Await("main", "No change matches")
	b.Value("history.back()")
	b.AwaitValue("document.querySelector('[name=table]').value + document.querySelectorAll('.entry').length",
		"^shop.items[1-9]")
}

func TestAFollowerPassesOnWhatWasShown(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	c := rig.NewCluster(t)
	p := e2e.StartClusteredShop(t, c)
	leader := c.Leader()
	follower := c.Others(leader)[0]
	e2e.ApplyProfile(t, p, "private", "mask: name")
	b := browser.Start(t)
	b.Open(strings.TrimSpace(follower.Must("console")))
	b.Follow("Profiles")
	b.Follow("Edit")
	b.Fill("keep", "90d")
	b.Follow("Save the rule")
	b.Await(".rules", "90d", "none")
	b.Open(follower.URL + "/recovery/main/failover")
	_, stale := atThePrompt(t, follower.Client, "promote", p.Name, "--force")
	_, sound := atThePrompt(t, follower.Client, "profile", "delete", "private")

	leader.Must("source", "set", p.Name, "--standby", sandbox.Borrow(t, sandbox.MariaDB).DSN())
	b.Fill("confirm", "main")
	b.Follow("Fail over")
	b.Await("main > [role=alert]", "Nothing was done")
	c.LoseDisk(leader)
	follower.Wait(p.Name)
	e2e.WantRefusal(t, stale(), e2e.ExitFailed, "has changed since")
	if result := sound(); result.Status != 0 {
		t.Errorf("another leader refuses what has not changed: %s", result)
	}
}
