package sso

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
)

// Attempt is the secret of a sign-in that is under way. Only its browser keeps it, so any node can finish it.
type Attempt string

// NewAttempt returns one that nobody can guess.
func NewAttempt() Attempt { return Attempt(rand.Text() + rand.Text()) }

func (a Attempt) derive(purpose string) string {
	sum := sha256.Sum256([]byte(purpose + " " + string(a)))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// State is what the provider hands back with its answer.
func (a Attempt) State() string    { return a.derive("state") }
func (a Attempt) nonce() string    { return a.derive("nonce") }
func (a Attempt) verifier() string { return a.derive("verifier") }
