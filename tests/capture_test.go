package tests

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// wantExportEqual checks that every closed file of the source comes out of the archive as it is.
func wantExportEqual(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	exported, files := t.TempDir(), p.Source.Rows("SHOW BINARY LOGS")
	p.Mirror.Must("archive", "export", p.Name, exported)
	for _, file := range files[:len(files)-1] {
		if got, want := readFile(t, exported, file[0]), readFile(t, p.Source.DataDir(), file[0]); !bytes.Equal(got, want) {
			t.Errorf("%s comes out as %d bytes that differ from the source's %d", file[0], len(got), len(want))
		}
	}
}

func TestProtocolCaptureGivesTheSourcesBytes(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Start(t, flavor)
		source.Exec("CREATE USER agent@localhost IDENTIFIED BY 'S3cr3t'", "GRANT REPLICATION CLIENT, SELECT ON *.* TO agent@localhost")
		p := rig.StartMirror(t).Register("main", source, sandbox.Borrow(t, flavor))
		p.StartAgent("--capture", "protocol", "--from", source.Position(), "--dsn", "agent:S3cr3t@tcp("+source.Addr()+")/")
		wantGiveUp(t, p.Agent, "grant that account REPLICATION SLAVE")
		source.Exec("SET sql_log_bin = 0", "GRANT REPLICATION SLAVE ON *.* TO agent@localhost")
		p.Agent.Restart()

		createShop(source)
		addItems(source, "1", "2", "3", "4", "5")
		p.Wait()
		p.Agent.Kill()
		addItems(source, "6")
		p.Agent.Restart()
		p.Wait()
		source.Restart()
		addItems(source, "7")
		source.Exec("SET GLOBAL binlog_checksum = NONE")
		addItems(source, "8")
		source.Exec("SET GLOBAL binlog_checksum = CRC32")
		p.Wait()
		wantExportEqual(t, p)

		source.Exec("FLUSH LOCAL ENGINE LOGS") // MariaDB's recovery has lost a row that was logged between two changes of the checksum.
		source.Kill()
		source.Restart()
		addItems(source, "9")
		p.Converge()
		wantItemsAudited(t, p, "1", "2", "3", "4", "5", "6", "7", "8", "9")
	})
}

func TestAnEncryptedLogIsFetchedInTheClear(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		keys := filepath.Join(rig.TempDir(t), "keys")
		var options []string
		switch flavor {
		case sandbox.MariaDB:
			check(t, os.WriteFile(keys, []byte("1;"+strings.Repeat("a7", 32)+"\n"), 0o644))
			options = []string{"--plugin-load-add=file_key_management", "--file-key-management-filename=" + keys, "--encrypt-binlog"}
		case sandbox.MySQL80:
			options = []string{"--early-plugin-load=keyring_file.so", "--keyring-file-data=" + keys, "--binlog-encryption"}
		default:
			t.Skip("5.7 cannot encrypt its log, and from 8.4 on the keyring takes a file in the installation's own folder")
		}
		p := startShop(t, sandbox.Start(t, flavor, options...))
		addItems(p.Source, "1", "2", "3", "4", "5")
		p.Wait()
		p.Agent.Restart()
		first := logFile(p.Source.Position())
		p.Source.Exec("FLUSH BINARY LOGS")
		addItems(p.Source, "6")
		p.Converge()
		wantMention(t, "the agent's log", p.Agent.Log(), "replication protocol.*encrypted")

		exported := t.TempDir()
		p.Mirror.Must("archive", "export", p.Name, exported)
		inspect := func(folder string) rig.Result {
			return rig.Run(t, rig.Command{Args: []string{"inspect", filepath.Join(folder, first)}})
		}
		wantRefusal(t, inspect(p.Source.DataDir()), exitFailed, `offset \d+: the log is encrypted`)
		wantMention(t, "the exported file", inspect(exported).Stdout, "name: item 5")
	})
}

func TestAFolderOfOldLogsWithAGap(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, standby, folder := sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor), t.TempDir()
		createShop(source)
		createShop(standby)
		source.Exec("SET sql_log_bin = 0", "CREATE TABLE shop.notes (text TEXT)", `INSERT INTO shop.notes VALUES ('it''s; \\'' CREATE TABLE x (a INT);')`)
		dumper, err := flavor.Program("mysqldump")
		check(t, err)
		host, port, _ := strings.Cut(source.Addr(), ":")
		dump, err := exec.Command(dumper, "--no-defaults", "-uroot", "-h", host, "-P", port, "shop").Output()
		check(t, err)
		source.Exec("SET sql_log_bin = 0", "DROP TABLE shop.notes")
		source.Exec("FLUSH BINARY LOGS")
		for _, id := range []string{"2", "3", "4"} {
			addItems(source, id)
			source.Exec("FLUSH BINARY LOGS")
		}
		deliver := func(name string, withheld int) {
			content := readFile(t, source.DataDir(), name)
			check(t, os.WriteFile(filepath.Join(folder, "incoming"), content[:len(content)-withheld], 0o600))
			check(t, os.Rename(filepath.Join(folder, "incoming"), filepath.Join(folder, name)))
		}
		deliver("binlog.000002", 0)
		deliver("binlog.000004", 0)
		p := rig.StartMirror(t).Register("main", source, standby)
		p.Agent = rig.Start(t, rig.Command{Args: []string{"agent", "--mirror", p.Mirror.Listen, "--join", p.JoinToken, "--data", t.TempDir(),
			"--dir", folder, "--schema", tempFile(t, "%s", dump), "--purge-shipped", "0s"}})

		wantMention(t, "the status", p.AwaitState(rig.WaitingForLog).Error, "binlog.000003 is missing")
		wantRefusal(t, p.Mirror.Run("wait", p.Name, "--timeout", "300ms"), exitFailed, "binlog.000003 is missing")
		wantItemsAudited(t, p, "2")
		deliver("binlog.000003", 60)
		awaitLog(t, p.Agent, "before its closing event")
		deliver("binlog.000003", 0)
		p.Converge()
		wantItemsAudited(t, p, "2", "3", "4")
		awaitFiles(t, folder, "binlog.000004")
		packed := filepath.Join(folder, "binlog.000005.gz")
		check(t, os.WriteFile(packed, nil, 0o600))
		wantMention(t, "the status", p.AwaitState(rig.WaitingForLog).Error, "binlog.000005.gz .* is compressed")
		wantRefusal(t, p.Mirror.Run("wait", p.Name, "--timeout", "300ms"), exitFailed, "compressed")
		check(t, os.Remove(packed))
		p.AwaitState(rig.Streaming)
		deliver("binlog.000003", 60)
		awaitLog(t, p.Agent, "is not the file of that name that the mirror holds")
		awaitFiles(t, folder, "binlog.000003", "binlog.000004")

		// A live agent takes over where the folder ends.
		p.Agent.Stop()
		addItems(source, "5")
		p.StartAgent()
		p.Converge()
	})
}

func TestAFolderTellsACrashFromAnIncompleteCopy(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source, folder := sandbox.Start(t, flavor, "--sync-binlog=1"), t.TempDir()
		deliver := func(name string) {
			check(t, os.WriteFile(filepath.Join(folder, name), readFile(t, source.DataDir(), name), 0o600))
		}
		createShop(source)
		addItems(source, "1")
		deliver("binlog.000001") // Too early.
		addItems(source, "2")
		source.Kill()
		source.Restart()
		addItems(source, "3")
		deliver("binlog.000002")
		p := rig.StartMirror(t).Register("main", source, nil)
		p.StartAgent("--dsn", "", "--dir", folder)
		wantMention(t, "the status", p.AwaitState(rig.WaitingForLog).Error, "binlog.000001 .* before its closing event")

		check(t, os.Remove(filepath.Join(folder, "binlog.000001")))
		deliver("binlog.000001")
		p.Wait()
		wantItemsAudited(t, p, "1", "2", "3")
	})
}
