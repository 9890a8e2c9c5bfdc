package trail

import (
	"errors"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// accountFilter matches the records of some accounts. With no patterns, it matches all.
type accountFilter struct {
	patterns []change.AccountPattern
	// unknown also matches the changes whose account is not known.
	unknown bool
}

func parseAccounts(texts []string) (a accountFilter, err error) {
	var names []string
	for _, text := range texts {
		listed := len(names)
		for _, name := range accountsIn(text) {
			names, a.unknown = append(names, name), a.unknown || strings.EqualFold(name, change.Nobody.Evidence)
		}
		// A name may really hold a comma or a space.
		if len(names) == listed || text != names[listed] {
			names = append(names, text)
		}
	}
	a.patterns, err = change.ParseAccounts(names)
	return a, err
}

// accountsIn takes a list apart, and drops the spaces around its parts.
func accountsIn(text string) (names []string) {
	for _, item := range splitUnquoted(text, ',') {
		parts := splitUnquoted(item, '@')
		for i := range parts {
			parts[i] = strings.TrimSpace(parts[i])
		}
		if name := strings.Join(parts, "@"); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// parseExcepted reads the accounts to leave out. A change that has none may be anyone's, so it always stays.
func parseExcepted(texts []string) ([]change.AccountPattern, error) {
	a, err := parseAccounts(texts)
	if a.unknown {
		return nil, errors.New("it never hides a change with no known account; for those that have one, " +
			"give the account '*'")
	}
	return a.patterns, err
}

func (a accountFilter) match(r change.Record) bool {
	return len(a.patterns) == 0 || a.unknown && r.Actor.Account == "" && r.Op != change.Admin ||
		r.Actor.MatchesAny(a.patterns)
}

// HidesUnnamed reports whether the query leaves out the changes whose account is not known.
func (q Query) HidesUnnamed() bool {
	accounts, _ := parseAccounts(q.Accounts) // Compile refuses what it cannot read.
	return len(accounts.patterns) > 0 && !accounts.unknown
}

// PresumesUnnamed reports whether the query takes changes that may be by an excepted account, without asking for them.
func (q Query) PresumesUnnamed() bool { return len(q.ExceptAccounts) > 0 && len(q.Accounts) == 0 }
