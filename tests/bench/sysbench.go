package main

import (
	"fmt"
	"os/exec"
	"strings"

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

func (s sysbench) run(server *sandbox.Server) {
	s.invoke(server, "--threads=8", "--time=0", fmt.Sprint("--events=", s.transactions), "run")
}

func (s sysbench) invoke(server *sandbox.Server, args ...string) {
	cmd := exec.CommandContext(s.t.Context(), "sysbench", append([]string{
		"oltp_write_only", "--db-driver=mysql", "--mysql-host=127.0.0.1", fmt.Sprint("--mysql-port=", server.Port()),
		"--mysql-user=root", fmt.Sprint("--tables=", s.tables), fmt.Sprint("--table-size=", s.rows),
	}, args...)...)
	begin(s.t, cmd)()
}

// checksums has each table's name and checksum.
func (s sysbench) checksums(server *sandbox.Server) string {
	tables := make([]string, s.tables)
	for i := range tables {
		tables[i] = fmt.Sprint("sbtest.sbtest", i+1)
	}
	return fmt.Sprint(server.Rows("CHECKSUM TABLE " + strings.Join(tables, ", ")))
}

func (s sysbench) requireChecksums(what string, server *sandbox.Server, want string) {
	if got := s.checksums(server); got != want {
		s.t.Fatalf("%s has checksums %s, and the source %s", what, got, want)
	}
}
