package binlog

import (
	"errors"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/charset"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Query is a statement that was logged as text.
type Query struct {
	// Text is in the client's character set.
	Text    string
	Dialect sqltext.Dialect
	// Database is the session's default. For a statement about a database, it is that
	// one instead, which may not exist.
	Database string
	ThreadID uint32
	// ErrorCode is how the statement failed, after it had changed a non-transactional table.
	ErrorCode uint16
	// ThreadSpecific says that it used a temporary table or the connection's id.
	ThreadSpecific bool
	Session        Session
	// Load is set for LOAD DATA.
	Load *Load
}

// Load ties a LOAD DATA statement to the file that came before it in the log.
type Load struct {
	FileID uint32
	// From and To bound the text from after LOAD DATA through INTO, which names the file.
	From, To int
	Replace  bool
	Ignore   bool
}

// Class returns the kind of the statement.
func (q *Query) Class() sqltext.Class { return sqltext.Classify(q.Text, q.Dialect) }

// Summary returns what the statement does and names.
func (q *Query) Summary() sqltext.Summary { return sqltext.Summarize(q.Text, q.Dialect, q.Database) }

// Defines reports whether it is DDL or an account statement.
func (q *Query) Defines() bool {
	class := q.Class()
	return class == sqltext.Definition || class == sqltext.Account
}

// OnlyConcerns reports whether all that the statement names lies in one database.
func (q *Query) OnlyConcerns(database string) bool {
	if q.Database != database && !strings.Contains(q.Text, database) {
		return false
	}
	summary := q.Summary()
	if len(summary.Tables) == 0 {
		return summary.Class == sqltext.Definition && summary.Object != "" && summary.Database == database
	}
	return summary.Class != sqltext.Account &&
		!slices.ContainsFunc(summary.Tables, func(t change.TableName) bool { return t.Database != database })
}

// Readable returns the text in UTF-8, and the dialect to read that with.
func (q *Query) Readable() (string, sqltext.Dialect) {
	dialect := q.Dialect
	dialect.Charset = ""
	return charset.Readable(q.Dialect.Charset, []byte(q.Text)), dialect
}

// Query parses a QueryEvent or an ExecuteLoadEvent.
func (e Event) Query() (Query, error) {
	c := Cursor{Rest: e.Body}
	q, status := e.queryParts(&c)
	q.Text = string(c.Rest)
	if c.Err != nil {
		return q, e.damaged(c.Err)
	}
	if q.Load != nil && (q.Load.From > q.Load.To || q.Load.To > len(q.Text)) {
		return q, e.damaged(errors.New("its file name lies outside its text"))
	}
	q.Session.Seconds = e.Timestamp
	err := q.Session.parse(status, e.Format)
	q.Dialect = e.Format.Dialect()
	q.Dialect.SQLMode = q.Session.SQLMode
	q.Dialect.Charset, _ = charset.ByCollation(q.Session.ClientCharset)
	return q, e.damaged(err)
}

// Dialect returns the server's dialect under default settings.
func (f *Format) Dialect() sqltext.Dialect {
	return sqltext.Dialect{MariaDB: f.MariaDB, Version: f.Version}
}

// queryParts reads all that precedes the text.
func (e Event) queryParts(c *Cursor) (q Query, status []byte) {
	fixed := Cursor{Rest: c.Take(e.Format.postHeader(e.Type))}
	q.ThreadID = uint32(fixed.Uint(4))
	fixed.Take(4) // How long it ran.
	databaseLength := fixed.Int(1)
	q.ErrorCode = uint16(fixed.Uint(2))
	status = c.Take(fixed.Int(2))
	if e.Type == ExecuteLoadEvent {
		q.Load = &Load{FileID: uint32(fixed.Uint(4)), From: fixed.Int(4), To: fixed.Int(4)}
		onDuplicate := fixed.Uint(1)
		q.Load.Ignore, q.Load.Replace = onDuplicate == 1, onDuplicate == 2
	}
	q.Database = string(c.Take(databaseLength))
	c.Take(1)
	q.ThreadSpecific = e.Flags&flagThreadSpecific != 0
	c.Err = errors.Join(c.Err, fixed.Err)
	return q, status
}

// FileBlock parses a BeginLoadEvent, AppendBlockEvent or DeleteFileEvent.
func (e Event) FileBlock() (fileID uint32, data []byte, err error) {
	c := Cursor{Rest: e.Body}
	fileID = uint32(c.Uint(4))
	return fileID, c.Rest, e.damaged(c.Err)
}

// IsBegin reports whether the event is a plain BEGIN, at a fraction of the cost of Query.
func (e Event) IsBegin() bool {
	if e.Type != QueryEvent {
		return false
	}
	c := Cursor{Rest: e.Body}
	e.queryParts(&c)
	return string(c.Rest) == "BEGIN"
}
