// Package rules holds auditors' profiles, and decides from them what a trail keeps,
// hides and sends.
//
// Invariant: a decision depends on the record, its place, the history of the profiles, the
// lineage of the columns and the time of day alone.
// So a trail can be rebuilt, or checked, from the archive.
package rules

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// Profile is one auditor's rules on one subject.
type Profile struct {
	Name  string `json:"name"`
	Rules []Rule `json:"rules"`
}

// Rule wants the records that all of its lists match. An empty list matches everything.
type Rule struct {
	Sources        []string `json:"source,omitempty"`
	Tables         []string `json:"tables,omitempty"`
	Ops            []string `json:"ops,omitempty"`
	Accounts       []string `json:"accounts,omitempty"`
	ExceptAccounts []string `json:"except_accounts,omitempty"`
	// Mask has the columns to hide, as COLUMN, TABLE.COLUMN or DB.TABLE.COLUMN.
	Mask []string `json:"mask,omitempty"`
	// Alert has the URLs of receivers.
	Alert    []string `json:"alert,omitempty"`
	AlertPer AlertPer `json:"alert_per,omitempty"`
	// Since is zero for a rule that holds from when it was made.
	Since time.Time `json:"since,omitzero"`
	// SinceAge is the age that Since was given as, if it was.
	SinceAge string `json:"since_age,omitempty"`
	// KeepSeconds is zero for a rule that keeps for good, or not at all.
	KeepSeconds float64 `json:"keep_seconds,omitempty"`
	Keep        Keep    `json:"keep,omitempty"`
}

func (r Rule) keep() time.Duration { return time.Duration(r.KeepSeconds * float64(time.Second)) }

// Everything is the profile of a new mirror.
func Everything(keep time.Duration) Profile {
	return Profile{Name: "everything", Rules: []Rule{{KeepSeconds: keep.Seconds()}}}
}

// namePattern is compiled on demand, as its Unicode classes would slow the start of every command.
var namePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN][\pL\pM\pN _.-]{0,63}$`) })

// CheckName refuses a name for a profile or a window that would not do in a URL or a command line.
func CheckName(name string) error {
	if !namePattern().MatchString(name) {
		return fmt.Errorf("%q will not do as a name; use up to 64 letters, digits, spaces, '-', '_' and '.', "+
			"beginning with a letter or digit", name)
	}
	return nil
}

// Succeed returns the profile as the next version of another.
func (p Profile) Succeed(earlier Profile) (_ Profile, err error) {
	p.Rules = slices.Clone(p.Rules)
	for i, r := range p.Rules {
		if p.Rules[i], err = r.Succeed(earlier.Rules...); err != nil {
			return p, fmt.Errorf("rule %d: %w", i+1, err)
		}
	}
	return p, nil
}

// Succeed returns a rule as it is to be stored, in the place of some earlier ones. An age counts from when it was
// first applied, or else each application would purge what has grown older than it.
func (r Rule) Succeed(earlier ...Rule) (_ Rule, err error) {
	if i := slices.IndexFunc(earlier, func(e Rule) bool {
		return e.SinceAge != "" && e.SinceAge == r.SinceAge
	}); i >= 0 {
		r.Since = earlier[i].Since
	}
	r.Alert = SplitReceivers(r.Alert)
	for i, text := range r.Alert {
		if r.Alert[i], err = settleReceiver(text, earlier); err != nil {
			return r, fmt.Errorf("alert: %w", err)
		}
	}
	if r.AlertPer == PerChange || r.AlertPer == PerTransaction && len(r.Alert) == 0 {
		r.AlertPer = ""
	}
	return r.settleKeep(earlier), nil
}

var errNoRules = errors.New("the profile has no rules; add one, or remove the profile with `afterimage profile delete`")

// Check says what is wrong with a profile.
func (p Profile) Check() error {
	if err := CheckName(p.Name); err != nil {
		return err
	}
	if len(p.Rules) == 0 {
		return errNoRules
	}
	for i, r := range p.Rules {
		if _, err := r.compile(); err != nil {
			return fmt.Errorf("rule %d: %w", i+1, err)
		}
		if r.Keep == KeepNone && len(r.Mask)+len(r.Alert) == 0 {
			return fmt.Errorf("rule %d: with keep none it does nothing; give it a mask or an alert, or remove it", i+1)
		}
	}
	return nil
}

// rule is a Rule that has been checked.
type rule struct {
	Rule
	tables           []change.Pattern
	databases        change.Scope
	accounts, except []change.AccountPattern
	masks            []mask
	// sql is set in a rule that is held against records.
	sql engine.SQL
}

// longestKeep is well within what a time.Duration holds.
const longestKeep = 200 * 365 * 24 * time.Hour

func (r Rule) compile() (c rule, err error) {
	c.Rule = r
	if c.tables, err = change.ParsePatterns(r.Tables); err != nil {
		return c, fmt.Errorf("tables: %w", err)
	}
	c.databases, _ = change.ParseScope(r.Tables, nil) // They have just been read.
	for _, op := range r.Ops {
		if !slices.Contains(change.Ops, change.Op(op)) {
			return c, fmt.Errorf("ops: there is no operation %q; choose from %v", op, change.Ops)
		}
	}
	if c.accounts, err = change.ParseAccounts(r.Accounts); err != nil {
		return c, fmt.Errorf("accounts: %w", err)
	}
	if c.except, err = change.ParseAccounts(r.ExceptAccounts); err != nil {
		return c, fmt.Errorf("except_accounts: %w", err)
	}
	if c.masks, err = parseMasks(r.Mask); err != nil {
		return c, fmt.Errorf("mask: %w", err)
	}
	if len(r.Alert) > 0 && slices.Contains(r.Ops, string(change.Admin)) {
		return c, errors.New("alerts are sent for changes to a source, and not for admin records; " +
			"follow those with `afterimage audit search --op admin --follow`")
	}
	if !slices.Contains([]AlertPer{"", PerChange, PerTransaction}, r.AlertPer) {
		return c, errors.New("alert_per: write change or transaction")
	}
	for _, text := range r.Alert {
		if _, err := receiver.Parse(text); err != nil {
			return c, fmt.Errorf("alert: %w", err)
		}
	}
	return c, r.checkKeep()
}
