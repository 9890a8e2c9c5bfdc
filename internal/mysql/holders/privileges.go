package holders

import (
	"maps"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/extract"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

const (
	all         = "ALL PRIVILEGES"
	grantOption = "GRANT OPTION"
	adminOption = "ADMIN OPTION"
)

// privilege is the least that can be held. The right to pass others on is one by itself.
type privilege struct {
	kind             extract.PrivilegeKind
	name, on, column string
}

// privileges are one account's.
type privileges map[privilege]bool

// partsOf returns what a privilege of a statement stands for.
func partsOf(p extract.Privilege) (parts []privilege) {
	one := privilege{p.Kind, p.Name, p.On, p.Column}
	option := privilege{kind: p.Kind, name: grantOption, on: p.On}
	switch {
	case p.Kind == extract.OtherSetting:
		return nil
	case p.Kind == extract.RoleGranted:
		one.name, option.name = "ROLE", adminOption
	case p.Name == "ALL":
		one.name = all
	}
	if p.Name != "USAGE" {
		parts = append(parts, one)
	}
	if p.Grantable {
		parts = append(parts, option)
	}
	return parts
}

// covers reports whether ALL PRIVILEGES on a level stands for a privilege.
func covers(on string, p privilege) bool {
	return p.kind == extract.Granted && p.on == on && p.name != grantOption
}

func (held privileges) grant(given extract.Privilege) {
	for _, p := range partsOf(given) {
		switch {
		case p.name == all:
			maps.DeleteFunc(held, func(q privilege, _ bool) bool { return covers(p.on, q) })
			held[p] = true
		case !covers(p.on, p) || !held[privilege{name: all, on: p.on}]:
			held[p] = true
		}
	}
	if given.Kind == extract.ProxyGranted && given.Grantable { // Servers give this one too.
		held[privilege{name: grantOption, on: extract.Everywhere}] = true
	}
}

// revoke reports whether its effect is certain. A privilege that is not held by that name may be part of another.
func (held privileges) revoke(taken extract.Privilege) (certain bool) {
	certain = true
	for _, p := range partsOf(taken) {
		before := len(held)
		maps.DeleteFunc(held, func(q privilege, _ bool) bool {
			switch {
			case p.name == all:
				return covers(p.on, q)
			case p.kind != extract.Granted:
				return q.kind == p.kind && q.on == p.on
			}
			return q == p || p.column == "" && q == privilege{p.kind, p.name, p.on, q.column}
		})
		certain = certain && (len(held) < before || p.name == all || p.name == grantOption) &&
			(p.name == grantOption || !held[privilege{name: all, on: p.on}])
	}
	return certain
}

func (held privileges) hasAny(kinds ...extract.PrivilegeKind) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(held)), func(p privilege) bool {
		return slices.Contains(kinds, p.kind)
	})
}

// lines has one for each level, role and proxy.
func (held privileges) lines() []string {
	names := map[privilege][]string{}
	for p := range held {
		level := privilege{kind: p.kind, on: p.on}
		if p.column != "" {
			p.name += " (" + sqltext.QuoteName(p.column) + ")"
		}
		names[level] = append(names[level], p.name)
	}
	lines := []string{}
	for level, list := range names {
		slices.Sort(list)
		line := strings.Join(list, ", ") + " ON " + level.on
		switch {
		case level.kind == extract.Revoked:
			line = "but not " + line
		case level.kind == extract.RoleGranted && len(list) > 1:
			line = "the role " + level.on + " WITH ADMIN OPTION"
		case level.kind == extract.RoleGranted:
			line = "the role " + level.on
		}
		lines = append(lines, strings.ToValidUTF8(line, "\uFFFD"))
	}
	slices.Sort(lines)
	return lines
}
