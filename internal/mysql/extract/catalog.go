package extract

import (
	"bytes"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Catalog is all that a server holds, apart from rows. Definitions are bytes, as they
// are in the character set that they were written in, and can hold binary defaults.
type Catalog struct {
	// Position is where the log ended for the rows that a View shows. It has no epoch.
	Position stream.Position `json:"position"`
	// Time is the server's clock just after that.
	Time time.Time `json:"time"`
	// ReadFrom and ReadTo are where the log ended before and after the definitions were read.
	// Those are Position's only if there is no DDL in between.
	ReadFrom stream.Position `json:"read_from"`
	ReadTo   stream.Position `json:"read_to"`
	Server   sqltext.Dialect `json:"server"`

	Databases []Database `json:"databases"`
	Tables    []Table    `json:"tables"`
	// Objects has the triggers of a table in the order in which they fire.
	Objects  []Object `json:"objects"`
	Accounts Accounts `json:"accounts"`
	Access   Access   `json:"access,omitzero"`
	// Providers are the tables that the provider of a managed server keeps there, and that are left out.
	Providers []change.TableName `json:"providers,omitempty"`
	// ServerObjects and Stopwords are read along with the accounts.
	ServerObjects ServerObjects `json:"server_objects,omitzero"`
	Stopwords     Stopwords     `json:"stopwords,omitzero"`
	// Exact says that the definitions have been corrected where the server prints them with loss.
	Exact bool `json:"exact,omitempty"`
}

// Database is a schema.
type Database struct {
	Name      string `json:"name"`
	Create    []byte `json:"create"`
	Collation string `json:"collation"`
}

// Table is a table or a sequence.
type Table struct {
	Name   change.TableName `json:"name"`
	Create []byte           `json:"create"`
	// TimeZone is the one that Create is written in, unless that is UTC.
	TimeZone string `json:"time_zone,omitempty"`
	// Columns leaves out the virtual ones. Those after the first Written are stored generated ones.
	Columns []Column `json:"columns"`
	Written int      `json:"written"`
	// WithStored says that its dumped rows have all of Columns, and not only the Written ones.
	WithStored bool `json:"with_stored,omitempty"`
	// Key lists the columns of an index that tells rows apart, and Index names it.
	Key   []int  `json:"key,omitempty"`
	Index string `json:"index,omitempty"`

	// Unversioned says that a transaction does not see it as it was when it began.
	Unversioned bool `json:"unversioned,omitempty"`
	// Copied says that its rows were read along with the definitions, so that later DDL cannot alter them.
	Copied bool `json:"-"`
	// History marks a system-versioned table, whose old rows are read too.
	History  bool `json:"history,omitempty"`
	Sequence bool `json:"sequence,omitempty"`
	// NoRows marks one that the agent's filter leaves out, or whose engine keeps its rows elsewhere.
	NoRows bool `json:"no_rows,omitempty"`
	// Engine is in upper case. An earlier release did not note it.
	Engine string `json:"engine,omitempty"`
	// Unreadable is the server's error for a table that it cannot read, which has NoRows.
	Unreadable string `json:"unreadable,omitempty"`
	// Discarded says that the cause is DISCARD TABLESPACE, and Guessed that Create has only columns and keys.
	Discarded bool `json:"discarded,omitempty"`
	Guessed   bool `json:"guessed,omitempty"`

	// Rows and Bytes are the server's estimates.
	Rows  int64 `json:"rows"`
	Bytes int64 `json:"bytes"`
}

// Column is what it takes to read a column exactly.
type Column struct {
	Name      string `json:"name"`
	Type      string `json:"type"`
	Charset   string `json:"charset,omitempty"`
	Collation string `json:"collation,omitempty"`
	// readAs, unless it is empty, is selected in its place.
	readAs string
}

// Object is a view, trigger, event or routine, with the settings that it was created under.
type Object struct {
	// Kind is the word that DROP takes.
	Kind   string           `json:"kind"`
	Name   change.TableName `json:"name"`
	Create []byte           `json:"create"`
	// On is the table of a trigger.
	On string `json:"on,omitempty"`
	// Broken marks a view that the server itself cannot use.
	Broken bool `json:"broken,omitempty"`
	// Unreadable is the server's error for one that it cannot print. Create is then a StandIn.
	Unreadable string `json:"unreadable,omitempty"`

	SQLMode           string `json:"sql_mode,omitempty"`
	TimeZone          string `json:"time_zone,omitempty"`
	Charset           string `json:"charset"`
	Collation         string `json:"collation"`
	DatabaseCollation string `json:"database_collation,omitempty"`
	// SystemZone is what an event's TimeZone means, where that is SYSTEM. Earlier releases did not read it.
	SystemZone *engine.Zone `json:"system_zone,omitempty"`
}

// Account is a user or a role. A role of MariaDB's has no host.
type Account struct {
	User   string   `json:"user"`
	Host   string   `json:"host"`
	Role   bool     `json:"role,omitempty"`
	Create []byte   `json:"create,omitempty"`
	Grants [][]byte `json:"grants"`
	// SecondPassword is the hash of the one that MySQL has retained.
	SecondPassword []byte `json:"second_password,omitempty"`
}

func (a Account) String() string {
	if a.Role {
		return a.User
	}
	return a.User + "@" + a.Host
}

// Dumped returns the columns that the table's dumped rows have.
func (t Table) Dumped() []Column {
	if t.WithStored {
		return t.Columns
	}
	return t.Columns[:t.Written]
}

// Quoted spells the account's name.
func (a Account) Quoted() string {
	switch {
	case a.Role && a.User == "PUBLIC":
		return a.User
	case a.Role:
		return sqltext.QuoteName(a.User)
	}
	return sqltext.QuoteName(a.User) + "@" + sqltext.QuoteName(a.Host)
}

// Parents lists the tables that t's foreign keys refer to.
func (t Table) Parents(server sqltext.Dialect) (parents []change.TableName) {
	if !bytes.Contains(t.Create, []byte("REFERENCES")) {
		return nil
	}
	for p := sqltext.NewParser(string(t.Create), server); p.Kind != sqltext.End; p.Next() {
		if p.Accept("REFERENCES") {
			parent, _ := p.TableName(t.Name.Database)
			parents = append(parents, parent)
		}
	}
	return parents
}

// InEpoch gives the catalog's positions their epoch.
func (c *Catalog) InEpoch(epoch uint32) {
	c.Position.Epoch, c.ReadFrom.Epoch, c.ReadTo.Epoch = epoch, epoch, epoch
}

// Within reports whether a copy that keeps scope has the object.
func (o Object) Within(scope change.Scope) bool {
	switch o.Kind {
	case "VIEW":
		return scope.Keeps(o.Name)
	case "TRIGGER":
		return scope.Keeps(change.TableName{Database: o.Name.Database, Table: o.On})
	}
	return scope.KeepsRoutine(o.Name)
}

// MayDependOnZone reports whether a stored generated column that was not dumped is computed from a TIMESTAMP.
func (t Table) MayDependOnZone() bool {
	for _, stored := range t.Columns[len(t.Dumped()):] {
		_, definition, _ := bytes.Cut(t.Create, []byte("\n  "+sqltext.QuoteName(stored.Name)+" "))
		definition, _, _ = bytes.Cut(definition, []byte("\n"))
		for _, c := range t.Columns {
			if c.Type == "timestamp" && bytes.Contains(definition, []byte(sqltext.QuoteName(c.Name))) {
				return !t.NoRows
			}
		}
	}
	return false
}
