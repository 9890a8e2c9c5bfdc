package sandbox

import (
	"context"
	"testing"
)

// T is what a server needs of a test. A program gets one from package standalone.
type T interface {
	Helper()
	Context() context.Context
	Cleanup(func())
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
}

// Each runs test once for each chosen flavor, as a subtest named after it.
func Each(t *testing.T, test func(t *testing.T, flavor Flavor)) {
	t.Helper()
	flavors, err := Chosen()
	if err != nil {
		t.Fatal(err)
	}
	for _, flavor := range flavors {
		t.Run(string(flavor), func(t *testing.T) { test(t, flavor) })
	}
}

// Server is an Instance whose errors fail a test. To expect an error, or to work
// from another goroutine, call the method of the same name on Instance.
type Server struct {
	*Instance
	t T
}

// Start starts an empty server that is removed when the test ends.
func Start(t T, flavor Flavor, mysqldOptions ...string) *Server {
	t.Helper()
	instance, err := Launch(flavor, mysqldOptions...)
	return adopt(t, instance, err, (*Instance).Close)
}

// Clone starts another server on a copy of this one's data. This one must be stopped.
func (s *Server) Clone() *Server {
	s.t.Helper()
	instance, err := s.Instance.Clone()
	return adopt(s.t, instance, err, (*Instance).Close)
}

func adopt(t T, instance *Instance, err error, release func(*Instance) error) *Server {
	t.Helper()
	server := &Server{instance, t}
	server.check(err)
	t.Cleanup(func() {
		if t.Failed() && !instance.Running() {
			t.Logf("%s at %s is down; its log ends:\n%s", instance.Flavor, instance.Addr(), instance.LogTail())
		}
		if err := release(instance); err != nil {
			t.Errorf("remove the server: %v", err)
		}
	})
	return server
}

// For is the same server, failing t instead: for subtests that share a server.
func (s *Server) For(t T) *Server { return &Server{s.Instance, t} }

// Exec runs the statements in order in one new session, which then ends.
func (s *Server) Exec(statements ...string) {
	s.t.Helper()
	s.check(s.Instance.Exec(statements...))
}

// Rows returns a query's result as text, with "NULL" for NULL.
func (s *Server) Rows(query string, args ...any) [][]string {
	s.t.Helper()
	rows, err := s.Instance.Rows(query, args...)
	s.check(err)
	return rows
}

// Value returns the result of a query for one row of one column.
func (s *Server) Value(query string, args ...any) string {
	s.t.Helper()
	value, err := s.Instance.Value(query, args...)
	s.check(err)
	return value
}

// Script feeds SQL to the vendor's client and returns what it printed.
func (s *Server) Script(script string) string {
	s.t.Helper()
	output, err := s.Instance.Script(script)
	s.check(err)
	return output
}

// Position is the end of the binary log, as in "binlog.000001:123".
func (s *Server) Position() string {
	s.t.Helper()
	position, err := s.Instance.Position()
	s.check(err)
	return position
}

// Stop shuts the server down cleanly.
func (s *Server) Stop() {
	s.t.Helper()
	s.check(s.Instance.Stop())
}

// Restart starts the server again, after a clean stop if it is still running.
// Further options are added to the earlier ones, and stay.
func (s *Server) Restart(mysqldOptions ...string) {
	s.t.Helper()
	s.check(s.Instance.Restart(mysqldOptions...))
}

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("%v", err)
	}
}
