package control

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// GrantChange gives an operator a grant, or ends some of theirs by their ids.
type GrantChange struct {
	User string        `json:"user"`
	Give *access.Grant `json:"give,omitempty"`
	End  []string      `json:"end,omitempty"`
}

// UserGrant is a grant with the name of its operator.
type UserGrant struct {
	User string
	access.Grant
}

// String names no source, as it is said of each that the grant covers.
func (g UserGrant) String() string {
	return fmt.Sprintf("the operator %s may read and recover rows until %s, under the grant %s from %s: %s", g.User,
		trail.Instant(g.Until), g.ID, g.By, g.Reason)
}

// Grants returns those that are in force at some time, by user and then oldest first.
func (s State) Grants(now time.Time) (all []UserGrant) {
	for _, name := range slices.Sorted(maps.Keys(s.Users)) {
		for _, grant := range s.Users[name].Grants.At(now) {
			all = append(all, UserGrant{name, grant})
		}
	}
	return all
}

func (s *State) setGrants(name string, grants access.Grants) {
	if user, exists := s.Users[name]; exists {
		s.Users, user.Grants = maps.Clone(s.Users), grants
		s.Users[name] = user
	}
}

func (s *State) changeGrants(c GrantChange, now time.Time) {
	grants := slices.DeleteFunc(s.Users[c.User].Grants.At(now), func(g access.Grant) bool {
		return slices.Contains(c.End, g.ID)
	})
	if c.Give != nil {
		grants = append(grants, *c.Give)
	}
	s.setGrants(c.User, grants)
}

// checkGrant refuses one whose operator, giver or source has changed while it was being given.
func (s State) checkGrant(c *GrantChange) error {
	if c == nil || c.Give == nil {
		return nil
	}
	if g := (UserGrant{c.User, *c.Give}); len(s.sourcesLeft(g.Sources)) < len(g.Sources) || !s.upholds(g) {
		return refusal.Conflict.Errorf("a user or a source of the grant has just been changed; run the command again")
	}
	return nil
}

func (s State) sourcesLeft(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return s.Sources[name].Name == "" })
}

// upholds reports whether a grant is still an operator's, from one who may give it.
func (s State) upholds(g UserGrant) bool {
	return s.Users[g.User].NeedsGrant() && (g.By == access.BuiltIn || s.Users[g.By].MayGrant(g.Grant))
}

// endLapsedGrants takes those from before a command, and ends the ones that it has taken the ground from. A name may
// be used again, so none keeps a source that has gone. It returns words to add to the command's note.
func (s *State) endLapsedGrants(before []UserGrant) (note string) {
	left := map[string]access.Grants{}
	for _, g := range before {
		limited := len(g.Sources) > 0
		g.Sources = s.sourcesLeft(g.Sources)
		if s.upholds(g) && limited == (len(g.Sources) > 0) {
			left[g.User] = append(left[g.User], g.Grant)
		} else {
			note += fmt.Sprintf("; that has ended the grant %s to %s", g.ID, g.User)
		}
	}
	for name, user := range s.Users {
		if len(user.Grants) > 0 {
			s.setGrants(name, left[name])
		}
	}
	return note
}
