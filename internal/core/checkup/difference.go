package checkup

import (
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// Difference is one way in which the standby is not the source.
type Difference struct {
	// Kind is database, table, view, trigger, event, a kind of routine, account or role. For a tablespace or the like,
	// which lies outside the databases, Database has its name.
	Kind string `json:"kind"`
	change.TableName
	// Account is set in place of TableName for an account or a role, as in "app@%".
	Account string `json:"account,omitempty"`
	// Key is set if it is about one row, as in "id=7".
	Key     string  `json:"key,omitempty"`
	Problem Problem `json:"problem"`
	Detail  string  `json:"detail,omitempty"`
	// WholeRow says that the table has no key, so that Key holds all of the row's values.
	WholeRow   bool    `json:"-"`
	KeyColumns Columns `json:"-"`
}

// HiddenKey stands for one that its reader may not see.
const HiddenKey = "‹hidden›"

// NamesRow reports whether it has a key that has not been hidden.
func (d Difference) NamesRow() bool { return d.Key != "" && d.Key != HiddenKey }

// Columns is a list of names that can be compared with ==. No name holds a zero byte.
type Columns string

// ColumnsNamed makes one.
func ColumnsNamed(names []string) Columns { return Columns(strings.Join(names, "\x00")) }

// Names is the reverse of ColumnsNamed.
func (c Columns) Names() []string { return strings.Split(string(c), "\x00") }

func (d Difference) String() string {
	if d.Key != "" {
		return d.TableName.String() + " " + d.Key + ": " + d.Finding()
	}
	return d.Subject() + ": " + d.Finding()
}

// Subject names the object that it is in.
func (d Difference) Subject() string {
	return d.Kind + " " + strings.TrimSuffix(d.TableName.String(), ".") + d.Account
}

// Finding words its problem.
func (d Difference) Finding() string {
	switch {
	case d.Problem == Missing:
		return "missing from the standby"
	case d.Problem == Extra:
		return "only on the standby"
	case d.Problem == More, d.Problem == Unreadable:
		return d.Detail
	case d.Detail != "":
		return "differs on the standby: " + d.Detail
	}
	return "differs on the standby"
}

// Problem is what is wrong on the standby.
type Problem string

// The problems.
const (
	Missing Problem = "missing"
	Extra   Problem = "extra"
	Changed Problem = "changed"
	// More stands for rows that differ, and are too many to list.
	More Problem = "more"
	// Unreadable is a table that the source cannot read, so that nothing vouches for the standby's.
	Unreadable Problem = "unreadable"
)
