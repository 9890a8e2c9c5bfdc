package tests

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestWrongJoinToken(t *testing.T) {
	eachShop(t, func(t *testing.T, p *rig.Pipeline) {
		addItems(p.Source, "1")
		for _, token := range []string{mistype(p.JoinToken), rig.StartMirror(t).AddSource(p.Name)} {
			agent := p.Mirror.StartAgent(token, p.Source.DSN(), "--from", "oldest")
			wantGiveUp(t, agent, "token")
			wantHidden(t, []string{token}, map[string]string{"the agent's log": agent.Log(), "the mirror's log": p.Mirror.Log()})
		}
		wantRefusal(t, rig.Run(t, p.Mirror.AgentCommand("nonsense", p.Source.DSN())), exitUsage, "token")

		// None of that has disturbed the real agent.
		addItems(p.Source, "2")
		p.Converge()
		wantItemsAudited(t, p, "1", "2")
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
			wantRefusal(t, client.Run(args...), exitFailed, "token")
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
	eachShop(t, func(t *testing.T, p *rig.Pipeline) {
		p.Agent.Stop()
		addItems(p.Source, "1")
		logs, agentData := p.Source.DataDir(), rig.TempDir(t)
		chmod(t, agentData, 0o777)
		chmod(t, logs, 0)
		t.Cleanup(func() { chmod(t, logs, 0o700) })
		command := p.Mirror.AgentCommand(p.JoinToken, p.Source.DSN(), "--data", agentData, "--capture", "file")
		command.Unprivileged = true
		wantGiveUp(t, rig.Start(t, command), regexp.QuoteMeta(logs), "permission")
		wantStopped(t, p, regexp.QuoteMeta(logs), "permission")

		// Left to choose, it finds another way.
		command.Args = command.Args[:len(command.Args)-2]
		agent := rig.Start(t, command)
		p.AwaitState(rig.Streaming)
		p.Converge()
		wantItemsAudited(t, p, "1")
		wantMention(t, "the agent's log", agent.Log(), "replication protocol.*permission")
	})
}

func chmod(t *testing.T, path string, mode os.FileMode) {
	t.Helper()
	if err := os.Chmod(path, mode); err != nil {
		t.Fatal(err)
	}
}

func TestBinlogSwitchedOff(t *testing.T) {
	quickShop(t, func(t *testing.T, p *rig.Pipeline) {
		addItems(p.Source, "1")
		p.Source.Restart("--skip-log-bin")
		wantGiveUp(t, p.Agent, "log.bin")
		wantStopped(t, p, "log.bin")

		fresh := p.Mirror.Register("fresh", p.Source, nil)
		fresh.StartAgent("--from", "now")
		wantGiveUp(t, fresh.Agent, "log.bin")

		p.Source.Restart("--log-bin=binlog")
		addItems(p.Source, "2")
		p.Agent.Restart()
		p.AwaitState(rig.Streaming)
		p.Converge()
		wantItemsAudited(t, p, "1", "2")
	})
}

func TestPurgedPosition(t *testing.T) {
	quickShop(t, func(t *testing.T, p *rig.Pipeline) {
		addItems(p.Source, "1")
		p.Wait()
		p.Agent.Stop()
		needed := p.Source.Position()
		addItems(p.Source, "2")
		purgeLogs(t, p.Source)
		check(t, os.RemoveAll(filepath.Join(flagValue(p.Agent, "--data"), "spool"))) // It would bridge the gap.
		addItems(p.Source, "3")
		cause := []string{"purged", regexp.QuoteMeta(logFile(needed))}

		p.Agent.Restart()
		wantGiveUp(t, p.Agent, cause...)
		wantStopped(t, p, cause...)

		// --from is for a new source, and must not carry an old one over the gap.
		p.StartAgent("--from", "oldest")
		wantGiveUp(t, p.Agent, cause...)
		wantItems(t, p.Standby, "1")
		wantItemsAudited(t, p, "1")

		fresh := p.Mirror.Register("fresh", p.Source, nil)
		fresh.StartAgent("--from", needed)
		wantGiveUp(t, fresh.Agent, cause...)
		wantStopped(t, fresh, cause...)

		// The failed start has not bound the new source to that position.
		fresh.StartAgent("--from", "oldest")
		fresh.AwaitState(rig.Streaming)
		fresh.Wait()
		wantItemsAudited(t, fresh, "3")
	})
}

// purgeLogs starts a new log file and deletes all the others.
func purgeLogs(t *testing.T, server *sandbox.Server) {
	server.Exec("FLUSH BINARY LOGS")
	purgeUpTo(t, server, logFile(server.Position()))
}

func TestSecondMirrorOnADataFolder(t *testing.T) {
	eachShop(t, func(t *testing.T, p *rig.Pipeline) {
		addItems(p.Source, "1")
		second := rig.Start(t, rig.Command{Args: []string{
			"mirror", "--data", p.Mirror.DataDir, "--listen", rig.FreeAddr(t), "--http", rig.FreeAddr(t),
		}})
		wantGiveUp(t, second, regexp.QuoteMeta(p.Mirror.DataDir), "another|in use|already")

		addItems(p.Source, "2")
		p.Mirror.Restart()
		p.Converge()
		wantItemsAudited(t, p, "1", "2")
	})
}
