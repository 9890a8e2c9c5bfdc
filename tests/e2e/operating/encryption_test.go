package operating

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const (
	card            = "4111111111111111"
	remark          = "charge it to the house"
	standbyPassword = "the-standbys-password"
)

// readable names the secrets in some content, and what shows that it is compressed and no more than that.
func readable(content []byte) (found []string) {
	for _, text := range []string{card, remark, standbyPassword, "PRIVATE KEY"} {
		if bytes.Contains(content, []byte(text)) {
			found = append(found, text)
		}
	}
	if bytes.HasPrefix(content, []byte("\x28\xb5\x2f\xfd")) {
		found = append(found, "zstd")
	}
	return found
}

func contentsOf(t *testing.T, folder string) map[string]string {
	t.Helper()
	all := map[string]string{}
	e2e.Check(t, filepath.WalkDir(folder, func(path string, _ fs.DirEntry, _ error) error {
		if content, err := os.ReadFile(path); err == nil { // Otherwise it is a folder, or has just gone.
			all[strings.TrimPrefix(path, folder+"/")] = string(content)
		}
		return nil
	}))
	return all
}

// wantUnreadable also holds each file to be encrypted, since a search finds nothing in what is only compressed.
func wantUnreadable(t *testing.T, data string) {
	t.Helper()
	for name, content := range contentsOf(t, data) {
		found := readable([]byte(content))
		mayBePlain := slices.Contains([]string{"admin.token", "seal.key", "reserve", "keyring", "cluster/log"}, name) ||
			strings.HasPrefix(name, "cluster/snapshots/")
		if found != nil || !mayBePlain && content != "" && !strings.HasPrefix(content, "afterimage encrypted-file ") {
			t.Errorf("%s is plain, or has %q", name, found)
		}
	}
}

// watchTemporaryFiles reads those that a process has open, as they have no name. Stop returns their number.
func watchTemporaryFiles(t *testing.T, pid int, folder string) (stop func() int) {
	ending, seen := make(chan struct{}), make(chan int)
	go func() {
		for names := map[string]bool{}; ; {
			open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
			for _, path := range open {
				name, _ := os.Readlink(path)
				if !strings.HasPrefix(name, folder) || names[name] {
					continue
				}
				content, _ := os.ReadFile(path)
				if still, _ := os.Readlink(path); still == name && len(content) > 16<<10 {
					names[name] = true
					if found := readable(content); found != nil {
						t.Errorf("%s has %q", name, found)
					}
				}
			}
			select {
			case <-ending:
				seen <- len(names)
				return
			default:
			}
		}
	}()
	return func() int {
		close(ending)
		return <-seen
	}
}

func cardShop(t *testing.T, m *rig.Mirror, flavor sandbox.Flavor) *rig.Pipeline {
	source, standby := sandbox.Borrow(t, flavor), sandbox.Borrow(t, flavor)
	standby.Exec("SET sql_log_bin = 0", "CREATE USER applier@'%' IDENTIFIED BY '"+standbyPassword+"'",
		"GRANT ALL ON *.* TO applier@'%' WITH GRANT OPTION")
	source.Exec("CREATE DATABASE shop", "CREATE TABLE shop.cards (id INT PRIMARY KEY, number TEXT)",
		"INSERT INTO shop.cards VALUES (1, REPEAT('"+card+" ', 100))")
	p := m.Pipeline("main", m.AddSource("main", "--standby", "applier:"+standbyPassword+"@tcp("+standby.Addr()+")/"))
	p.Source, p.Standby = source, standby
	p.StartAgent()
	p.Wait()
	for rows := 1; rows < 1024; rows *= 2 {
		source.Exec(fmt.Sprintf("INSERT INTO shop.cards SELECT id + %d, number FROM shop.cards", rows))
	}
	closed := e2e.LogFile(source.Position())
	source.Exec("FLUSH BINARY LOGS", "UPDATE shop.cards SET number = CONCAT(number, '"+remark+"')")
	p.Wait()
	e2e.AwaitCompressed(t, m, closed)
	return p
}

func TestNothingIsReadableWithADataKey(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		key, temporary := filepath.Join(t.TempDir(), "data.key"), rig.TempDir(t)
		m := rig.StartMirror(t, "--data-key", key)
		m.Process.Env = []string{"TMPDIR=" + temporary}
		m.Restart()
		p := cardShop(t, m, flavor)

		stop := watchTemporaryFiles(t, m.PID(), temporary)
		for _, args := range [][]string{
			{"audit", "undo", "--table", "shop.cards", "--op", "update"},
			{"audit", "show", "--table", "shop.cards", "--format", "csv"},
		} {
			if answer := m.Must(args...); strings.Count(answer, card) < 1024 {
				t.Errorf("%q gives %.300s", args, answer)
			}
		}
		workbook := e2e.CallAPI(t, m.Client, "GET", "/audit/export?format=xlsx&table=shop.cards", "")
		e2e.WantReply(t, "the workbook", workbook, 200, "^PK")
		e2e.WantVerified(t, p)
		m.Must("audit", "verify")
		e2e.WantExportEqual(t, p)
		if stop() == 0 {
			t.Error("no temporary file has been seen")
		}
		m.Kill()
		wantUnreadable(t, m.DataDir)
		wantUnreadable(t, temporary)

		before := contentsOf(t, m.DataDir)
		for _, wrong := range []string{"", rig.DataKey(t), key + ".lost"} {
			e2e.WantGiveUp(t, rig.LaunchMirror(t, m.DataDir, "--data-key", wrong).Process, "--data-key .* age1")
			e2e.WantRefusal(t, e2e.VerifyFolder(t, m.DataDir, "--data-key", wrong), e2e.ExitFailed,
				"--data-key .* age1")
		}
		if !maps.Equal(before, contentsOf(t, m.DataDir)) {
			t.Error("a refusal has changed the folder")
		}

		m.Args = append(m.Args, "--data-key", key+".new", "--old-data-key", key)
		m.Restart()
		p.Source.Exec("DELETE FROM shop.cards WHERE id > 1")
		p.Converge()
		m.Stop()
		if result := e2e.VerifyFolder(t, m.DataDir, "--data-key", key+".new"); result.Status != 0 {
			t.Error(result)
		}
	})
}

func TestFoldersOfEarlierReleasesAreEncryptedWholeThroughKills(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/released/*.zip")
	e2e.Check(t, err)
	for _, path := range paths {
		packed, err := zip.OpenReader(path)
		e2e.Check(t, err)
		folder, key := t.TempDir(), rig.DataKey(t)
		e2e.Check(t, errors.Join(os.CopyFS(folder, packed), packed.Close()))
		hook := filepath.Join(folder, "data", "control.sh")
		e2e.Check(t, os.WriteFile(hook, []byte("#!/bin/sh\n"), 0o700))
		m := rig.LaunchMirror(t, filepath.Join(folder, "data"), "--data-key", key, "--failover-hook", hook)
		m.AwaitLog("encrypting the data folder", 1)
		m.Kill()
		m.Restart()
		auditor := rig.NewClient(t, m.URL, string(e2e.ReadFile(t, folder, "auditor")))
		got := withoutComments(auditor.Must(releasedQuestions["items"]...))
		if want := withoutComments(string(e2e.ReadFile(t, folder, "items"))); !saysAll(got, want) {
			t.Errorf("%s gives\n%s\nin place of\n%s", path, got, want)
		}
		m.Stop()
		e2e.WantMention(t, "the hook", string(e2e.ReadFile(t, "", hook)), "^#!/bin/sh")
		e2e.Check(t, os.Remove(hook))
		wantUnreadable(t, m.DataDir)
		if result := e2e.VerifyFolder(t, m.DataDir, "--data-key", key, "--seal", folder+"/seal"); result.Status != 0 {
			t.Errorf("%s: %s", path, result)
		}
	}
}

func TestAClusterIsEncryptedNodeByNode(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	c, key := rig.StartCluster(t), filepath.Join(t.TempDir(), "data.key")
	p := cardShop(t, c.Nodes[0].Mirror, sandbox.MariaDB)
	if readable(e2e.ReadFile(t, c.Nodes[1].DataDir, "cluster/log")) == nil {
		t.Fatal("nothing is readable even without a key")
	}
	for i, node := range c.Nodes {
		node.Args = append(node.Args, "--data-key", key)
		node.Restart()
		c.AwaitFit()
		if i == 0 {
			e2e.AwaitWarning(t, p, "the node n2 has no --data-key")
		}
	}
	for want, file := range map[string]string{
		"n4 has no data key": "", "n4 has another data key": rig.DataKey(t), "copy that file": key + ".missing",
	} {
		flags := append(c.Nodes[0].JoinFlags(), "--node", "n4", "--raft", rig.FreeAddr(t), "--data-key", file)
		e2e.WantGiveUp(t, rig.LaunchMirror(t, t.TempDir(), flags...).Process, want)
	}
	c.Place = func() (child.Host, []string) { return child.Host{}, []string{"--data-key", key} }
	c.Grow(1)
	p.Source.Exec("UPDATE shop.cards SET number = CONCAT('" + remark + "', number)")
	p.Converge()
	c.Leader().Restart()
	c.AwaitFit()
	p.Source.Exec("DELETE FROM shop.cards WHERE id > 1")
	p.Converge()
	p.Mirror.WantSound()
	if warnings := fmt.Sprint(p.Status().Warnings); strings.Contains(warnings, "key") {
		t.Errorf("status warns: %s", warnings)
	}
	for _, node := range c.Nodes {
		node.Kill()
		wantUnreadable(t, node.DataDir)
	}
}
