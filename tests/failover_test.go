package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/tellers"
)

// startPair has servers of its own, as a failover leaves settings behind that outlast a restart.
func startPair(t *testing.T, flavor sandbox.Flavor, mirrorFlags ...string) (*rig.Pipeline, *tellers.Bank) {
	options := withGTIDs(flavor, "--event-scheduler=ON")
	p := rig.StartMirror(t, mirrorFlags...).Attach("main", sandbox.Start(t, flavor, options...), sandbox.Start(t, flavor, options...))
	bank := tellers.Open(t, p.Source, p.Standby)
	p.Wait()
	return p, bank
}

// withGTIDs adds the options that give a server GTIDs, which MariaDB always has.
func withGTIDs(flavor sandbox.Flavor, options ...string) []string {
	if flavor == sandbox.MariaDB {
		return options
	}
	return slices.Concat(options, []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON"})
}

type receipt struct {
	GTID      string
	LeftOut   int      `json:"left_out"`
	MayBeLost string   `json:"may_be_lost"`
	InDoubt   []string `json:"xa_in_doubt"`
	Notes     []string `json:"notes"`

	PauseSeconds float64 `json:"pause_seconds"`
}

func failOver(t *testing.T, p *rig.Pipeline, command string, flags ...string) (r receipt) {
	t.Helper()
	check(t, json.Unmarshal([]byte(p.Mirror.Must(append([]string{command, p.Name, "--yes", "--json"}, flags...)...)), &r))
	p.Source, p.Standby = p.Standby, p.Source
	return r
}

// wantBooksRight checks that the source has each transfer that a teller saw committed, and the trail just what the source has.
func wantBooksRight(t *testing.T, p *rig.Pipeline, bank *tellers.Bank) {
	t.Helper()
	ids := bank.Audit(p.Source)
	var audited []string
	for _, record := range p.Search("--table", "bank.ledger", "--op", "insert") {
		audited = append(audited, record.After.Get("id"))
	}
	if slices.Sort(audited); !slices.Equal(audited, ids) {
		t.Errorf("the trail has %d transfers, and the source %d", len(audited), len(ids))
	}
}

func refusesWrites(server *sandbox.Server) error {
	if server.Instance.Exec("UPDATE bank.accounts SET balance = balance WHERE id = 1") == nil {
		return fmt.Errorf("root can write to %s", server.Addr())
	}
	return nil
}

func TestSwitchoversLoseAndDoubleNothing(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		calls := filepath.Join(t.TempDir(), "calls")
		hook := tempFile(t, "")
		check(t, os.Chmod(hook, 0o700))
		p, bank := startPair(t, flavor, "--failover-hook", hook)
		// It also shows that the source cannot be taken from under a failover.
		check(t, os.WriteFile(hook, fmt.Appendf(nil, "#!/bin/sh\n%s %s source remove main --yes || echo $FAILOVER_KIND $FAILOVER_SOURCE $FAILOVER_PRIMARY >> %s\n",
			strings.Join(p.Mirror.Env(), " "), rig.Binary(t), calls), 0o700))
		p.Source.Exec("CREATE DEFINER = teller@'%' EVENT bank.nightly ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DO 1",
			"CREATE EVENT bank.resting ON SCHEDULE EVERY 1 DAY DISABLE DO DO 1")
		const events = "SELECT event_name, status, definer, sql_mode FROM information_schema.events ORDER BY 1"
		wantEvents := slices.Concat(p.Source.Rows(events)...)
		rounds, wantCalls := 3, ""
		if sandbox.Long() {
			rounds = 10
		}
		bank.Start()
		for round := range rounds {
			bank.Await(20)
			if r := failOver(t, p, "switchover", "--standby", p.Source.DSN()); r.LeftOut > 0 || r.MayBeLost != "" || len(r.Notes) != 1 || !strings.Contains(r.Notes[0], "is its standby") {
				t.Fatalf("the receipt is %+v", r)
			}
			if wantCalls += "switchover main " + p.Source.Addr() + "\n"; round == 0 {
				p.StartAgent() // From now on each server has one, and they take turns.
			}
			p.Wait()
			wantList(t, "the events", slices.Concat(p.Source.Rows(events)...), wantEvents...)
		}
		bank.Await(20)
		bank.Stop()
		p.Converge()
		wantBooksRight(t, p, bank)
		wantVerified(t, p)
		wantMention(t, "the coverage", p.Mirror.Run("audit", "search").Stderr, "the log is continuous")
		wantList(t, "the hook's calls", []string{string(readFile(t, filepath.Dir(calls), "calls"))}, wantCalls)
	})
}

// replicateNatively makes a server follow another by GTID, from where its own log ends.
func replicateNatively(replica, primary *sandbox.Server, flavor sandbox.Flavor) {
	follow := []string{"CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_USER = 'root', MASTER_PORT = %d, MASTER_AUTO_POSITION = 1", "START SLAVE"}
	if flavor == sandbox.MariaDB {
		replica.Exec("SET GLOBAL gtid_slave_pos = @@gtid_binlog_pos")
		follow[0] = strings.Replace(follow[0], "MASTER_AUTO_POSITION = 1", "MASTER_USE_GTID = slave_pos", 1)
	} else if flavor != sandbox.MySQL57 {
		follow = []string{strings.NewReplacer("CHANGE MASTER", "CHANGE REPLICATION SOURCE", "MASTER", "SOURCE").Replace(follow[0]), "START REPLICA"}
	}
	replica.Exec(fmt.Sprintf(follow[0], primary.Port()), follow[1])
}

func TestAnotherReplicaFollowsTheNewPrimary(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, bank := startPair(t, flavor)
		bank.Start()
		bank.Await(20)
		failOver(t, p, "switchover")
		bank.Await(20)
		bank.Stop()
		old := p.Standby
		check(t, refusesWrites(old))
		old.Restart()
		rig.Eventually(t, func() error { return refusesWrites(old) })
		// The old source has just the history that any other replica of it would have.
		p.Agent.Stop()
		if flavor == sandbox.MariaDB {
			old.Exec("SET GLOBAL tx_read_only = OFF")
		}
		replicateNatively(old, p.Source, flavor)
		const sum = "SELECT CONCAT(COUNT(*), ' ', (SELECT SUM(id * balance) FROM bank.accounts)) FROM bank.ledger"
		rig.Eventually(t, func() error {
			if got, want := old.Value(sum), p.Source.Value(sum); got != want {
				return fmt.Errorf("the replica has %s, and the primary %s:\n%s", got, want, old.LogTail())
			}
			return nil
		})
	})
}

func TestPromotionRescuesTheLastBytesOfADeadSource(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, bank := startPair(t, flavor)
		p.Mirror.Must("source", "set", p.Name, "--delay", "1h")
		bank.Start()
		bank.Await(20)
		wantRefusal(t, p.Mirror.Run("promote", p.Name), exitUsage, "--yes")
		wantRefusal(t, p.Mirror.Run("promote", p.Name, "--yes"), exitFailed, "still taking writes", "switchover")
		p.Agent.Kill()
		bank.Await(200)
		p.Source.Kill()
		if flavor == sandbox.MariaDB {
			p.Agent.Restart()
		} else {
			p.StartAgent("--dir", p.Source.DataDir()) // One that has never seen the server.
		}
		if r := failOver(t, p, "promote"); r.LeftOut > 0 || r.MayBeLost != "" {
			t.Errorf("the receipt is %+v", r)
		}
		bank.Await(20)
		p.Standby.Restart()
		rig.Eventually(t, func() error { return refusesWrites(p.Standby) })
		p.StartAgent()
		p.Mirror.Must("source", "set", p.Name, "--delay", "0", "--standby", p.Standby.DSN())
		bank.Await(20)
		bank.Stop()
		p.Converge()
		wantBooksRight(t, p, bank)
	})
}

func TestOrphansAreListedAndCanBeMadeAgain(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := startPair(t, flavor)
		createShop(p.Source)
		addItems(p.Source, "1", "2")
		openSession(t, p.Source, "XA START 'doubt'", "INSERT INTO shop.items VALUES (9, 'xa')", "XA END 'doubt'", "XA PREPARE 'doubt'")
		p.Wait()
		oldAgent := p.Agent
		oldAgent.Kill()
		p.Source.Exec("UPDATE shop.items SET name = 'it''s new' WHERE id = 1", "FLUSH BINARY LOGS", "DELETE FROM shop.items WHERE id = 2")
		addItems(p.Source, "2")
		p.Source.Kill()
		if r := failOver(t, p, "promote", "--standby", p.Source.DSN()); r.MayBeLost == "" || len(r.InDoubt) != 1 {
			t.Errorf("the receipt is %+v", r)
		}
		wantRefusal(t, p.Mirror.Run("orphans", p.Name), exitFailed, "start its agent")
		p.StartAgent()
		p.Standby.Restart()
		oldAgent.Restart()
		rig.Eventually(t, func() error {
			if warnings := strings.Join(p.Status().Warnings, "\n"); !strings.Contains(warnings, "3 orphaned") {
				return fmt.Errorf("the warnings are %q", warnings)
			}
			return refusesWrites(p.Standby)
		})
		wantStopped(t, p, "cannot rejoin", "afterimage orphans")
		wantRecords(t, "the orphans", parseRecords(t, p.Mirror.Must("orphans", p.Name, "--format", "jsonl")),
			"update shop.items {id=1 name=item 1} {id=1 name=it's new}", "delete shop.items {id=2 name=item 2}", "insert shop.items {id=2 name=item 2}")
		p.Source.Script(p.Mirror.Must("orphans", p.Name, "--sql"))
		const items = "SELECT * FROM shop.items ORDER BY id"
		wantList(t, "the items", slices.Concat(p.Source.Rows(items)...), slices.Concat(p.Standby.Rows(items)...)...)

		lift := "SET GLOBAL super_read_only = OFF"
		if flavor == sandbox.MariaDB {
			lift = "SET GLOBAL tx_read_only = OFF"
		}
		p.Standby.Exec(lift, "SET SESSION TRANSACTION READ WRITE", "XA ROLLBACK 'doubt'", "DROP DATABASE shop", "DROP DATABASE bank", "DROP USER teller@'%'")
		p.Mirror.Must("source", "resume", p.Name)
		p.Converge()
	})
}

func TestPromotionStopsBeforeABadTransaction(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, _ := startPair(t, flavor)
		createShop(p.Source)
		early := p.Source.Position()
		addItems(p.Source, "1")
		p.Wait()
		p.Mirror.Must("source", "set", p.Name, "--delay", "1h")
		addItems(p.Source, "2")
		bad := p.Source.Position()
		p.Source.Exec("DROP TABLE shop.items")
		wantRefusal(t, p.Mirror.Run("promote", p.Name, "--yes", "--force", "--until", early), exitFailed, "past", "restore")
		if r := failOver(t, p, "promote", "--force", "--until", bad); r.LeftOut != 1 {
			t.Errorf("the receipt is %+v", r)
		}
		check(t, refusesWrites(p.Standby))
		addItems(p.Source, "3")
		wantItems(t, p.Source, "1", "2", "3")
		p.StartAgent()
		p.Wait()
		wantItemsAudited(t, p, "1", "2", "3")
		wantMention(t, "the coverage", p.Mirror.Run("audit", "search").Stderr, "NOT continuous", "became the source at "+bad)
		p.Mirror.WantSound()
	})
}

func TestAFailedSwitchoverGivesTheSourceBack(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, bank := startPair(t, flavor)
		createShop(p.Source)
		xa := openSession(t, p.Source, "XA START 'x'", "INSERT INTO shop.items VALUES (1, 'xa')", "XA END 'x'", "XA PREPARE 'x'")
		bank.Start()
		wantRefusal(t, p.Mirror.Run("switchover", p.Name, "--yes"), exitFailed, "XA transactions .* are prepared", "rolled back")
		addItems(p.Source, "2")
		xa.close()
		rig.Eventually(t, func() error { return p.Source.Instance.Exec("XA COMMIT 'x'") })
		bank.Await(20)
		bank.Stop()
		p.Converge()
		wantBooksRight(t, p, bank)
		if got := p.Source.Value("SELECT @@event_scheduler"); got != "ON" {
			t.Errorf("the event scheduler is %s", got)
		}
	})
}

func TestKillingTheMirrorAtEachStepLeavesOneWritableServer(t *testing.T) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		p, bank := startPair(t, flavor)
		steps := []string{"fence", "drain", "prepare", "begin", "open", "hook", "rejoin"}
		agents := 1
		bank.Start()
		for i, step := range slices.Concat(steps, steps) {
			command := []string{"switchover", "promote"}[i/len(steps)]
			if !sandbox.Long() && i%4 != 2 && step != "begin" {
				continue
			}
			bank.Await(5)
			p.Wait()
			recorded := len(readFile(t, p.Mirror.DataDir, "control"))
			client := rig.Start(t, rig.Command{Args: []string{command, p.Name, "--yes", "--force", "--standby", p.Source.DSN()}, Env: p.Mirror.Env()})
			// A step takes milliseconds, so nothing here may pause.
			for running := true; !strings.Contains(string(readFile(t, p.Mirror.DataDir, "control")[recorded:]), `"step":"`+step); running = client.Running() {
				if !running {
					t.Fatalf("the %s ended before the step %s:\n%s", command, step, client.Log())
				}
			}
			p.Mirror.Kill()
			bank.WantAtMostOneWritable()
			p.Mirror.Restart()
			rig.Eventually(t, func() error {
				if bank.WantAtMostOneWritable(); p.Status().State == "failing_over" {
					return fmt.Errorf("the status is %+v", p.Status())
				}
				return nil
			})
			if promoted := tellers.Writable(p.Standby); promoted {
				if p.Source, p.Standby = p.Standby, p.Source; agents == 1 {
					p.StartAgent()
					agents++
				}
			} else if command == "promote" || slices.Index(steps, step) > 2 {
				t.Fatalf("a %s that was at the step %s has not been finished:\n%s", command, step, p.Mirror.Must("audit", "search", "--op", "admin"))
			}
		}
		bank.Await(5)
		bank.Stop()
		p.Converge()
		wantBooksRight(t, p, bank)
	})
}
