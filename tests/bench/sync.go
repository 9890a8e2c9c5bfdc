package main

import (
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

const timedCommits = 1000

// synced sets --sync strict beside semi-sync to a native replica that syncs its relay log before it acknowledges.
// Each side also applies what it gets.
func synced(t rig.T, flavor sandbox.Flavor, size size) {
	l := prepareLive(t, flavor, size)
	measure(size, func(f *figures) {
		var theirs, ours commitCost
		apart(t, func(t rig.T) {
			source, standby := l.copy(t), l.copy(t)
			r := replicate(t, source, standby, source.Position())
			r.startSemiSync(source)
			theirs = l.commitCost(t, source)
			r.await(source.Position())
			requireChecksums(t, standby, checksums(source))
		})
		apart(t, func(t rig.T) {
			p := single(t).Attach("bench", l.copy(t), l.copy(t))
			p.Wait()
			p.Mirror.Must("source", "set", p.Name, "--sync", "strict")
			p.Wait()
			ours = l.commitCost(t, p.Source)
			p.Mirror.WaitWithin(p.Name, drainTimeout)
			requireChecksums(t, p.Standby, checksums(p.Source))
		})
		f.note("native semi-sync, median commit in ms", theirs.delay)
		f.hold("  to native, delay", f.note("afterimage, median commit in ms", ours.delay)/theirs.delay,
			target{atMost: 1.25})
		f.note("native semi-sync, transactions/s on 32 connections", theirs.rate)
		f.hold("  to native, throughput", f.note("afterimage, transactions/s on 32 connections", ours.rate)/theirs.rate,
			target{atLeast: 0.9})
	})
}

// commitCost has the milliseconds of one client's commit, and the transactions a second of many.
type commitCost struct{ delay, rate float64 }

func (l live) commitCost(t rig.T, source *sandbox.Server) commitCost {
	unacknowledged := func() string {
		return fmt.Sprint(source.Rows("SHOW GLOBAL STATUS WHERE Variable_name LIKE 'Rpl_semi_sync_%_no_tx'"))
	}
	before := unacknowledged()
	var commits []float64
	for id := range timedCommits {
		commits = append(commits, 1000*timed(func() {
			_, err := source.DB().Exec(fmt.Sprintf("INSERT INTO sbtest.probes VALUES (%d)", id))
			check(t, err)
		}))
	}
	cost := commitCost{percentile(commits, 50), l.runFor(source, steadyTime, 0)}
	acknowledged := source.Rows("SHOW GLOBAL STATUS WHERE Variable_name LIKE 'Rpl_semi_sync_%_yes_tx' " +
		fmt.Sprint("AND Value >= ", timedCommits))
	if after := unacknowledged(); after != before || len(acknowledged) == 0 {
		t.Fatalf("commits have not waited: %s became %s", before, after)
	}
	return cost
}

// startSemiSync returns once the source's commits wait for this replica's disk.
func (r replica) startSemiSync(source *sandbox.Server) {
	primary, secondary := "source", "replica"
	if source.Flavor.IsMariaDB() || source.Flavor == sandbox.MySQL57 {
		primary, secondary = "master", "slave"
	}
	if !source.Flavor.IsMariaDB() {
		const install = "INSTALL PLUGIN rpl_semi_sync_%s SONAME 'semisync_%[1]s.so'"
		source.Exec(fmt.Sprintf(install, primary))
		r.Exec(fmt.Sprintf(install, secondary))
	}
	source.Exec(fmt.Sprintf("SET GLOBAL rpl_semi_sync_%s_wait_point = AFTER_SYNC, "+
		"GLOBAL rpl_semi_sync_%[1]s_timeout = %d, GLOBAL rpl_semi_sync_%[1]s_enabled = ON", primary,
		time.Hour.Milliseconds()))
	r.Exec("SET GLOBAL sync_relay_log = 1, GLOBAL rpl_semi_sync_" + secondary + "_enabled = ON")
	r.start()
	rig.Eventually(r.t, func() error {
		if clients := source.Rows("SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync_%_clients'"); clients[0][1] != "1" {
			return fmt.Errorf("the replica has not connected: %v", clients)
		}
		return nil
	})
}
