package capture

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

// ErrLogOff means that the server writes no binary log.
var ErrLogOff = errors.New("the binary log (binlog) is switched off")

// ErrLoginDenied means that the server does not know the account, or its password.
var ErrLoginDenied = errors.New("refuses the login")

const (
	queryTimeout = 30 * time.Second
	// regrantGrace is how long after a refused login an account may lack its privileges, as one that is made anew does.
	regrantGrace = time.Minute
)

// Source asks a server short questions, over connections that it reopens as needed.
type Source struct {
	DSN dbconn.DSN

	general lane
	// log is for questions that take the log's lock, which a commit can hold for as long as it waits for the mirror.
	log lane
	// Opened, if set, is told of each connection that is opened.
	Opened func(*dbconn.Conn)

	// Outage stays zero unless a Monitor runs.
	Outage watch.Value[wire.Outage]
	// refused is when a login last was. doubted says that the Monitor has not tried one since.
	refused watch.Value[time.Time]
	doubted atomic.Bool
}

// Site is which server a source is, and where it keeps its log.
type Site struct {
	Server   string `json:"server"`
	ServerID uint32 `json:"server_id"`
	Folder   string `json:"folder"`
	Index    string `json:"index"`
	Port     string `json:"port,omitempty"`
}

// SeenAt returns the site for a host that has the log's folder at another path, unless that is empty.
func (s Site) SeenAt(folder string) Site {
	if folder != "" {
		s.Folder, s.Index = folder, filepath.Join(folder, filepath.Base(s.Index))
	}
	return s
}

// Connect opens a connection of the caller's own.
func (s *Source) Connect(ctx context.Context) (*dbconn.Conn, error) {
	ctx, cancel := s.untilSilent(ctx)
	defer cancel()
	conn, err := s.logIn(ctx)
	switch {
	case err == nil:
		return conn, nil
	case dbconn.Denied(err):
		return nil, fmt.Errorf("the source %s %w (%s); check the user and password in --dsn",
			s.DSN, ErrLoginDenied, err.Error())
	}
	return nil, s.explainFailure(err)
}

func (s *Source) logIn(ctx context.Context) (*dbconn.Conn, error) {
	conn, err := s.DSN.Connect(ctx)
	if err == nil {
		s.noteOpened(conn)
	} else if dbconn.LoginRefused(err) {
		s.refused.Set(time.Now())
		s.doubted.Store(true)
	}
	return conn, err
}

func (s *Source) noteOpened(conn *dbconn.Conn) {
	if s.Opened != nil {
		s.Opened(conn)
	}
}

func (s *Source) explainFailure(err error) error {
	if errors.Is(err, context.Canceled) && s.Outage.Get().Kind == wire.Silent {
		err = errSilent
	}
	return fmt.Errorf("source %s: %w", s.DSN, err)
}

// Site asks the server about itself.
func (s *Source) Site(ctx context.Context) (site Site, err error) {
	var logging bool
	var index, base, dataFolder sql.NullString
	if err := s.ask(ctx, func(ctx context.Context, conn *dbconn.Conn) error {
		site.Server = conn.Identity
		return conn.Scan(ctx,
			"SELECT @@log_bin, @@log_bin_index, @@log_bin_basename, @@datadir, @@global.server_id, @@port",
			&logging, &index, &base, &dataFolder, &site.ServerID, &site.Port)
	}); err != nil {
		return Site{}, err
	}
	if !logging {
		return Site{}, fmt.Errorf("%w on the source %s; %w", ErrLogOff, s.DSN,
			wire.Finalf("set log_bin and a server_id in its settings, and restart it"))
	}
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return filepath.Clean(path)
		}
		return filepath.Join(dataFolder.String, path)
	}
	site.Folder, site.Index = filepath.Dir(absolute(base.String)), absolute(index.String)
	return site, nil
}

// MayEncryptLog reports whether the server encrypts its log, or cannot say.
func (s *Source) MayEncryptLog(ctx context.Context) bool {
	ctx, cancel := Briefly(ctx)
	defer cancel()
	var on [][]string
	err := s.ask(ctx, func(ctx context.Context, conn *dbconn.Conn) (err error) {
		on, err = conn.Rows(ctx, "SHOW GLOBAL VARIABLES WHERE Value = 'ON' AND "+
			"Variable_name IN ('binlog_encryption', 'encrypt_binlog')")
		return err
	})
	return err != nil || len(on) > 0
}

// Position returns the end of the source's last transaction.
func (s *Source) Position(ctx context.Context) (at stream.Position, err error) {
	at, err = askOfLog(ctx, s, func(ctx context.Context, conn *dbconn.Conn) (stream.Position, error) {
		return conn.LogPosition(ctx)
	})
	return at, s.explainDenial(err)
}

// Resets returns how many RESET statements the server has run since it started. Nothing
// in a log tells one reset from two in a row, nor a new file from its namesake of the same size.
func (s *Source) Resets(ctx context.Context) (count int, err error) {
	err = s.ask(ctx, func(ctx context.Context, conn *dbconn.Conn) error {
		var name string
		if conn.Dialect.MariaDB { // There SHOW STATUS is counted with a command that attribution must watch for.
			return conn.Scan(ctx, "SELECT variable_value FROM information_schema.global_status WHERE variable_name = "+
				"'COM_RESET'", &count)
		}
		return conn.Scan(ctx, "SHOW GLOBAL STATUS LIKE 'Com\\_reset'", &name, &count)
	})
	return count, err
}

// files returns the names and sizes that the server lists.
func (s *Source) files(ctx context.Context) (files []engine.LogFile, err error) {
	rows, err := askOfLog(ctx, s, func(ctx context.Context, conn *dbconn.Conn) ([][]string, error) {
		return conn.Rows(ctx, "SHOW BINARY LOGS")
	})
	if err != nil {
		return nil, s.explainDenial(err)
	}
	for _, row := range rows {
		name, nameErr := stream.ParseFileName(row[0])
		size, sizeErr := strconv.ParseInt(row[1], 10, 64)
		if err := errors.Join(nameErr, sizeErr); err != nil {
			return nil, err
		}
		const encryptionHeader = 512
		if len(row) > 2 && row[2] == "Yes" {
			size -= encryptionHeader
		}
		files = append(files, engine.LogFile{End: name.At(size)})
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("the source %s lists no log file", s.DSN)
	}
	return files, nil
}

func (s *Source) explainDenial(err error) error {
	if dbconn.Denied(err) {
		return s.denial("the account %s may not see the log's position (%v); grant it REPLICATION CLIENT", s.DSN, err)
	}
	return err
}

// denial words a missing privilege, which ends the agent unless the account may be in the making.
func (s *Source) denial(format string, args ...any) error {
	return &wire.Failure{Message: fmt.Sprintf(format, args...), Final: time.Since(s.refused.Get()) > regrantGrace}
}

// purge has the server delete its oldest files, for as long as they are held and old enough.
// It can delete only from the oldest on, so one that the mirror lacks protects all after it.
func (s *Source) purge(ctx context.Context, files []stream.Position, held Held, old func(i int) bool) error {
	count := 0
	for count+1 < len(files) && files[count].File < held.Next && old(count) {
		count++
	}
	if count == 0 {
		return nil
	}
	if files[0].File < held.First {
		return fmt.Errorf("%s is older than the archive, and a server purges only from its oldest file on; "+
			"purge that by hand if it is not needed", files[0].FileName())
	}
	return s.ask(ctx, func(ctx context.Context, conn *dbconn.Conn) error {
		return conn.Exec(ctx, "PURGE BINARY LOGS TO "+dbconn.Quote(files[count].FileName()))
	})
}
