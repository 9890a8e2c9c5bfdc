package access

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/text/unicode/norm"
)

const (
	passwordCost     = 12
	shortestPassword = 10
	longestPassword  = 72 // In bytes: bcrypt reads no more.
)

// NewSecret returns an API token.
func NewSecret() string { return "ait1_" + rand.Text() + rand.Text() }

// NewToken returns an API token, and what is to be stored of it.
func NewToken(label string) (secret string, stored Token) {
	secret = NewSecret()
	return secret, Token{
		ID: strings.ToLower(rand.Text()[:8]), Label: label, Hash: digest(secret),
		Created: time.Now().UTC().Truncate(time.Second),
	}
}

func digest(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// HashPassword refuses one that is too short or too long.
func HashPassword(password string) (string, error) {
	// A terminal and a browser may spell the same accent differently.
	password = norm.NFC.String(password)
	if utf8.RuneCountInString(password) < shortestPassword {
		return "", fmt.Errorf("a password must have at least %d characters", shortestPassword)
	}
	if len(password) > longestPassword {
		return "", fmt.Errorf("a password must have at most %d bytes, and this one has %d; "+
			"a character outside ASCII takes two to four", longestPassword, len(password))
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), passwordCost)
	return string(hash), err
}

// decoy makes a name that has no password take as long to refuse as one that has.
var decoy = sync.OnceValue(func() string {
	hash, _ := HashPassword(rand.Text()) // Its length is right.
	return hash
})

func isPassword(hash, password string) bool {
	password = norm.NFC.String(password)
	if hash == "" {
		hash = decoy()
	}
	return bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil && len(password) <= longestPassword
}
