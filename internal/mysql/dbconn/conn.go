package dbconn

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Conn is one connection. It never reconnects by itself, since its user relies on
// the session's state. Every error from its methods is a *ServerError or a *LinkError.
type Conn struct {
	Dialect sqltext.Dialect
	// Identity tells this server from others, by whatever address it is reached.
	Identity string
	// ID is the server's number for the connection.
	ID uint64
	// Login and TLS are how it was opened. TLS is nil for one in clear.
	Login Login
	TLS   *tls.Config
	// Verified says that the server's certificate has been checked.
	Verified bool
	// Unlogged says that what it writes stays out of the server's binary log.
	Unlogged bool

	pool *sql.DB
	conn *sql.Conn
	// watcher is nil until WatchLink.
	watcher *DSN
	signer  Signer
	// unbegun says that BeginLater has yet to take effect.
	unbegun bool
}

// ServerError is the server's refusal of a statement or a login.
type ServerError struct {
	Code    uint16
	Message string
}

func (e *ServerError) Error() string { return fmt.Sprintf("error %d: %s", e.Code, e.Message) }

// LinkError means that the connection failed. What became of the statement is not known.
type LinkError struct{ Err error }

func (e *LinkError) Error() string { return "the connection failed: " + e.Err.Error() }
func (e *LinkError) Unwrap() error { return e.Err }

// Code returns the server's error code in err, or zero.
func Code(err error) uint16 {
	if refusal, ok := errors.AsType[*ServerError](err); ok {
		return refusal.Code
	}
	return 0
}

func classify(err error) error {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return &ServerError{Code: refusal.Number, Message: refusal.Message}
	}
	if errors.Is(err, mysql.ErrPktTooLarge) {
		return &ServerError{Code: ErrPacketTooLarge, Message: "the statement is larger than max_allowed_packet"}
	}
	return &LinkError{err}
}

// Connect opens a connection that speaks UTF-8, with an empty sql_mode and no limit on its statements.
func (d DSN) Connect(ctx context.Context) (*Conn, error) {
	connect := d.connect
	if d.file != nil {
		connect = d.file.connect
	}
	c, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := d.adopt(ctx, c); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (d DSN) connect(ctx context.Context) (*Conn, error) {
	// The dial timeout alone would wait for ever on a server that accepts and then hangs.
	ctx, cancel := context.WithTimeout(ctx, 3*d.config.Timeout)
	defer cancel()
	c, err := d.secure(ctx)
	if err != nil {
		return nil, d.explainLogin(err)
	}
	err = c.introduce(ctx)
	if err == nil {
		err = c.onConnect(ctx)
	}
	if err == nil {
		err = d.KeepOutOfLog(ctx, c)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// PlainSession undoes the limits that a server, or its init_connect, sets for applications. Any account may.
// Setting max_join_size turns sql_big_selects off if the server caps it, so that comes second.
const PlainSession = "SET NAMES utf8mb4, sql_mode = '', autocommit = 1, completion_type = 'NO_CHAIN', " +
	"max_join_size = 18446744073709551615, sql_big_selects = 1, sql_select_limit = 18446744073709551615, " +
	"sql_safe_updates = 0, sql_auto_is_null = 0, sql_quote_show_create = 1, " +
	// On MySQL 8, the greatest of a signed and an unsigned number is a DECIMAL, which no setting takes.
	"wait_timeout = CAST(GREATEST(@@wait_timeout, 28800) AS UNSIGNED), " +
	"net_read_timeout = CAST(GREATEST(@@net_read_timeout, 30) AS UNSIGNED), " +
	"net_write_timeout = CAST(GREATEST(@@net_write_timeout, 60) AS UNSIGNED)" +
	// MariaDB skips what is marked for MySQL 5.7 and later. On MySQL 8, max_error_count takes a privilege.
	"/*!50708 , max_execution_time = 0 */ " +
	"/*M!100101 , max_statement_time = 0, max_error_count = GREATEST(@@max_error_count, 64) */ " +
	"/*M!100300 , idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0, " +
	"idle_write_transaction_timeout = 0 */"

func (c *Conn) introduce(ctx context.Context) error {
	if err := c.Exec(ctx, PlainSession); err != nil {
		return err
	}
	// A fence on MariaDB makes new sessions read-only.
	if err := c.Exec(ctx, "SET SESSION TRANSACTION READ WRITE"); err != nil {
		return err
	}
	var version, identity string
	err := c.Scan(ctx, "SELECT @@version, CONCAT_WS(' ', @@hostname, @@port, @@datadir, @@server_id), CONNECTION_ID()",
		&version, &identity, &c.ID)
	c.Dialect.Version, c.Dialect.MariaDB = binlog.ParseVersion(version)
	if err == nil && !c.Dialect.MariaDB {
		err = c.Scan(ctx, "SELECT CONCAT_WS(' ', @@server_uuid, @@server_id)", &identity)
	}
	sum := sha256.Sum256([]byte(identity))
	c.Identity = hex.EncodeToString(sum[:12])
	return err
}

// Exec runs a statement.
func (c *Conn) Exec(ctx context.Context, statement string) error {
	_, err := c.Update(ctx, statement)
	return err
}

// Update runs a statement, and returns how many rows it changed.
func (c *Conn) Update(ctx context.Context, statement string) (changed int64, err error) {
	if err := Allowed(ctx); err != nil {
		return 0, classify(err)
	}
	if err := c.beginIfDue(ctx); err != nil {
		return 0, err
	}
	err = c.call(ctx, statement, func(ctx context.Context) error {
		result, err := c.conn.ExecContext(ctx, statement)
		if err == nil {
			changed, err = result.RowsAffected()
		}
		return classify(err)
	})
	return changed, err
}

// Scan runs a query that returns exactly one row.
func (c *Conn) Scan(ctx context.Context, query string, into ...any) error {
	return c.call(ctx, query, func(ctx context.Context) error {
		return classify(c.conn.QueryRowContext(ctx, query).Scan(into...))
	})
}

// Rows runs a query with a small result, and returns it as text. NULL is the empty string.
func (c *Conn) Rows(ctx context.Context, query string) (result [][]string, err error) {
	err = c.call(ctx, query, func(ctx context.Context) error {
		return c.Stream(ctx, query, func(values []sql.RawBytes) error {
			row := make([]string, len(values))
			for i, value := range values {
				row[i] = string(value)
			}
			result = append(result, row)
			return nil
		})
	})
	return result, err
}

// Stream runs a query and visits each row, whose values are valid only during the
// visit. NULL is nil. An error from visit is returned as it is.
func (c *Conn) Stream(ctx context.Context, query string, visit func([]sql.RawBytes) error) error {
	rows, err := c.conn.QueryContext(ctx, query)
	if err != nil {
		return classify(err)
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return classify(err)
	}
	values, targets := make([]sql.RawBytes, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return classify(err)
		}
		if err := visit(values); err != nil {
			return err
		}
	}
	return classify(rows.Err())
}

// Close ends the connection, which rolls back its transaction and frees its locks.
func (c *Conn) Close() {
	// Errors here only say that it had ended already.
	_ = c.conn.Close()
	_ = c.pool.Close()
}

// Literal spells text so that it reads the same under every sql_mode and client character set.
func Literal(text string) string { return "_utf8mb4 X'" + hex.EncodeToString([]byte(text)) + "'" }

// Qualified quotes the parts of a name, and joins them with dots.
func Qualified(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = sqltext.QuoteName(part)
	}
	return strings.Join(quoted, ".")
}

// LogStatus returns the file, the offset, and the databases that the server logs and leaves out. With no log, it has
// no row.
func (c *Conn) LogStatus(ctx context.Context) ([][]string, error) {
	if c.Dialect.MySQLSince(80200) {
		return c.Rows(ctx, "SHOW BINARY LOG STATUS")
	}
	return c.Rows(ctx, "SHOW MASTER STATUS")
}

// LogPosition returns where the server's binary log ends.
func (c *Conn) LogPosition(ctx context.Context) (stream.Position, error) {
	rows, err := c.LogStatus(ctx)
	if err != nil {
		return stream.Position{}, err
	}
	if len(rows) == 0 {
		return stream.Position{},
			errors.New("the server has no binary log; set log_bin in its settings, and restart it")
	}
	return stream.ParsePosition(rows[0][0] + ":" + rows[0][1])
}

// Quote spells text where the grammar allows no Literal. It holds under the empty sql_mode of a new Conn.
func Quote(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}
