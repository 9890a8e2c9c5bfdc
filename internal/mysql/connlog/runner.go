package connlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

const (
	// mostUnread is the size at which MySQL's log is given up and begun anew.
	mostUnread = 1 << 30
	// retryAfter spaces out attempts that fail. It is also how long another's log may be off, as for a rotation.
	retryAfter = 5 * time.Second
)

// Runner keeps a log of the agent's own turned on, unless someone else runs one. It is for one goroutine.
type Runner struct {
	Connect func(context.Context) (*dbconn.Conn, error)
	// Lock is the name of a user lock that no other session can guess.
	Lock string
	// Earlier holds the settings from before the log was turned on, which Stop puts back. Keep must make it durable.
	Earlier map[string]string
	Keep    func(earlier map[string]string) error

	conn *dbconn.Conn
	// used is when conn last was.
	used time.Time
	// excluded is the user whose statements MariaDB is to leave out, if that hides nobody else's.
	excluded string
	deadman  deadman
	// file is empty unless the log is the agent's.
	file      string
	notBefore time.Time
	failure   error
}

// Tend brings the log from a state that has just been read to the one that it should have. It reports whether it
// has turned the log on, so that lines from before may be missing.
func (r *Runner) Tend(ctx context.Context, state State) (started bool, err error) {
	if state.Foreign() {
		r.notBefore, r.failure = time.Now().Add(retryAfter), nil
		return false, r.abandon(ctx)
	}
	if !state.On() && time.Now().Before(r.notBefore) {
		return false, r.failure
	}
	err = r.withConn(ctx, func() (err error) {
		if err := r.finishRotation(ctx, state); err != nil {
			return err
		}
		if !r.runs(state) {
			if err := r.start(ctx, state); err != nil {
				return err
			}
			started = true
		} else {
			r.file = state.File()
		}
		if !state.MariaDB {
			return r.deadman.arm(ctx, r)
		}
		return nil
	})
	if dbconn.Denied(err) {
		err = fmt.Errorf("%w; `afterimage doctor --connection-log auto` prints what the account lacks", err)
	}
	if r.failure = err; err != nil && !dbconn.Transient(err) {
		r.notBefore = time.Now().Add(retryAfter)
		r.hangUp() // A session keeps the privileges that it began with.
	}
	return started, err
}

// finishRotation is for an agent that died after it had renamed MySQL's file, to which the server has written on.
func (r *Runner) finishRotation(ctx context.Context, state State) error {
	if state.MariaDB || !state.On() {
		return nil
	}
	if _, err := os.Stat(state.File()); !errors.Is(err, fs.ErrNotExist) || readable(state.File()+".1") != nil {
		return nil //nolint:nilerr // Whatever else is wrong, starting anew mends it or says why not.
	}
	return r.set(ctx, map[string]string{generalFile: state.File()})
}

// runs reports whether the log is on as the agent wants it.
func (r *Runner) runs(state State) bool {
	info, err := os.Stat(state.File())
	if state.MariaDB && errors.Is(err, fs.ErrNotExist) { // It is missing for a moment in each rotation.
		time.Sleep(20 * time.Millisecond)
		info, err = os.Stat(state.File())
	}
	if !state.Complete() || err != nil || info.Size() > mostUnread {
		return false
	}
	for name, value := range r.wanted(state, state.File()) {
		if state.Settings[name] != value {
			return false
		}
	}
	return true
}

func (r *Runner) wanted(state State, file string) map[string]string {
	if !state.MariaDB {
		return map[string]string{generalFile: file, "log_output": "FILE"}
	}
	return map[string]string{
		auditFile: file, auditEvents: "CONNECT,QUERY,TABLE", auditExcluded: r.excluded, "server_audit_incl_users": "",
		"server_audit_output_type": "file", auditSize: strconv.Itoa(auditFileSize),
		"server_audit_file_rotations": strconv.Itoa(MostFiles - 1), "server_audit_query_log_limit": "1024",
	}
}

func (r *Runner) start(ctx context.Context, state State) error {
	power := state.byFlavor(auditSwitch, generalSwitch)
	if state.On() {
		if err := r.set(ctx, map[string]string{power: "OFF"}); err != nil {
			return err
		}
		if info, err := os.Stat(state.File()); err == nil && info.Size() > mostUnread {
			if err := remove(state.File()); err != nil {
				return err
			}
		}
	}
	file, err := state.Place()
	if err != nil {
		return err
	}
	if !state.Installed() {
		if err := r.conn.ExecSigned(ctx, InstallPlugin); err != nil {
			return fmt.Errorf("the server lacks its audit plugin, so run %s there: %w", InstallPlugin, err)
		}
		// Its settings file may have turned it on.
		if state, err = Read(ctx, r.conn); err != nil || state.Foreign() {
			return err
		}
	}
	wanted := r.wanted(state, file)
	if !IsOwn(state.File()) {
		r.Earlier = map[string]string{}
		for name := range wanted {
			r.Earlier[name] = state.Settings[name]
		}
		if err := r.Keep(r.Earlier); err != nil {
			return err
		}
	}
	r.file = file
	err = r.set(ctx, wanted)
	if err == nil {
		err = r.set(ctx, map[string]string{power: "ON"})
	}
	if err == nil {
		err = readable(file)
	}
	if err == nil || dbconn.Transient(err) {
		return err
	}
	_ = r.stop(ctx) // It can only fail for the same reason.
	if dbconn.Denied(err) {
		return err
	}
	return fmt.Errorf("%w; the server must run on this host, and may need leave from AppArmor or SELinux to write %s",
		err, file)
}

func readable(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return file.Close()
}

func (r *Runner) set(ctx context.Context, settings map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		value := settings[name]
		if _, err := strconv.Atoi(value); err != nil || strings.HasSuffix(name, "_users") {
			value = dbconn.Quote(value)
		}
		if err := r.conn.ExecSigned(ctx, "SET GLOBAL "+name+" = "+value); err != nil {
			return err
		}
	}
	return nil
}

// File returns that of the agent's own log, or "".
func (r *Runner) File() string { return r.file }

// Rotate deletes the oldest file, gives the name FILE.1 to the newest, and has the server begin another.
// No line falls between them.
func (r *Runner) Rotate(ctx context.Context) error {
	if r.conn == nil {
		return nil // Tend has said why.
	}
	if !r.conn.Dialect.MariaDB {
		if err := os.Rename(r.file, r.file+".1"); err != nil {
			return err
		}
		if err := r.set(ctx, map[string]string{generalFile: r.file}); err != nil {
			// The server writes on to the file that it has, unless it did get as far as a new one.
			if _, missing := os.Stat(r.file); missing != nil {
				err = errors.Join(err, os.Rename(r.file+".1", r.file))
			}
			return err
		}
		return nil
	}
	return r.rotateAudit(ctx)
}

// Mark has MySQL write a line, by which its log is seen to be running. It returns the id of that line's connection.
func (r *Runner) Mark(ctx context.Context) (id uint64, err error) {
	err = r.withConn(ctx, func() error {
		id, r.used = r.conn.ID, time.Now()
		return r.conn.ExecSigned(ctx, "DO 0")
	})
	return id, err
}

// Stop turns the agent's own log off, discards it, and puts the settings back. It reports whether there was one.
func (r *Runner) Stop(ctx context.Context) (stopped bool, err error) {
	defer r.hangUp()
	if r.file == "" {
		return false, nil
	}
	err = r.withConn(ctx, func() error {
		state, err := Read(ctx, r.conn)
		if err != nil {
			return err
		}
		if !IsOwn(state.File()) {
			return r.abandon(ctx)
		}
		stopped = true
		return r.stop(ctx)
	})
	return stopped && err == nil, err
}

func (r *Runner) stop(ctx context.Context) error {
	power := generalSwitch
	if r.conn.Dialect.MariaDB {
		// The agent may not be able to delete the files, so they are left with no statement in them.
		power = auditSwitch
		err := r.set(ctx, map[string]string{auditEvents: "CONNECT"})
		for i := 0; i < MostFiles && err == nil; i++ {
			err = r.rotateAudit(ctx)
		}
		if err != nil {
			return err
		}
	}
	if err := r.set(ctx, map[string]string{power: "OFF"}); err != nil {
		return err
	}
	if err := r.abandon(ctx); err != nil {
		return err
	}
	return r.set(ctx, r.Earlier)
}

// abandon deletes the files of a log that the server no longer writes.
func (r *Runner) abandon(ctx context.Context) error {
	if r.file == "" {
		return nil
	}
	err := r.withConn(ctx, func() error { return r.deadman.disarm(ctx, r.conn) })
	if err != nil {
		return err
	}
	file := r.file
	r.file = ""
	if err := remove(file); err != nil && !r.conn.Dialect.MariaDB {
		return err
	}
	return nil
}

func remove(file string) error {
	for _, path := range []string{file, file + ".1", file + ".2"} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// withConn does some work, and once more over a new connection if the old one had died.
func (r *Runner) withConn(ctx context.Context, work func() error) (err error) {
	for range 2 {
		if err = r.connect(ctx); err == nil {
			err = work()
		}
		if !dbconn.Transient(err) {
			break
		}
		r.hangUp()
	}
	return err
}

func (r *Runner) connect(ctx context.Context) (err error) {
	if r.conn != nil {
		if time.Since(r.used) < silence/4 {
			return nil
		}
		r.used = time.Now()
		return r.conn.ExecSigned(ctx, "DO 0")
	}
	if r.conn, err = r.Connect(ctx); err != nil {
		return err
	}
	r.used = time.Now()
	if r.conn.Dialect.MariaDB {
		r.excluded, err = excludable(ctx, r.conn)
	} else if err = r.conn.ExecSigned(ctx, "SET sql_log_off = OFF"); dbconn.Denied(err) {
		err = nil // Then it was never on.
	}
	if err != nil {
		r.hangUp()
	}
	return err
}

func (r *Runner) hangUp() {
	if r.conn != nil {
		r.conn.Close()
		r.conn, r.deadman.held = nil, false
	}
}

// excludable returns the connection's user, if no account of that name can change rows or tables.
func excludable(ctx context.Context, conn *dbconn.Conn) (string, error) {
	grants, err := conn.Grants(ctx)
	writes := grants.Anywhere("INSERT", "UPDATE", "DELETE", "CREATE", "ALTER", "DROP", "EXECUTE", "CREATE USER")
	if err != nil || writes {
		return "", err
	}
	user := conn.Login.User
	rows, err := conn.Rows(ctx, "SELECT 1 FROM mysql.user WHERE user = "+dbconn.Quote(user))
	if dbconn.Denied(err) {
		return "", nil
	}
	if len(rows) != 1 || strings.ContainsAny(user, ", ") {
		return "", err
	}
	return user, nil
}
