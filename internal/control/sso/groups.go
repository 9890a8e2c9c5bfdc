package sso

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
)

// precedence decides between the roles of several groups. An operator is audited, so is never an auditor as well.
var precedence = []access.Role{access.Admin, access.Operator, access.Auditor, access.Monitor}

type rights struct {
	role    access.Role
	sources []string
}

// groupMap has what each group gives.
type groupMap map[string]rights

func parseGroups(texts []string) (groupMap, error) {
	groups := groupMap{}
	for _, text := range texts {
		name, given, err := parseGroup(text)
		if _, twice := groups[name]; twice && err == nil {
			err = fmt.Errorf("%s has been given a role before; name each group once, with all of its sources", name)
		}
		if err != nil {
			return nil, fmt.Errorf("--sso-group %q: %w", text, err)
		}
		groups[name] = given
	}
	return groups, nil
}

func parseGroup(text string) (name string, given rights, err error) {
	cut := strings.LastIndexByte(text, '=') // A group may be named as in LDAP.
	if name = strings.TrimSpace(text[:max(cut, 0)]); name == "" {
		return "", given, fmt.Errorf("write GROUP=ROLE, or GROUP=%s:SOURCE,SOURCE", access.Auditor)
	}
	if before := strings.LastIndexByte(name, '='); before >= 0 {
		word, _, _ := strings.Cut(strings.ReplaceAll(name[before+1:], ":", ","), ",")
		if slices.Contains(precedence, access.Role(word)) && !strings.EqualFold(name[:min(3, len(name))], "cn=") {
			return "", given, fmt.Errorf("this seems to name several groups; repeat the flag, or write a list")
		}
	}
	role, sources, limited := strings.Cut(text[cut+1:], ":")
	given.role = access.Role(strings.ToLower(strings.TrimSpace(role)))
	switch {
	case !slices.Contains(precedence, given.role):
		return "", given, fmt.Errorf("a group cannot have the role %q; choose admin, operator, auditor or monitor",
			role)
	case limited && given.role != access.Auditor:
		return "", given, fmt.Errorf("only an auditor can be limited to some sources; write %s=%s", name, given.role)
	case !limited:
		return name, given, nil
	}
	for source := range strings.SplitSeq(sources, ",") {
		given.sources = append(given.sources, strings.TrimSpace(source))
		if err := control.CheckName(strings.TrimSpace(source)); err != nil {
			return "", given, err
		}
	}
	return name, given, nil
}

// known returns those of someone's groups that give a role, in order.
func (m groupMap) known(groups []string) []string {
	known := slices.DeleteFunc(append([]string{}, groups...), func(name string) bool { return m[name].role == "" })
	slices.Sort(known)
	return slices.Compact(known)
}

// rightsOf returns one role, with the sources of all groups that give that one.
func (m groupMap) rightsOf(groups []string) rights {
	for _, role := range precedence {
		var sources []string
		for _, name := range groups {
			if given := m[name]; given.role == role && len(given.sources) == 0 {
				return rights{role: role}
			} else if given.role == role {
				sources = append(sources, given.sources...)
			}
		}
		if slices.Sort(sources); len(sources) > 0 {
			return rights{role, slices.Compact(sources)}
		}
	}
	return rights{role: access.None}
}

// Sources returns those that the groups name.
func (p *Provider) Sources() (names []string) {
	for _, given := range p.groups {
		names = append(names, given.sources...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r rights) heldBy(user access.User) bool {
	return user.Role == r.role && slices.Equal(user.Sources, r.sources)
}
