package connlog

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

const (
	// MostFiles is how many the log is kept in, on MariaDB. One is spare, as a burst can double a rotation.
	MostFiles = 3
	// auditFileSize is that of each, and smallestAuditFile the least that the plugin takes.
	auditFileSize, smallestAuditFile = 85 << 20, 100
	// mostLogins fill a file of the smallest size.
	mostLogins      = 3
	rotationTimeout = time.Second
)

// rotateAudit lowers the size limit until the plugin has rotated by itself, which it does under its lock.
// server_audit_file_rotate_now takes none. Other sessions then write their lines to a descriptor that it has closed,
// and that may be a client's socket or a data file by then.
func (r *Runner) rotateAudit(ctx context.Context) error {
	// The plugin rotates only as it writes, and may write nothing of the agent's but its logins and their ends.
	var spare *dbconn.Conn
	var old os.FileInfo
	var err error
	for logins := 0; logins < mostLogins && (old == nil || old.Size() < smallestAuditFile); logins++ {
		if spare, err = r.Connect(ctx); err != nil {
			return err
		}
		defer spare.Close()
		if old, err = os.Stat(r.file); err != nil {
			return err
		}
	}
	err = r.set(ctx, map[string]string{auditSize: strconv.FormatInt(old.Size(), 10)})
	if err == nil {
		spare.Close()
		err = awaitOtherFile(ctx, r.file, old)
	}
	// Even if time is up, a low limit must not stay.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rotationTimeout)
	defer cancel()
	return errors.Join(err, r.set(ctx, map[string]string{auditSize: strconv.Itoa(auditFileSize)}))
}

func awaitOtherFile(ctx context.Context, path string, old os.FileInfo) error {
	ctx, cancel := context.WithTimeoutCause(ctx, rotationTimeout, errors.New("the server has not begun a new file"))
	defer cancel()
	for ; ctx.Err() == nil; retry.Pause(ctx, 100*time.Microsecond) {
		if now, err := os.Stat(path); err == nil && (!os.SameFile(old, now) || now.Size() < old.Size()) {
			return nil
		}
	}
	return context.Cause(ctx)
}
