// Package access knows who is calling a mirror, what they may do, and what they have looked at.
//
// Invariant: no password or token is stored, only its hash, and a right that is not listed for a role is refused.
package access

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// Role is a user's job.
type Role string

// The roles.
const (
	Admin    Role = "admin"
	Operator Role = "operator"
	Auditor  Role = "auditor"
	// Monitor is for a program that reads metrics.
	Monitor Role = "monitor"
	// Replica reads one source's binary log, unmasked, over the replication protocol. It has no right at all.
	Replica Role = "replica"
	// None is left to a provider's user who is no longer known to be in a group that has a role.
	None Role = "none"
)

// WithArticle words the role as in "eve is an auditor".
func (r Role) WithArticle() string {
	switch r {
	case Admin, Operator, Auditor:
		return "an " + string(r)
	case None:
		return "without a role"
	}
	return "a " + string(r)
}

// Right is what a route asks of its caller.
type Right string

// The rights.
const (
	// Watch shows the health and the table definitions of sources, and no row.
	Watch Right = "watch"
	// Operate acts on a source's servers.
	Operate Right = "operate"
	// Read reads rows: those in the trail, and the SQL that recovers them. A grant opens it.
	Read Right = "read"
	// Copy restores a source's data into a server that the caller names. A grant opens it.
	Copy Right = "copy"
	// Audit decides what the trail keeps, checks it, and gives grants.
	Audit Right = "audit"
	// Administer covers users, sources, and the archive's files.
	Administer Right = "administer"
)

var holders = map[Right][]Role{
	Watch: {Admin, Operator, Auditor, Monitor}, Operate: {Admin, Operator}, Audit: {Admin, Auditor},
	Read: {Admin, Auditor}, Copy: {Admin}, Administer: {Admin},
}

// Holders returns the roles that have a right.
func (r Right) Holders() []Role { return holders[r] }

// Grantable reports whether an operator has the right under a Grant.
func (r Right) Grantable() bool { return r == Read || r == Copy }

// User is a person or a program that may call the mirror.
type User struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Sources limits an auditor. Without any, it is all of them. A replica has just one.
	Sources []string `json:"sources,omitempty"`
	// PasswordHash is empty for one who has only tokens.
	PasswordHash string `json:"password_hash,omitempty"`
	// PasswordChanges counts them. A session or a link ends with the next.
	PasswordChanges int     `json:"password_changes,omitempty"`
	Tokens          []Token `json:"tokens,omitempty"`
	// Identity is nil for the mirror's own users.
	Identity *Identity `json:"identity,omitempty"`
	// Grants have commands of their own. Some may have expired.
	Grants Grants `json:"-"`
}

// Rights words the role and the sources.
func (u User) Rights() string {
	if len(u.Sources) == 0 {
		return "the role " + string(u.Role)
	}
	return fmt.Sprintf("the role %s for %s", u.Role, strings.Join(u.Sources, ", "))
}

// SetPassword takes a hash, or none.
func (u *User) SetPassword(hash string) {
	if hash != u.PasswordHash {
		u.PasswordHash = hash
		u.PasswordChanges++
	}
}

// Token is what is stored of an API token, or of a replica's password.
type Token struct {
	ID      string    `json:"id"`
	Label   string    `json:"label,omitempty"`
	Hash    []byte    `json:"hash"`
	Created time.Time `json:"created"`
	// SHA1 is a second hash of a replica's password.
	SHA1 []byte `json:"sha1,omitempty"`
	// SignIn is the one with which the token of a provider's user ends.
	SignIn string `json:"sign_in,omitempty"`
}

// BuiltIn is the name of whoever holds the token in the data folder.
const BuiltIn = "admin.token"

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$`)

// Check says what is wrong with a user.
func (u User) Check() error {
	switch {
	case !namePattern.MatchString(u.Name) || strings.EqualFold(u.Name, BuiltIn):
		return fmt.Errorf("%q cannot name a user; use up to 64 letters, digits, '-', '_', '@' and '.', "+
			"beginning with a letter or digit", u.Name)
	case u.Role == Replica:
		return u.checkReplica()
	case !slices.Contains(Watch.Holders(), u.Role):
		return fmt.Errorf("there is no role %q; choose admin, operator, auditor, monitor or replica", u.Role)
	case len(u.Sources) > 0 && u.Role != Auditor:
		return errors.New("only an auditor can be limited to some sources; name none, or choose that role")
	}
	return nil
}

// Caller is a user who has proved it.
type Caller struct {
	User
	// Via is token, password, link or sso, and Address is where the call came from.
	Via, Address string
	// credential is the id of the token or the sign-in, or the hash of the password, with which the proof ends.
	credential string
}

// May reports whether the caller has a right, if only on some sources.
func (c Caller) May(right Right) bool { return c.MayOn(right, anySource) }

// MayOn reports whether the caller has a right on a source that they see.
func (c Caller) MayOn(right Right, source string) bool {
	return slices.Contains(right.Holders(), c.Role) || c.NeedsGrant() && right.Grantable() && c.Grants.open(source)
}

// Sees reports whether a source exists for the caller.
func (c Caller) Sees(source string) bool {
	return len(c.Sources) == 0 || slices.Contains(c.Sources, source)
}

// Actor is the caller as a record names it. It is zero for the mirror itself.
func (c Caller) Actor() change.Actor {
	return change.Actor{Account: c.Name, Host: c.Address, Evidence: c.Via}
}

// Discreet hides the values in a message from all but an admin. An auditor's masks would not cover them.
func (c Caller) Discreet(message string) string {
	if c.May(Administer) {
		return message
	}
	return change.Redact(message)
}

type callerKey struct{}

// Of returns who a context works for. For the mirror's own work that is a zero Caller, which sees all and has no right.
func Of(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}
