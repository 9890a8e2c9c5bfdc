package agent

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"

	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/dbconn"
	"github.com/afterimage-db/afterimage/internal/wire"
)

// findLog asks the source where its log is. If it is down, the last answer serves.
func (a *agent) findLog(ctx context.Context) (logFolder, error) {
	folder, err := a.askSource(ctx)
	if err != nil && (isFinal(err) || a.memory.Folder.Index == "") {
		return folder, err
	} else if err != nil {
		folder = a.memory.Folder
	}
	if _, err := folder.end(); err != nil {
		return folder, err
	}
	if folder != a.memory.Folder {
		a.memory.Folder = folder
		return folder, a.memory.save()
	}
	return folder, nil
}

func (a *agent) connectSource(ctx context.Context) (*dbconn.Conn, error) {
	conn, err := a.source.Connect(ctx)
	if dbconn.Denied(err) {
		return nil, wire.Finalf("the source %s refuses the login (%v); check the user and password in --dsn", a.source, err)
	} else if err != nil {
		return nil, fmt.Errorf("source %s: %w", a.source, err)
	}
	return conn, nil
}

func (a *agent) askSource(ctx context.Context) (logFolder, error) {
	conn, err := a.connectSource(ctx)
	if err != nil {
		return logFolder{}, err
	}
	defer conn.Close()
	var logging bool
	var index, base, dataFolder sql.NullString
	if err := conn.Scan(ctx, "SELECT @@log_bin, @@log_bin_index, @@log_bin_basename, @@datadir",
		&logging, &index, &base, &dataFolder); err != nil {
		return logFolder{}, fmt.Errorf("source %s: %w", a.source, err)
	}
	if !logging {
		return logFolder{}, wire.Finalf("the binary log (binlog) is switched off on the source %s; "+
			"set log_bin and a server_id in its settings, and restart it", a.source)
	}
	absolute := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dataFolder.String, path)
	}
	return logFolder{Path: filepath.Dir(absolute(base.String)), Index: absolute(index.String), Server: conn.Identity}, nil
}

// currentPosition returns the end of the source's last transaction. A file's size
// will not do, as it can lie inside one.
func (a *agent) currentPosition(ctx context.Context) (binlog.Position, error) {
	conn, err := a.connectSource(ctx)
	if err != nil {
		return binlog.Position{}, err
	}
	defer conn.Close()
	at, err := conn.LogPosition(ctx)
	if dbconn.Denied(err) {
		return at, wire.Finalf("the account %s may not read the log's position (%v); grant it REPLICATION CLIENT", a.source, err)
	}
	return at, err
}
