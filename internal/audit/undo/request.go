// Package undo is what a user asks of an undo and is told of it: the request, the risks, and the comments with
// which its script begins. The engine writes the script.
package undo

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Request says what to reverse.
type Request struct {
	trail.Query
	// Accept names risks.
	Accept []string
	// SkipConflicts leaves out the rows that have changed again.
	SkipConflicts bool
	// Change narrows a transaction to the one change with that Fingerprint.
	Change string
	// AsOf is a Moment, after which nothing matches. Empty means now.
	AsOf string
	// Digest is the SHA-256, in hex, of a preview. With it, any other script is refused.
	Digest string
}

// Check refuses a request that is wrong, or that would reverse the whole trail for want of a filter.
func (r Request) Check() error {
	q := r.Query
	lists := slices.Concat(q.Sources, q.Tables, q.Ops, q.Accounts, q.ExceptAccounts, q.Keys, q.Profiles)
	if len(lists) == 0 && q.Transaction+q.Text+q.Since+q.Until == "" {
		return errors.New("say which changes to undo with at least one filter, " +
			"such as --table shop.orders --since 10m; " +
			"`audit search` shows what they match")
	}
	if _, err := ParseRisks(r.Accept); err != nil {
		return err
	}
	return q.Check()
}

// Fingerprint tells a change of a row from the others of its transaction. Those that share one have the same reversal.
func Fingerprint(r change.Record) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%s %q %q", r.Op, r.Database, r.Table)
	for _, row := range []change.Row{r.Before, r.After} {
		for _, field := range row {
			fmt.Fprintf(hash, " %q %t", field.Value, field.Null)
		}
	}
	return fmt.Sprintf("%.12x", hash.Sum(nil))
}

// Moment is how far the trails had come at some time.
type Moment struct {
	Time time.Time `json:"time"`
	// Ends has, by source, a place after all that its trail held.
	Ends map[string]trail.Place `json:"ends"`
	// Logs has, by source, where its archive ended.
	Logs map[string]stream.Position `json:"logs"`
}

// Encode words a moment for Request.AsOf.
func (m Moment) Encode() (string, error) {
	data, err := json.Marshal(m)
	return base64.RawURLEncoding.EncodeToString(data), err
}

// ParseMoment reads what Encode has written.
func ParseMoment(text string) (m Moment, err error) {
	if data, err := base64.RawURLEncoding.DecodeString(text); err != nil || json.Unmarshal(data, &m) != nil ||
		m.Logs == nil {
		return m, errors.New("the address is not one that a preview has given; open the preview again")
	}
	return m, nil
}
