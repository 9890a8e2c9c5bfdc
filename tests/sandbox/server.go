package sandbox

import "testing"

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
	t testing.TB
}

// Start starts an empty server that is removed when the test ends.
func Start(t testing.TB, flavor Flavor, mysqldOptions ...string) *Server {
	t.Helper()
	instance, err := Launch(flavor, mysqldOptions...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() && !instance.Running() {
			t.Logf("%s at %s is down; its log ends:\n%s", flavor, instance.Addr(), instance.LogTail())
		}
		if err := instance.Close(); err != nil {
			t.Error(err)
		}
	})
	return &Server{instance, t}
}

// For is the same server, failing t instead: for subtests that share a server.
func (s *Server) For(t testing.TB) *Server { return &Server{s.Instance, t} }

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
		s.t.Fatal(err)
	}
}
