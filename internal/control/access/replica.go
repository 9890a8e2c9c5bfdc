package access

import (
	"crypto/rand"
	"crypto/sha1"
	"errors"
	"fmt"
	"slices"
)

const (
	viaReplication = "replication"
	// longestReplicaName is the least that a server's CHANGE MASTER takes.
	longestReplicaName = 32
)

func (u User) checkReplica() error {
	switch {
	case len(u.Sources) != 1:
		return errors.New("a replica reads just one source; name it with --source")
	case u.PasswordHash != "":
		return errors.New("a replica cannot sign in to the console, and its password is made for it; give none")
	case len(u.Name) > longestReplicaName:
		return fmt.Errorf("a replica's name has at most %d characters", longestReplicaName)
	}
	return nil
}

// NewCredential returns a user's next secret, and what is to be stored of it. For a replica that is a password of 26
// letters and digits, with the two double hashes against which the replication protocol proves one.
func (u User) NewCredential(label string) (secret string, stored Token) {
	secret, stored = NewToken(label)
	if u.Role == Replica {
		secret = rand.Text()
		once := sha1.Sum([]byte(secret))
		twice := sha1.Sum(once[:])
		stored.Hash, stored.SHA1 = digest(string(digest(secret))), twice[:]
	}
	return secret, stored
}

// LogInReplica lets in a replica that proves one of its passwords. It is throttled and recorded as a sign-in is.
func (g *Gate) LogInReplica(name, address string, proves func(Token) bool) (Caller, Token, error) {
	users, _ := g.Users()
	caller := Caller{User: users[name], Via: viaReplication, Address: address}
	proven := slices.IndexFunc(caller.Tokens, proves)
	if err := g.attempt(caller, name, func() bool { return caller.Role == Replica && proven >= 0 }); err != nil {
		return Caller{}, Token{}, err
	}
	caller.credential = caller.Tokens[proven].ID
	return caller, caller.Tokens[proven], g.Log.Add(caller, caller.Sources[0], "logged in as a replica")
}
