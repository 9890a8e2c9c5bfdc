package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// An oltp_write_only transaction makes two updates, a delete and an insert.
const changesPerTransaction = 4

// sysbench is the oltp_write_only workload, in the schema sbtest.
type sysbench struct {
	t rig.T
	size
}

func (s sysbench) prepare(server *sandbox.Server) {
	server.Exec("CREATE DATABASE sbtest")
	s.invoke(server, "--threads=2", "prepare")
}

// pileUp returns a backlog of the transactions.
func (s sysbench) pileUp(flavor sandbox.Flavor) *backlog {
	b := pileUp(s.t, flavor, s.prepare, s.run)
	fmt.Printf("  %d sysbench oltp_write_only transactions over %d × %d rows; server %s\n", s.transactions, s.tables,
		s.rows, b.source.Value("SELECT VERSION()"))
	return b
}

func (s sysbench) run(server *sandbox.Server) { s.runWith(server) }

func (s sysbench) runWith(server *sandbox.Server, options ...string) {
	s.invoke(server, append(options, "--threads=8", "--time=0", fmt.Sprint("--events=", s.transactions), "run")...)
}

var reachedRate = regexp.MustCompile(`transactions: +\d+ +\(([0-9.]+) per sec`)

// runFor aims at so many transactions a second, or with zero at all that it can, and returns how many it reached.
func (s sysbench) runFor(server *sandbox.Server, length time.Duration, rate int) float64 {
	threads := "--threads=8"
	if rate == 0 {
		threads = "--threads=32" // Fewer would mostly wait for the disk.
	}
	report := s.invoke(server, threads, fmt.Sprintf("--time=%.0f", length.Seconds()), fmt.Sprint("--rate=", rate),
		"run")
	found := reachedRate.FindStringSubmatch(report)
	if found == nil {
		s.t.Fatalf("sysbench reports no rate:\n%s", report)
	}
	reached, err := strconv.ParseFloat(found[1], 64)
	check(s.t, err)
	return reached
}

func (s sysbench) invoke(server *sandbox.Server, args ...string) string {
	var report strings.Builder
	printTo(s.t, &report, exec.CommandContext(s.t.Context(), "sysbench", append([]string{
		"oltp_write_only", "--db-driver=mysql", "--mysql-host=127.0.0.1", fmt.Sprint("--mysql-port=", server.Port()),
		"--mysql-user=root", fmt.Sprint("--tables=", s.tables), fmt.Sprint("--table-size=", s.rows),
	}, args...)...))
	return report.String()
}
