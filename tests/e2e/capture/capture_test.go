package capture

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestProtocolCaptureGivesTheSourcesBytes(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Start(t, flavor)
		source.Exec("CREATE USER agent@localhost IDENTIFIED BY 'S3cr3t'",
			"GRANT REPLICATION CLIENT, SELECT ON *.* TO agent@localhost")
		p := rig.StartMirror(t).Register("main", source, sandbox.Borrow(t, flavor))
		p.StartAgent("--capture", "protocol", "--from", source.Position(), "--dsn", "agent:S3cr3t@tcp("+source.Addr()+
			")/")
		e2e.WantGiveUp(t, p.Agent, "grant that account REPLICATION SLAVE")
		source.Exec("SET sql_log_bin = 0", "GRANT REPLICATION SLAVE ON *.* TO agent@localhost")
		p.Agent.Restart()

		e2e.CreateShop(source)
		e2e.AddItems(source, "1", "2", "3", "4", "5")
		p.Wait()
		p.Agent.Kill()
		e2e.AddItems(source, "6")
		p.Agent.Restart()
		p.Wait()
		source.Restart()
		e2e.AddItems(source, "7")
		source.Exec("SET GLOBAL binlog_checksum = NONE")
		e2e.AddItems(source, "8")
		source.Exec("SET GLOBAL binlog_checksum = CRC32")
		p.Wait()
		e2e.WantExportEqual(t, p)

		// MariaDB's recovery has lost a row that was logged between two changes of the checksum.
		source.Exec("FLUSH LOCAL ENGINE LOGS")
		source.Kill()
		source.Restart()
		e2e.AddItems(source, "9")
		p.Converge()
		e2e.WantItemsAudited(t, p, "1", "2", "3", "4", "5", "6", "7", "8", "9")
	})
}

func TestAnEncryptedLogIsFetchedInTheClear(t *testing.T) {
	e2e.EachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		keys := filepath.Join(rig.TempDir(t), "keys")
		var options []string
		switch flavor.Family() {
		case sandbox.MariaDB:
			e2e.Check(t, os.WriteFile(keys, []byte("1;"+strings.Repeat("a7", 32)+"\n"), 0o644))
			options = []string{
				"--plugin-load-add=file_key_management", "--file-key-management-filename=" + keys, "--encrypt-binlog",
			}
		case sandbox.MySQL80:
			options = []string{
				"--early-plugin-load=keyring_file.so", "--keyring-file-data=" + keys, "--binlog-encryption",
			}
		default:
			t.Skip("5.7 cannot encrypt its log, and from 8.4 on the keyring takes a file in the installation's " +
				"own folder")
		}
		p := startShop(t, sandbox.Start(t, flavor, options...))
		e2e.AddItems(p.Source, "1", "2", "3", "4", "5")
		p.Wait()
		p.Agent.Restart()
		first := e2e.LogFile(p.Source.Position())
		p.Source.Exec("FLUSH BINARY LOGS")
		e2e.AddItems(p.Source, "6")
		p.Converge()
		e2e.WantMention(t, "the agent's log", p.Agent.Log(), "replication protocol.*encrypted")

		exported := t.TempDir()
		p.Mirror.Must("archive", "export", p.Name, exported)
		inspect := func(folder string) rig.Result {
			return rig.Run(t, rig.Command{Args: []string{"inspect", filepath.Join(folder, first)}})
		}
		e2e.WantRefusal(t, inspect(p.Source.DataDir()), e2e.ExitFailed, `offset \d+: the log is encrypted`)
		e2e.WantMention(t, "the exported file", inspect(exported).Stdout, "name: item 5")
		wantEncryptedSpool(t, p)
	})
}

// wantEncryptedSpool has the spool alone carry rows over a restart of the agent, and then changes the agent's token.
func wantEncryptedSpool(t *testing.T, p *rig.Pipeline) {
	e2e.WantMention(t, "the doctor", p.Mirror.Run("doctor").Stdout, "hint +at rest .* in the clear\n.*--data-key")
	spool := filepath.Join(e2e.FlagValue(p.Agent, "--data"), "spool")
	p.Mirror.Stop()
	e2e.AddItems(p.Source, "7")
	p.Source.Exec("FLUSH BINARY LOGS")
	newest := e2e.LogFile(p.Source.Position())
	rig.Eventually(t, func() error {
		_, err := os.Stat(filepath.Join(spool, newest))
		return err
	})
	e2e.PurgeUpTo(t, p.Source, newest)
	files, err := os.ReadDir(spool)
	e2e.Check(t, err)
	for _, file := range files {
		if content := e2e.ReadFile(t, spool, file.Name()); strings.Contains(string(content), "item") {
			t.Errorf("%s in the spool is readable", file.Name())
		}
	}
	p.Agent.Restart()
	p.Mirror.Restart()
	p.Converge()

	p.Agent.Args = append(p.Agent.Args, "--join", strings.TrimSpace(p.Mirror.Must("source", "token", p.Name, "--yes")))
	p.Agent.Restart()
	e2e.AddItems(p.Source, "8")
	p.Converge()
	e2e.WantMention(t, "the agent's log", p.Agent.Log(), "earlier join token")
}

func TestAFolderOfOldLogsWithAGap(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, standby, folder := sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor), t.TempDir()
		e2e.CreateShop(source)
		e2e.CreateShop(standby)
		source.Exec("SET sql_log_bin = 0", "CREATE TABLE shop.notes (text TEXT)",
			`INSERT INTO shop.notes VALUES ('it''s; \\'' CREATE TABLE x (a INT);')`)
		dumper, err := flavor.Program("mysqldump")
		e2e.Check(t, err)
		host, port, _ := strings.Cut(source.Addr(), ":")
		dump, err := exec.Command(dumper, "--no-defaults", "-uroot", "-h", host, "-P", port, "shop").Output()
		e2e.Check(t, err)
		source.Exec("SET sql_log_bin = 0", "DROP TABLE shop.notes")
		source.Exec("FLUSH BINARY LOGS")
		for _, id := range []string{"2", "3", "4"} {
			e2e.AddItems(source, id)
			source.Exec("FLUSH BINARY LOGS")
		}
		deliver := func(name string, withheld int) {
			content := e2e.ReadFile(t, source.DataDir(), name)
			e2e.Check(t, os.WriteFile(filepath.Join(folder, "incoming"), content[:len(content)-withheld], 0o600))
			e2e.Check(t, os.Rename(filepath.Join(folder, "incoming"), filepath.Join(folder, name)))
		}
		deliver("binlog.000002", 0)
		deliver("binlog.000004", 0)
		p := rig.StartMirror(t).Register("main", source, standby)
		p.Agent = rig.Start(t, rig.Command{
			Args: []string{"agent", "--mirror", p.Mirror.Listen, "--join", p.JoinToken, "--data", t.TempDir(),
				"--dir", folder, "--schema", e2e.TempFile(t, "%s", dump), "--purge-shipped", "0s"},
		})

		e2e.WantMention(t, "the status", p.AwaitState(rig.WaitingForLog).Error, "binlog.000003 is missing")
		e2e.WantRefusal(t, p.Mirror.Run("wait", p.Name, "--timeout", "300ms"), e2e.ExitFailed,
			"binlog.000003 is missing")
		e2e.WantItemsAudited(t, p, "2")
		deliver("binlog.000003", 60)
		e2e.AwaitLog(t, p.Agent, "before its closing event")
		deliver("binlog.000003", 0)
		p.Converge()
		e2e.WantItemsAudited(t, p, "2", "3", "4")
		awaitFiles(t, folder, "binlog.000004")
		packed := filepath.Join(folder, "binlog.000005.gz")
		e2e.Check(t, os.WriteFile(packed, nil, 0o600))
		e2e.WantMention(t, "the status", p.AwaitState(rig.WaitingForLog).Error, "binlog.000005.gz .* is compressed")
		e2e.WantRefusal(t, p.Mirror.Run("wait", p.Name, "--timeout", "300ms"), e2e.ExitFailed, "compressed")
		e2e.Check(t, os.Remove(packed))
		p.AwaitState(rig.Streaming)
		deliver("binlog.000003", 60)
		e2e.AwaitLog(t, p.Agent, "is not the file of that name that the mirror holds")
		awaitFiles(t, folder, "binlog.000003", "binlog.000004")

		// A live agent takes over where the folder ends.
		p.Agent.Stop()
		e2e.AddItems(source, "5")
		p.StartAgent()
		p.Converge()
	})
}

func TestAFolderTellsACrashFromAnIncompleteCopy(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, folder := sandbox.Start(t, flavor, "--sync-binlog=1"), t.TempDir()
		deliver := func(name string) {
			e2e.Check(t, os.WriteFile(filepath.Join(folder, name), e2e.ReadFile(t, source.DataDir(), name), 0o600))
		}
		e2e.CreateShop(source)
		e2e.AddItems(source, "1")
		deliver("binlog.000001") // Too early.
		e2e.AddItems(source, "2")
		source.Kill()
		source.Restart()
		e2e.AddItems(source, "3")
		deliver("binlog.000002")
		p := rig.StartMirror(t).Register("main", source, nil)
		p.StartAgent("--dsn", "", "--dir", folder)
		e2e.WantMention(t, "the status", p.AwaitState(rig.WaitingForLog).Error,
			"binlog.000001 .* before its closing event")

		e2e.Check(t, os.Remove(filepath.Join(folder, "binlog.000001")))
		deliver("binlog.000001")
		p.Wait()
		e2e.WantItemsAudited(t, p, "1", "2", "3")
	})
}
