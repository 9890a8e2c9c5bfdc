// Package change describes what was done to a database, in terms that name
// nothing of the engine it was done on.
//
// Invariant: every string in a Record is valid UTF-8, with secrets already masked.
package change

import (
	"fmt"
	"strings"
	"time"
)

// Op is the kind of a change.
type Op string

// The kinds of change.
const (
	Insert    Op = "insert"
	Update    Op = "update"
	Delete    Op = "delete"
	Statement Op = "statement" // a change of data that was logged as SQL
	DDL       Op = "ddl"
	Account   Op = "account" // users and grants
	Admin     Op = "admin"   // something done to the mirror itself
	Unknown   Op = "unknown" // something in the log that could not be read
)

// Ops lists every Op.
var Ops = []Op{Insert, Update, Delete, Statement, DDL, Account, Admin, Unknown}

// Record is one change.
type Record struct {
	Source string `json:"source,omitempty"`
	// Position is where the change's transaction begins in the log.
	Position string `json:"position"`
	// Epoch tells that from the same position of another log. It is zero outside an archive.
	Epoch uint32 `json:"epoch,omitempty"`
	// OtherEpochs says that the source has more than one. It is not stored.
	OtherEpochs bool      `json:"-"`
	GTID        string    `json:"gtid,omitempty"`
	Time        time.Time `json:"time"`
	// ReadAt is when the agent read the transaction. Unlike Time, no session can set it.
	ReadAt time.Time `json:"read_at,omitzero"`
	// Skewed says that Time is far from ReadAt.
	Skewed   bool   `json:"skewed,omitempty"`
	Op       Op     `json:"op"`
	Database string `json:"database,omitempty"`
	Table    string `json:"table,omitempty"`
	// Key names the columns of the table's primary key.
	Key    []string `json:"key,omitempty"`
	Before Row      `json:"before,omitzero"`
	After  Row      `json:"after,omitzero"`
	// Edits stand in for a document whose new value the log does not hold whole.
	Edits []Edit `json:"edits,omitempty"`
	SQL   string `json:"sql,omitempty"`
	// Tables are all the tables that a statement names.
	Tables []TableName `json:"tables,omitempty"`
	// Renames are the steps in which a statement gave tables other names.
	Renames []Rename `json:"renames,omitempty"`
	// Written are all the tables whose rows the same statement logged. It is not stored.
	Written []TableName `json:"-"`
	// Context holds the session's settings and variables that a statement ran with.
	Context Row `json:"context,omitzero"`
	// Cascades are tables whose rows may have changed too, with nothing logged.
	Cascades []TableName `json:"cascades,omitempty"`
	// Derived says that the log lacks the change, which has been worked out from a foreign key. It is not stored.
	Derived bool `json:"derived,omitempty"`
	// Unresolved says that the table's definition is unknown, so columns are numbered.
	Unresolved bool `json:"unresolved,omitempty"`
	// Masked names the columns whose values a rule hides.
	Masked []string `json:"masked,omitempty"`
	// Erased says what an erasure has taken out.
	Erased Erased `json:"erased,omitempty"`
	// CopyOf names the table, as DB.TABLE, of which an online schema change was making a copy that has been found
	// true. It is not stored.
	CopyOf string `json:"copy_of,omitempty"`
	// Reviews are those of its transaction, oldest first. They are not stored with it.
	Reviews []Review `json:"reviews,omitempty"`
	// Note says what else a reader must know to read the record rightly.
	Note  string `json:"note,omitempty"`
	Actor Actor  `json:"actor"`
}

// CutMark ends the SQL of a row if it is only the beginning of what an earlier row has whole.
const CutMark = "…"

// Erased is how much of a record is gone for good.
type Erased string

// What an erasure can take.
const (
	// ErasedRow is all values of the row, and those in its statement.
	ErasedRow Erased = "row"
	// ErasedStatement is only those in the statement, which has some of an erased row.
	ErasedStatement Erased = "statement"
)

// longestSkew allows for clocks that differ, and for an agent that is a little behind.
const longestSkew = 5 * time.Minute

// SetReadAt sets ReadAt and Skewed.
func (r *Record) SetReadAt(at time.Time) {
	r.ReadAt, r.Skewed = at, at.Sub(r.Time).Abs() > longestSkew
}

// InEpoch returns the long form of a position. An epoch of zero, or no position, leaves it as it is.
func InEpoch(epoch uint32, position string) string {
	if epoch == 0 || position == "" {
		return position
	}
	return fmt.Sprintf("epoch-%d/%s", epoch, position)
}

// LongPosition names the record's place for good, whatever epochs follow.
func (r Record) LongPosition() string { return InEpoch(r.Epoch, r.Position) }

// ShownPosition is LongPosition, or Position alone where that is enough.
func (r Record) ShownPosition() string {
	if r.Epoch > 1 || r.OtherEpochs {
		return r.LongPosition()
	}
	return r.Position
}

// IsRow reports whether the record is of one row.
func (r Record) IsRow() bool { return r.Op == Insert || r.Op == Update || r.Op == Delete }

// Repeats reports whether the record's SQL is another, or is cut from it.
func (r Record) Repeats(sql string) bool {
	beginning, cut := strings.CutSuffix(r.SQL, CutMark)
	return r.SQL == sql || cut && strings.HasPrefix(sql, beginning)
}

// Review is an auditor's word that they have looked at a transaction.
type Review struct {
	By      string    `json:"by"`
	Time    time.Time `json:"time"`
	Ticket  string    `json:"ticket,omitempty"`
	Comment string    `json:"comment,omitempty"`
}

// Remarks words the ticket and the comment.
func (r Review) Remarks() string {
	if r.Ticket == "" {
		return r.Comment
	}
	return strings.TrimSuffix("ticket "+r.Ticket+", "+r.Comment, ", ")
}

func (r Review) String() string {
	return fmt.Sprintf("reviewed by %s on %s UTC: %s", r.By, r.Time.UTC().Format(time.DateTime), r.Remarks())
}

// Rename is one step of a statement that renames tables.
type Rename struct {
	From TableName `json:"from"`
	To   TableName `json:"to"`
}

// TableName names a table.
type TableName struct {
	Database string `json:"database"`
	Table    string `json:"table"`
}

func (n TableName) String() string { return n.Database + "." + n.Table }

// Printable returns the name with any bytes that are not UTF-8 replaced.
func (n TableName) Printable() TableName {
	return TableName{Database: strings.ToValidUTF8(n.Database, "\uFFFD"), Table: strings.ToValidUTF8(n.Table, "\uFFFD")}
}

// Edit is one step in the change of a JSON document.
type Edit struct {
	Column string `json:"column"`
	Op     string `json:"op"` // replace, insert or remove
	Path   string `json:"path"`
	Value  string `json:"value,omitempty"` // JSON text
}
