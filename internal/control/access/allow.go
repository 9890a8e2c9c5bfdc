package access

import (
	"context"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// Allow returns a refusal, and records it, unless the caller in a context may take an action. If a grant lets it
// through, the service has yet to ask Readable for which sources.
func (g *Gate) Allow(ctx context.Context, action Action) error {
	return g.AllowOn(ctx, action, anySource)
}

// AllowOn is Allow for an action on one source. A request that a grant lets through ends with that grant.
func (g *Gate) AllowOn(ctx context.Context, action Action, source string) error {
	caller := g.withGrants(Of(ctx))
	switch {
	case !caller.NeedsGrant() || !action.Right.Grantable():
		return g.Demand(caller, action.Right, action.Operation)
	case caller.Grants.open(source):
		rely(ctx, source)
		return nil
	case reliesOn(ctx, source): // It is under way, and Attend is about to end it.
		return ErrGrantEnded
	}
	return g.refuseUngranted(caller, action.Operation, source)
}

// Readable returns the sources of a question: those that are asked for, or else those whose rows the caller may
// read. None stands for all. It refuses one that an operator has no grant for, and ends the request with its grants.
func (g *Gate) Readable(ctx context.Context, asked []string) ([]string, error) {
	caller := g.withGrants(Of(ctx))
	if len(asked) == 0 {
		asked = caller.Sources
	}
	if !caller.NeedsGrant() {
		return asked, nil
	}
	read, sources := Action{Read, "read rows"}, asked
	if len(asked) == 0 {
		sources = caller.Grants.sources()
	}
	if len(sources) == 0 {
		sources = []string{anySource}
	}
	for _, source := range sources {
		if err := g.AllowOn(ctx, read, source); err != nil {
			return nil, err
		}
	}
	if len(asked) == 0 && slices.Contains(sources, allSources) {
		return nil, nil
	}
	return sources, nil
}

// withGrants gives a caller those of the moment, as a long request may have outlasted its first.
func (g *Gate) withGrants(caller Caller) Caller {
	if caller.NeedsGrant() {
		users, _ := g.Users()
		caller.Grants = users[caller.Name].Grants
	}
	return caller
}

// Demand returns a refusal, and records it, unless a caller has a right. The deed is worded as in "may not ...".
func (g *Gate) Demand(caller Caller, right Right, operation string) error {
	if caller.May(right) {
		return nil
	}
	if caller.NeedsGrant() && right.Grantable() {
		return g.refuseUngranted(caller, operation, anySource)
	}
	var roles []string
	for _, role := range right.Holders() {
		roles = append(roles, role.WithArticle())
	}
	g.NoteRefusal(caller, operation)
	return refusal.Forbidden.Errorf("%s is %s, and may not %s; ask %s", caller.Name, caller.Role.WithArticle(),
		operation, strings.Join(roles, " or "))
}

func (g *Gate) refuseUngranted(caller Caller, operation, source string) error {
	flag := ""
	if source != anySource {
		operation, flag = operation+" without a grant for "+source, " --source "+source
	}
	g.NoteRefusal(caller, operation)
	return refusal.Forbidden.Errorf("%s is an operator, and may not %s; ask an admin or an auditor to run "+
		"`afterimage user grant %[1]s --for 1h --reason TEXT%[3]s`", caller.Name, operation, flag)
}

// NoteRefusal records that a caller was not allowed a deed.
func (g *Gate) NoteRefusal(caller Caller, operation string) {
	_ = g.Log.AddOnce(caller, operation, "was not allowed to "+operation) // It is refused in any case.
}

// DemandAdmin is for a right that depends on what a request says, and not only on its route.
func (g *Gate) DemandAdmin(ctx context.Context, operation string) error {
	return g.Demand(Of(ctx), Administer, operation)
}
