package main

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
	"github.com/afterimage-db/afterimage/tests/standalone"
)

const drainTimeout = time.Hour

// backlog is a stretch of a source's log, with a copy of the data as it was before.
type backlog struct {
	t            rig.T
	source, base *sandbox.Server
	from, to     string
	// before and after are the checksums at either end.
	before, after string
}

// pileUp starts a source, fills it, and has work write the backlog into a file of its own.
func pileUp(t rig.T, flavor sandbox.Flavor, fill, work func(source *sandbox.Server), options ...string) *backlog {
	b := &backlog{t: t, source: sandbox.Start(t, flavor, append(durableAndLogging(flavor), options...)...)}
	fill(b.source)
	b.before = checksums(b.source)
	b.source.Stop()
	b.base = b.source.Clone()
	b.base.Stop()
	b.source.Restart()
	b.from = b.source.Position()
	work(b.source)
	b.to, b.after = b.source.Position(), checksums(b.source)
	b.source.Restart() // Or flushing its dirty pages would slow whichever goes first.
	return b
}

// onStandby calls drain with a fresh copy of the data, which must then equal the source.
func (b *backlog) onStandby(drain func(t rig.T, standby *sandbox.Server)) {
	apart(b.t, func(t rig.T) {
		standby := b.base.For(t).Clone()
		requireChecksums(t, standby, b.before) // This also warms each buffer pool alike.
		drain(t, standby)
		requireChecksums(t, standby, b.after)
	})
}

// natively times the server's own replication, with some options that tune it.
func (b *backlog) natively(options ...string) (seconds float64) {
	b.onStandby(func(t rig.T, standby *sandbox.Server) {
		if len(options) > 0 {
			standby.Restart(options...)
			requireChecksums(t, standby, b.before)
		}
		r := replicate(t, b.source, standby, b.from)
		seconds = timed(func() {
			r.start()
			r.await(b.to)
		})
	})
	return seconds
}

// through times a mirror from its agent's start until standby and trail have all, and then calls look.
func (b *backlog) through(
	startMirror func(rig.T) *rig.Mirror, mode string, look func(*rig.Pipeline),
) (seconds float64) {
	b.onStandby(func(t rig.T, standby *sandbox.Server) {
		p := startMirror(t).Register("bench", b.source, standby)
		p.Mirror.Must("source", "set", p.Name, "--apply", mode)
		seconds = timed(func() {
			p.StartAgent("--from", b.from)
			p.Mirror.WaitWithin(p.Name, drainTimeout)
		})
		look(p)
	})
	return seconds
}

func single(t rig.T) *rig.Mirror { return rig.StartMirror(t) }

func threeNodes(t rig.T) *rig.Mirror { return rig.StartCluster(t).Leader().Mirror }

// apart frees all that work has started before it returns.
func apart(t rig.T, work func(t rig.T)) {
	if !standalone.Run(func(t *standalone.T) { work(t) }) {
		t.Fatalf("the run has failed")
	}
}

// checksums has the name and the checksum of each table in the schema sbtest.
func checksums(server *sandbox.Server) string {
	var tables []string
	for _, row := range server.Rows("SHOW TABLES FROM sbtest") {
		tables = append(tables, "sbtest."+row[0])
	}
	return fmt.Sprint(server.Rows("CHECKSUM TABLE " + strings.Join(tables, ", ")))
}

func requireChecksums(t rig.T, server *sandbox.Server, want string) {
	if got := checksums(server); got != want {
		t.Fatalf("the copy has checksums %s, and the source %s", got, want)
	}
}

// requireTrail counts the decoded rows of some tables.
func requireTrail(t rig.T, mirror *rig.Mirror, tables string, want int) {
	var counter rowCounter
	mirror.Stream(&counter, "audit", "search", "--format", "jsonl", "--table", tables, "--op", "insert,update,delete")
	if counter.lines != want || counter.unresolved {
		t.Fatalf("the trail has %d rows, want %d; unresolved: %t", counter.lines, want, counter.unresolved)
	}
}

type lineCounter struct{ lines int }

func (c *lineCounter) Write(data []byte) (int, error) {
	c.lines += bytes.Count(data, []byte("\n"))
	return len(data), nil
}

type rowCounter struct {
	lineCounter
	unresolved bool
}

func (c *rowCounter) Write(data []byte) (int, error) {
	c.unresolved = c.unresolved || bytes.Contains(data, []byte(`"unresolved":true`))
	return c.lineCounter.Write(data)
}

// durableAndLogging are the settings of all the servers. They also give back the
// vendor's default redo log, which a sandbox shrinks.
func durableAndLogging(flavor sandbox.Flavor) []string {
	options := []string{"--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"}
	switch flavor.Family() {
	case sandbox.MariaDB:
		return append(options, "--log-slave-updates", "--innodb-log-file-size=96M")
	case sandbox.MySQL57:
		return append(options, "--log-slave-updates", "--innodb-log-file-size=48M")
	default:
		return append(options, "--log-replica-updates", "--innodb-redo-log-capacity=100M")
	}
}
