package sandbox

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/afterimage-db/afterimage/tests/child"
)

// patience bounds a start or a clean stop, with room for a busy machine.
const patience = 2 * time.Minute

// Instance is one server, with a folder and a port that it keeps until Close.
type Instance struct {
	Flavor Flavor

	// TimeZone, unless it is empty, is that of the host from the next start on.
	TimeZone string
	// SettingsFile has it read one from its next start on. Without, MySQL also ignores what has been persisted.
	SettingsFile bool

	dir     string
	options []string
	// host is its own host name, if it has been given one.
	host string
	// network is where it listens.
	network child.Host
	port    *child.Port
	db      *sql.DB
	process *child.Process
}

// Launch starts an empty server and returns once it accepts connections.
func Launch(flavor Flavor, mysqldOptions ...string) (*Instance, error) {
	template, err := flavor.template(mysqldOptions)
	if err != nil {
		return nil, err
	}
	return launchCopy(flavor, template, mysqldOptions)
}

// Clone starts another server on a copy of this one's data, with the same options.
// This one must be stopped. The copy has an identity and a binary log of its own.
func (s *Instance) Clone() (*Instance, error) {
	if s.Running() {
		return nil, errors.New("clone: the server is still running")
	}
	return launchCopy(s.Flavor, s.DataDir(), s.options)
}

func launchCopy(flavor Flavor, data string, options []string) (*Instance, error) {
	// The socket's path must be short, which rules out a folder named after the test.
	dir, err := os.MkdirTemp("", "sandbox-")
	if err != nil {
		return nil, err
	}
	s := &Instance{Flavor: flavor, dir: dir, options: slices.Clone(options)}
	err = s.prepare(data)
	if err == nil {
		err = s.Restart()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Instance) prepare(data string) error {
	if err := copyDir(data, s.DataDir()); err != nil {
		return err
	}
	logs, err := filepath.Glob(filepath.Join(s.DataDir(), "binlog.*"))
	if err != nil {
		return err
	}
	for _, inherited := range append(logs, filepath.Join(s.DataDir(), "auto.cnf")) {
		if err := os.RemoveAll(inherited); err != nil {
			return err
		}
	}
	if s.port, err = child.ReservePort(); err != nil {
		return err
	}
	return s.openPool()
}

func (s *Instance) openPool() error {
	config, err := mysql.ParseDSN(s.DSN())
	if err != nil {
		return err
	}
	config.Logger = &mysql.NopLogger{} // Broken connections are routine here.
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return err
	}
	s.db = sql.OpenDB(connector)
	return nil
}

// DB is a pool of root connections. It stays usable across restarts.
func (s *Instance) DB() *sql.DB { return s.db }

// DSN logs in as root.
func (s *Instance) DSN() string { return "root@tcp(" + s.Addr() + ")/" }

// Addr is the server's host:port.
func (s *Instance) Addr() string { return s.network.Addr(s.Port()) }

// Port is the server's TCP port, and also its default server id.
func (s *Instance) Port() int { return s.port.Number }

// DataDir is the data folder, which also holds the binary log.
func (s *Instance) DataDir() string { return filepath.Join(s.dir, "data") }

// Running reports whether the server's process is alive.
func (s *Instance) Running() bool { return s.process != nil && s.process.Running() }

// PID is the process id of the server.
func (s *Instance) PID() int { return s.process.PID() }

// Stop shuts the server down cleanly.
func (s *Instance) Stop() error { return s.process.Stop(patience) }

// Kill is kill -9.
func (s *Instance) Kill() { s.process.Kill() }

// Restart starts the server again, after a clean stop if it is still running.
// Further options are added to the earlier ones, and stay.
func (s *Instance) Restart(mysqldOptions ...string) error {
	if s.Running() {
		if err := s.Stop(); err != nil {
			return err
		}
	}
	s.options = append(s.options, mysqldOptions...)
	server, err := s.Flavor.server()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(server, slices.Concat(s.Flavor.commonOptions(server, s.DataDir(), s.dir), []string{
		"--socket=" + filepath.Join(s.dir, "sock"),
		"--pid-file=" + filepath.Join(s.dir, "pid"),
		"--bind-address=" + s.network.Name(),
		fmt.Sprint("--port=", s.Port()),
		fmt.Sprint("--server-id=", s.Port()),
		"--log-bin=binlog",
		"--binlog-format=ROW",
	}, s.options)...)
	if s.SettingsFile {
		path := filepath.Join(s.dir, "my.cnf")
		if err := os.WriteFile(path, []byte("[mysqld]\nmax_connect_errors = 100\n"), 0o644); err != nil {
			return err
		}
		cmd.Args[1] = "--defaults-file=" + path
	}
	if s.host != "" {
		cmd = onHost(s.host, append(cmd.Args, "--user=root")...)
	}
	cmd = s.network.Enter(cmd)
	cmd.Stdout, cmd.Stderr = log, log
	if s.TimeZone != "" {
		cmd.Env = append(os.Environ(), "TZ="+s.TimeZone)
	}
	if s.process, err = child.Start(cmd); err != nil {
		return err
	}
	return s.awaitReady()
}

// MoveTo restarts the server on another host, where root may log in from anywhere.
func (s *Instance) MoveTo(host child.Host) error {
	err := s.Exec("SET sql_log_bin = 0", "CREATE USER root@'%'", "GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION")
	if err := errors.Join(err, s.db.Close()); err != nil {
		return err
	}
	s.network = host
	if err := s.openPool(); err != nil {
		return err
	}
	return s.Restart("--skip-name-resolve")
}

// SetHostName gives the server a host name of its own from its next start on, as a new container does.
func (s *Instance) SetHostName(name string) { s.host = name }

// CheckHostNames returns an error if this machine does not allow SetHostName.
func CheckHostNames() error { return onHost("probe", "true").Run() }

func onHost(name string, command ...string) *exec.Cmd {
	const script = `hostname "$0" && exec "$@"`
	return exec.Command("unshare",
		append([]string{"--map-root-user", "--uts", "sh", "-c", script, name}, command...)...)
}

func (s *Instance) awaitReady() error {
	deadline := time.After(patience)
	for {
		err := s.db.Ping()
		if err == nil {
			return nil
		}
		select {
		case <-s.process.Done():
			return fmt.Errorf("%s ended while starting:\n%s", s.Flavor, s.LogTail())
		case <-deadline:
			return fmt.Errorf("%s did not start in %s: %w\n%s", s.Flavor, patience, err, s.LogTail())
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (s *Instance) logPath() string { return filepath.Join(s.dir, "error.log") }

// LogTail is the end of the server's error log.
func (s *Instance) LogTail() string {
	log, err := os.ReadFile(s.logPath())
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return strings.Join(lines[max(0, len(lines)-12):], "\n")
}

// Close kills the server and deletes its data.
func (s *Instance) Close() error {
	if s.process != nil {
		s.Kill()
	}
	if s.db != nil {
		s.db.Close()
	}
	if s.port != nil {
		s.port.Release()
	}
	return os.RemoveAll(s.dir)
}

// Pause is SIGSTOP.
func (s *Instance) Pause() { s.process.Pause() }

// Resume is SIGCONT.
func (s *Instance) Resume() { s.process.Resume() }
