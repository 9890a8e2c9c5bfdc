package control

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
)

// AllowlistChange changes where alerts may go. An allowance takes the place of an earlier one for the same place.
type AllowlistChange struct {
	Allow  []receiver.Allowance `json:"allow,omitempty"`
	Revoke string               `json:"revoke,omitempty"`
}

func (s *State) changeAllowlist(c AllowlistChange) {
	kept := slices.DeleteFunc(slices.Clone(s.Allowlist), func(a receiver.Allowance) bool {
		replaces := func(next receiver.Allowance) bool { return next.Place == a.Place }
		return a.Place == c.Revoke || slices.ContainsFunc(c.Allow, replaces)
	})
	s.Allowlist = slices.Concat(kept, c.Allow)
	slices.SortFunc(s.Allowlist, func(a, b receiver.Allowance) int { return strings.Compare(a.Place, b.Place) })
	s.AllowlistRevision++
}
