package faults

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// A spoiler returns what becomes of a file's content. Nil deletes the file.
type spoiler func([]byte) []byte

func flipAt(place func(content []byte) int) spoiler {
	return func(content []byte) []byte {
		if len(content) > 0 {
			content[place(content)] ^= 1
		}
		return content
	}
}

var (
	flipMiddle = flipAt(func(b []byte) int { return len(b) / 2 })
	flipEnd    = flipAt(func(b []byte) int { return len(b) - 1 })
	flipLate   = flipAt(func(b []byte) int { return len(b) - 5 })
)

func lastLine(b []byte) int { return bytes.LastIndexByte(b[:len(b)-1], '\n') + 1 }

func cutInHalf(b []byte) []byte { return b[:len(b)/2] }

func cutLastLine(b []byte) []byte { return b[:lastLine(b)] }

func lose([]byte) []byte { return nil }

// spoil damages files in place, and returns a function that puts them back.
func spoil(t *testing.T, how spoiler, paths ...string) (restore func()) {
	t.Helper()
	if len(paths) == 0 {
		t.Fatal("there is no file to damage")
	}
	write := func(path string, content []byte) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
		e2e.Check(t, err)
		defer file.Close()
		_, err = file.Write(content)
		e2e.Check(t, err)
		e2e.Check(t, file.Truncate(int64(len(content))))
	}
	sound := map[string][]byte{}
	for _, path := range paths {
		sound[path] = e2e.ReadFile(t, "", path)
		if spoiled := how(slices.Clone(sound[path])); spoiled == nil {
			e2e.Check(t, os.Remove(path))
		} else {
			write(path, spoiled)
		}
	}
	return func() {
		for path, content := range sound {
			write(path, content)
		}
	}
}

// addManyItems inserts a thousand, whose names fill several blocks of a store.
func addManyItems(server *sandbox.Server, thousand int) {
	var statements []string
	for id := 1000 * thousand; id < 1000*(thousand+1); id += 5 {
		statements = append(statements,
			fmt.Sprintf("INSERT INTO shop.items SELECT %d + n, LEFT(SHA2(%[1]d + n, 256), 20) FROM "+
				"(SELECT 0 n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4) numbers", id))
	}
	server.Exec(slices.Concat([]string{"SET binlog_format = ROW"}, statements)...)
}

// awaitAllItems lets a search fail for a while, but never succeed with less.
func awaitAllItems(t *testing.T, m *rig.Mirror, after string, want int) {
	t.Helper()
	rig.Eventually(t, func() error {
		result := m.Run("audit", "search", "--table", "shop.items", "--op", "insert", "--format", "jsonl")
		if result.Status != 0 {
			return fmt.Errorf("after %s: %s", after, result.Stderr)
		}
		if got := strings.Count(result.Stdout, `"op":"insert"`); got != want {
			t.Fatalf("after %s, a search finds %d of %d records:\n%s", after, got, want, result.Stderr)
		}
		return nil
	})
}

// retainLittle returns once the archive has dropped all of the log so far.
func retainLittle(t *testing.T, p *rig.Pipeline) {
	t.Helper()
	closed := e2e.LogFile(p.Source.Position())
	p.Source.Exec("FLUSH BINARY LOGS")
	p.Mirror.Must("snapshot", "create", p.Name)
	p.Mirror.Must("source", "set", p.Name, "--retain-size", "1")
	rig.Eventually(t, func() error {
		if left := e2e.Stored(t, p, "archive/epoch-1/"+closed+"*"); len(left) > 0 {
			return fmt.Errorf("the archive still has %q", left)
		}
		return nil
	})
}

func TestADamagedStoreIsRebuilt(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p := rig.StartPipeline(t, flavor)
		e2e.CreateShop(p.Source)
		addManyItems(p.Source, 1)
		count := 1000
		for _, c := range []struct {
			files string
			how   spoiler
		}{
			{"MANIFEST-*", flipMiddle}, {"*.sst", flipMiddle}, {"*.log", lose}, {"marker.manifest.*", lose},
		} {
			p.Wait()
			p.Mirror.Stop()
			p.Mirror.Restart() // This turns the write-ahead logs into tables.
			e2e.AddItems(p.Source, fmt.Sprint(2*count))
			p.Wait()
			p.Mirror.Stop()
			spoil(t, c.how, e2e.Stored(t, p, "[tqf]*/"+c.files)...)
			p.Mirror.Restart()
			count++
			awaitAllItems(t, p.Mirror, "damage to "+c.files, count)
		}
		p.Converge()
		if status := p.Status(); len(status.Warnings) > 0 || len(e2e.Stored(t, p, "*.*")) > 0 {
			t.Errorf("the rebuilds have left %q, and the warnings %q", e2e.Stored(t, p, "*.*"), status.Warnings)
		}

		p.Mirror.Stop()
		trail := e2e.Stored(t, p, "trail")[0]
		backup := e2e.CopyFolder(t, trail)
		p.Mirror.Restart()
		e2e.AddItems(p.Source, "2")
		p.Wait()

		// The archive can no longer make up for the trail.
		retainLittle(t, p)
		p.Mirror.Stop()
		spoil(t, flipMiddle, e2e.Stored(t, p, "trail/MANIFEST-*")...)
		p.Mirror.Restart()
		e2e.AddItems(p.Source, "1")
		p.Converge()
		e2e.WantMention(t, "the coverage", p.Mirror.Run("audit", "search", "--table", "shop.items").Stderr,
			"NOT continuous", "trail lacks its records up to binlog")
		kept := e2e.Only(t, p.Mirror.DataDir, "sources/*/trail.damaged-*")
		e2e.WantMention(t, "the warnings", strings.Join(p.Status().Warnings, "\n"), "trail lacks its records", kept)
		e2e.WantItemsAudited(t, p, "1")

		// An older backup leaves a smaller gap.
		p.Mirror.Stop()
		e2e.Check(t, os.RemoveAll(trail))
		e2e.Check(t, os.Rename(backup, trail))
		p.Mirror.Restart()
		awaitAllItems(t, p.Mirror, "a restore", count+1)
		e2e.WantMention(t, "the warnings", strings.Join(p.Status().Warnings, "\n"),
			"trail lacks its records from binlog")
	})
}

func TestANodeTakesAPeersTrailForItsDamagedOne(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	c := rig.NewCluster(t)
	p := e2e.StartClusteredShop(t, c)
	addManyItems(p.Source, 1)
	p.Wait()
	retainLittle(t, p)
	for _, files := range []string{"MANIFEST-*", "*.sst"} {
		node := c.Leader()
		node.Stop()
		node.Restart()
		c.AwaitFit()
		node.Stop()
		p.Mirror = node.Mirror
		spoil(t, flipMiddle, e2e.Stored(t, p, "[tq]*/"+files)...)
		node.Restart()
		awaitAllItems(t, node.Mirror, "damage to "+files, 1001)
		node.AwaitLog("copying the trail", 1)
		c.AwaitFit()
		awaitAllItems(t, node.Mirror, "the copy", 1001)
		node.WantSound()
	}
}

func TestDamageToAJournalUndoesNothing(t *testing.T) {
	p := e2e.AuditShop(t)
	p.Mirror.AddSource("other")
	e2e.AddItems(p.Source, "1")
	p.Wait()
	p.Search()
	p.Agent.Stop()
	p.Mirror.Must("audit", "seal")
	eve := e2e.AddUser(t, p.Mirror, "eve", "auditor")
	p.Mirror.Must("user", "remove", "eve", "--yes")
	p.Mirror.Kill() // No seal is due yet.

	lineSpoilers := []spoiler{flipLate, flipEnd, flipAt(lastLine), cutLastLine, lose}
	for _, name := range []string{"control", "access", "seals"} {
		path := filepath.Join(p.Mirror.DataDir, name)
		for _, how := range lineSpoilers {
			restore := spoil(t, how, path)
			before, _ := os.ReadFile(path)
			e2e.WantGiveUp(t, rig.Start(t, p.Mirror.Command), path, "backup")
			if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
				t.Errorf("the refusal has changed %s", name)
			}
			restore()
		}
	}
	for _, pattern := range []string{"journal", "facts", "epoch-1/*.receipts"} {
		paths := e2e.Stored(t, p, "archive/"+pattern)
		for _, how := range []spoiler{flipLate, cutInHalf, lose} {
			restore := spoil(t, how, paths[len(paths)-1])
			// The index would tell.
			e2e.Check(t, os.RemoveAll(filepath.Join(filepath.Dir(e2e.Stored(t, p, "archive")[0]), "facts")))
			p.Mirror.Restart()
			e2e.WantMention(t, "the status", p.AwaitState(rig.Stopped).Error, paths[len(paths)-1], "backup")
			p.Mirror.AwaitState("other", rig.WaitingForAgent)
			shown := p.Mirror.Must("status")
			if !regexp.MustCompile(p.Name + `: on disk: archive [1-9]`).MatchString(shown) {
				t.Errorf("the status hides what is on disk:\n%s", shown)
			}
			p.Mirror.Stop()
			restore()
		}
	}

	// What a power cut leaves of a line that was never acknowledged is dropped.
	p.Mirror.Restart()
	p.Mirror.Kill()
	tear := func(b []byte) []byte { return slices.Concat(b, b[lastLine(b):len(b)-9]) }
	spoil(t, tear, append(e2e.Stored(t, p, "archive/journal"), filepath.Join(p.Mirror.DataDir, "control"),
		filepath.Join(p.Mirror.DataDir, "access"), filepath.Join(p.Mirror.DataDir, "seals"))...)
	p.Mirror.Restart()
	e2e.WantRefusal(t, eve.Run("status"), e2e.ExitFailed, "token")
	e2e.WantItemsAudited(t, p, "1")
	p.Mirror.WantSound()

	p.Mirror.Stop()
	spoil(t, lose, filepath.Join(p.Mirror.DataDir, "authority.pem"))
	p.Mirror.Restart()
	p.Mirror.AwaitLog("the certificate authority is missing", 1)
}

func TestAFlippedBitInTheArchiveReachesNoServer(t *testing.T) {
	e2e.QuickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		source := sandbox.Borrow(t, flavor)
		checksum := source.Value("SELECT @@binlog_checksum")
		source.Exec("SET GLOBAL binlog_checksum = NONE")
		defer source.Exec("SET GLOBAL binlog_checksum = " + checksum)
		p := rig.StartMirror(t).Attach("main", source, sandbox.Borrow(t, flavor))
		e2e.CreateShop(source)
		p.Mirror.Must("snapshot", "create", p.Name)
		p.Wait()
		p.Mirror.Must("source", "pause", p.Name)
		e2e.AddItems(source, "1", "2")
		p.AwaitAudited()
		path := e2e.Stored(t, p, "archive/epoch-1/"+e2e.LogFile(source.Position()))[0]
		restore := spoil(t, flipAt(func(b []byte) int { return bytes.LastIndex(b, []byte("item 1")) }), path)
		p.Mirror.Must("source", "resume", p.Name)
		e2e.WantStopped(t, p, path+" has been changed")
		e2e.WantItems(t, p.Standby)
		e2e.WantRefusal(t, p.Mirror.Run("restore", p.Name, "--to", sandbox.Borrow(t, flavor).DSN()), e2e.ExitFailed,
			path+" has been changed")
		restore()
		p.Mirror.Must("source", "resume", p.Name)
		p.Converge()
	})
}

func TestADrillReadsItsOwnSourcesFiles(t *testing.T) {
	p := e2e.AuditShop(t)
	other := p.Mirror.Attach("other", sandbox.Borrow(t, sandbox.MariaDB), nil)
	e2e.CreateShop(other.Source)
	other.Wait()
	e2e.AddItems(p.Source, "1")
	p.Mirror.Must("snapshot", "create", p.Name)
	wantFinding := func(patterns ...string) {
		t.Helper()
		e2e.WantMention(t, "the drill", p.Mirror.Run("drill", p.Name, "--json").Stdout, patterns...)
	}
	restore := spoil(t, flipMiddle, e2e.Stored(t, other, "archive/epoch-1/*[0-9]")...)
	wantFinding("would read is intact")
	restore()
	for _, file := range []string{"rows", "manifest", "info"} {
		path := e2e.Stored(t, p, "snapshots/*/"+file)[0]
		restore := spoil(t, flipMiddle, path)
		wantFinding(path + " is damaged")
		restore()
	}

	lost := e2e.Stored(t, p, "snapshots/*")[0]
	p.Mirror.Stop()
	e2e.Check(t, os.RemoveAll(lost))
	p.Mirror.Restart()
	e2e.WantMention(t, "the warnings", strings.Join(p.Status().Warnings, "\n"), lost+" is missing")
	p.Mirror.Must("snapshot", "delete", p.Name, filepath.Base(lost), "--yes")
	p.Mirror.Stop()
	p.Mirror.Restart()

	// Checks go on while the other source's files are compressed and dropped, and while it is removed.
	for _, command := range [][]string{
		{"source", "set", other.Name, "--retain-size", "1"}, {"source", "remove", other.Name, "--yes"},
	} {
		other.Source.Exec("FLUSH BINARY LOGS")
		other.Wait()
		for changing := rig.Start(t, rig.Command{Args: command, Env: p.Mirror.Env()}); ; {
			last := !changing.Running()
			wantFinding("would read is intact")
			p.Mirror.WantSound()
			if last {
				break
			}
		}
	}
}

// A node would pass a changed entry on to its peers, whose manifests would then vouch for it.
func TestANodeDoesNotStartWithADamagedLog(t *testing.T) {
	t.Parallel()
	node := rig.NewCluster(t).Grow(1).Nodes[0]
	e2e.AddUser(t, node.Mirror, "evelyn", "auditor")
	node.Stop()
	path := filepath.Join(node.DataDir, "cluster", "log")
	for _, how := range []spoiler{
		func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("evelyn"), []byte("evelym")) },
		func(b []byte) []byte { return b[:3*os.Getpagesize()] },
		func(b []byte) []byte { return b[:0] },
	} {
		restore := spoil(t, how, path)
		e2e.WantGiveUp(t, rig.Start(t, node.Command), path, "--cluster-join")
		restore()
	}
	credential := filepath.Join(node.DataDir, "cluster", "credential")
	restore := spoil(t, lose, credential)
	e2e.WantGiveUp(t, rig.Start(t, node.Command), credential, "--cluster-join")
	restore()
	node.Restart()
	e2e.WantMention(t, "the users", node.Must("user", "list"), "evelyn")
}
