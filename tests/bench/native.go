package main

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// replica is a server under its own replication.
type replica struct {
	t rig.T
	*sandbox.Server
	dialect *strings.Replacer
}

// replicate points a server at a position of a source's log.
func replicate(t rig.T, source, server *sandbox.Server, from string) replica {
	return replicateVia(t, source.Addr(), server, from)
}

func replicateVia(t rig.T, address string, server *sandbox.Server, from string) replica {
	_, port, _ := strings.Cut(address, ":")
	r := replica{t, server, strings.NewReplacer()}
	if server.Flavor.IsMariaDB() || server.Flavor == sandbox.MySQL57 {
		r.dialect = strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE", "MASTER", "REPLICA", "SLAVE")
	}
	file, offset, _ := strings.Cut(from, ":")
	r.Exec(r.dialect.Replace(fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = %s, "+
		"SOURCE_USER = 'root', SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %s", port, file, offset)))
	return r
}

func (r replica) start() { r.Exec(r.dialect.Replace("START REPLICA")) }

func (r replica) await(position string) {
	file, offset, _ := strings.Cut(position, ":")
	wait := r.dialect.Replace(fmt.Sprintf("SELECT SOURCE_POS_WAIT('%s', %s, %.0f)", file, offset,
		drainTimeout.Seconds()))
	var events sql.NullInt64 // NULL if replication stopped, and negative after the timeout.
	check(r.t, r.DB().QueryRowContext(r.t.Context(), wait).Scan(&events))
	if !events.Valid || events.Int64 < 0 {
		r.t.Fatalf("the native replica did not reach %s:\n%s", position, r.LogTail())
	}
}

// tuning is a set of options for a replica.
type tuning []string

// tunings returns those that are worth trying on two cores. None syncs at a commit, or keeps a log.
func tunings(flavor sandbox.Flavor) (all []tuning) {
	relaxed := tuning{
		"--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0", "--log-slave-updates=OFF", "--sync-relay-log=0",
	}
	threads := []tuning{
		{"--slave-parallel-workers=0"},
		{"--slave-parallel-workers=2", "--slave-preserve-commit-order=OFF"},
		{"--slave-parallel-workers=4", "--slave-preserve-commit-order=OFF"},
	}
	if flavor.IsMariaDB() {
		threads = []tuning{
			{"--slave-parallel-threads=0"},
			{"--slave-parallel-threads=2", "--slave-parallel-mode=optimistic", "--slave-parallel-max-queued=4M"},
			{"--slave-parallel-threads=8", "--slave-parallel-mode=optimistic", "--slave-parallel-max-queued=4M"},
		}
	}
	for _, more := range threads {
		all = append(all, slices.Concat(relaxed, more))
	}
	return all
}

// sixteenThreads is as durable as the default, and commits in order too.
func sixteenThreads(flavor sandbox.Flavor) tuning {
	switch flavor.Family() {
	case sandbox.MariaDB:
		return tuning{
			"--slave-parallel-threads=16", "--slave-parallel-mode=optimistic", "--slave-parallel-max-queued=4M",
		}
	case sandbox.MySQL57:
		return tuning{
			"--slave-parallel-workers=16", "--slave-parallel-type=LOGICAL_CLOCK", "--slave-preserve-commit-order=ON",
		}
	}
	return tuning{"--replica-parallel-workers=16"}
}
