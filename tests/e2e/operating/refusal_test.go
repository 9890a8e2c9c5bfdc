package operating

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
)

func TestWrongJoinToken(t *testing.T) {
	e2e.EachShop(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.AddItems(p.Source, "1")
		for _, token := range []string{mistype(p.JoinToken), rig.StartMirror(t).AddSource(p.Name)} {
			agent := p.Mirror.StartAgent(token, p.Source.DSN(), "--from", "oldest")
			e2e.WantGiveUp(t, agent, "token")
			e2e.WantHidden(t, []string{token}, map[string]string{
				"the agent's log": agent.Log(), "the mirror's log": p.Mirror.Log(),
			})
		}
		e2e.WantRefusal(t, rig.Run(t, p.Mirror.AgentCommand("nonsense", p.Source.DSN())), e2e.ExitUsage, "token")

		// None of that has disturbed the real agent.
		e2e.AddItems(p.Source, "2")
		p.Converge()
		e2e.WantItemsAudited(t, p, "1", "2")
	})
}

// mistype changes a character near the end, though not the last, which may be partly padding.
func mistype(token string) string {
	at, wrong := len(token)-5, "2"
	if token[at] == '2' {
		wrong = "3"
	}
	return token[:at] + wrong + token[at+1:]
}

func TestWrongAPIToken(t *testing.T) {
	t.Parallel()
	mirror := rig.StartMirror(t)
	joinToken := mirror.AddSource("main")
	for _, token := range []string{"", mistype(mirror.Token), joinToken} {
		client := rig.NewClient(t, mirror.URL, token)
		for _, args := range [][]string{
			{"status"}, {"wait", "main"}, {"audit", "search"}, {"archive", "export", "main", t.TempDir()},
			{"source", "list"}, {"source", "add", "other"}, {"source", "pause", "main"}, {"source", "resume", "main"},
		} {
			e2e.WantRefusal(t, client.Run(args...), e2e.ExitFailed, "token")
		}
	}
	mirror.AddSource("other") // The name is still free.

	file, err := os.Stat(filepath.Join(mirror.DataDir, "admin.token"))
	if err != nil {
		t.Fatal(err)
	}
	if file.Mode().Perm()&0o077 != 0 {
		t.Errorf("admin.token has mode %s", file.Mode())
	}
}

func TestUnreadableLogFolder(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Agent.Stop()
		e2e.AddItems(p.Source, "1")
		logs, agentData := p.Source.DataDir(), rig.TempDir(t)
		chmod(t, agentData, 0o777)
		chmod(t, logs, 0)
		t.Cleanup(func() { chmod(t, logs, 0o700) })
		command := p.Mirror.AgentCommand(p.JoinToken, p.Source.DSN(), "--data", agentData, "--capture", "file")
		command.Unprivileged = true
		e2e.WantGiveUp(t, rig.Start(t, command), regexp.QuoteMeta(logs), "permission")
		e2e.WantStopped(t, p, regexp.QuoteMeta(logs), "permission")

		// Left to choose, it finds another way.
		command.Args = command.Args[:len(command.Args)-2]
		agent := rig.Start(t, command)
		p.AwaitState(rig.Streaming)
		p.Converge()
		e2e.WantItemsAudited(t, p, "1")
		e2e.WantMention(t, "the agent's log", agent.Log(), "replication protocol.*permission")
	})
}

func chmod(t *testing.T, path string, mode os.FileMode) {
	t.Helper()
	if err := os.Chmod(path, mode); err != nil {
		t.Fatal(err)
	}
}

func TestBinlogSwitchedOff(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.AddItems(p.Source, "1")
		p.Source.Restart("--skip-log-bin")
		e2e.WantGiveUp(t, p.Agent, "log.bin")
		e2e.WantStopped(t, p, "log.bin")

		fresh := p.Mirror.Register("fresh", p.Source, nil)
		fresh.StartAgent("--from", "now")
		e2e.WantGiveUp(t, fresh.Agent, "log.bin")

		p.Source.Restart("--log-bin=binlog")
		e2e.AddItems(p.Source, "2")
		p.Agent.Restart()
		p.AwaitState(rig.Streaming)
		p.Converge()
		e2e.WantItemsAudited(t, p, "1", "2")
	})
}

func TestPurgedPosition(t *testing.T) {
	e2e.QuickShop(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.AddItems(p.Source, "1")
		p.Wait()
		p.Agent.Stop()
		needed := p.Source.Position()
		e2e.AddItems(p.Source, "2")
		e2e.PurgeLogs(t, p.Source)
		e2e.Check(t, os.RemoveAll(filepath.Join(e2e.FlagValue(p.Agent, "--data"), "spool"))) // It would bridge the gap.
		e2e.AddItems(p.Source, "3")
		cause := []string{"purged", regexp.QuoteMeta(e2e.LogFile(needed))}

		p.Agent.Restart()
		e2e.WantGiveUp(t, p.Agent, cause...)
		e2e.WantStopped(t, p, cause...)

		// --from is for a new source, and must not carry an old one over the gap.
		p.StartAgent("--from", "oldest")
		e2e.WantGiveUp(t, p.Agent, cause...)
		e2e.WantItems(t, p.Standby, "1")
		e2e.WantItemsAudited(t, p, "1")

		fresh := p.Mirror.Register("fresh", p.Source, nil)
		fresh.StartAgent("--from", needed)
		e2e.WantGiveUp(t, fresh.Agent, cause...)
		e2e.WantStopped(t, fresh, cause...)

		// The failed start has not bound the new source to that position.
		fresh.StartAgent("--from", "oldest")
		fresh.AwaitState(rig.Streaming)
		fresh.Wait()
		e2e.WantItemsAudited(t, fresh, "3")
	})
}

func TestSecondMirrorOnADataFolder(t *testing.T) {
	e2e.EachShop(t, func(t *testing.T, p *rig.Pipeline) {
		e2e.AddItems(p.Source, "1")
		second := rig.Start(t, rig.Command{Args: []string{
			"mirror", "--data", p.Mirror.DataDir, "--listen", rig.FreeAddr(t), "--http", rig.FreeAddr(t),
		}})
		e2e.WantGiveUp(t, second, regexp.QuoteMeta(p.Mirror.DataDir), "another|in use|already")

		e2e.AddItems(p.Source, "2")
		p.Mirror.Restart()
		p.Converge()
		e2e.WantItemsAudited(t, p, "1", "2")
	})
}
