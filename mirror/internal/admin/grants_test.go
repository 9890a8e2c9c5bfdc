package admin_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/admin"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

// onCall is a mirror with the sources a and b, whose stores are closed, the operator dba, and eve, an auditor of a.
type onCall struct {
	*admin.GrantService
	t              *testing.T
	root, eve, dba context.Context
}

func newOnCall(t *testing.T) onCall {
	shared := sourcetest.NewShared(t)
	var entries []source.Entry[*pipeline.Pipeline]
	for _, name := range []string{"a", "b"} {
		s := sourcetest.Add(t, shared, control.Source{Name: name})
		s.OpenErr = errors.New("closed")
		entries = append(entries, source.Entry[*pipeline.Pipeline]{Source: s, Part: &pipeline.Pipeline{Source: s}})
	}
	sources := func() []source.Entry[*pipeline.Pipeline] { return entries }
	return onCall{
		&admin.GrantService{Shared: shared, Sources: sources}, t,
		sourcetest.As(t, shared, access.User{Name: "root", Role: access.Admin}),
		sourcetest.As(t, shared, access.User{Name: "eve", Role: access.Auditor, Sources: []string{"a"}}),
		sourcetest.As(t, shared, access.User{Name: "dba", Role: access.Operator}),
	}
}

func (o onCall) give(by context.Context, length string, sources ...string) api.GivenGrant {
	o.t.Helper()
	given, err := o.GiveGrant(by, "dba", api.GrantRequest{For: length, Reason: "INC-1", Sources: sources})
	sourcetest.Check(o.t, err)
	return given
}

// request begins one by dba.
func (o onCall) request() context.Context {
	ctx, release := o.Gate.Attend(o.t.Context(), access.Of(o.dba))
	o.t.Cleanup(release)
	return ctx
}

// open names the sources that dba may read.
func (o onCall) open() (names string) {
	for _, name := range []string{"a", "b"} {
		if o.Gate.AllowOn(o.request(), access.ReadOrphans, name) == nil {
			names += name
		}
	}
	return names
}

func TestABadGrantIsRefusedWithItsCause(t *testing.T) {
	o := newOnCall(t)
	for _, c := range []struct {
		by                           context.Context
		name, length, reason, source string
		kind                         refusal.Kind
		cause                        string
	}{
		{o.root, "root", "1h", "why", "a", refusal.Conflict, "themselves"},
		{o.root, "eve", "1h", "why", "a", refusal.Conflict, "only for an operator"},
		{o.root, "bob", "1h", "why", "a", refusal.NotFound, "no user"},
		{o.root, "dba", "60", "why", "a", refusal.Invalid, "not a length of time"},
		{o.root, "dba", "0", "why", "a", refusal.Invalid, "1s to 24h"},
		{o.root, "dba", "25h", "why", "a", refusal.Invalid, "1s to 24h"},
		{o.root, "dba", "1h", " \n", "a", refusal.Invalid, "--reason"},
		{o.root, "dba", "1h", "\x1b[2J", "a", refusal.Invalid, "printable"},
		{o.root, "dba", "1h", "why", "", refusal.NotFound, "no such source"},
		{o.eve, "dba", "1h", "why", "b", refusal.NotFound, "no such source"},
	} {
		_, err := o.GiveGrant(c.by, c.name,
			api.GrantRequest{For: c.length, Reason: c.reason, Sources: []string{c.source}})
		if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("got %v, want %s: %s", err, c.kind, c.cause)
		}
	}
	if open := o.open(); open != "" {
		t.Errorf("the refusals have opened %s", open)
	}
	given, err := o.GiveGrant(o.root, " DBA ",
		api.GrantRequest{For: "2 Hours", Reason: " a\n b", Sources: []string{" b"}})
	if err != nil || given.Reason != "a b" || given.Until.Sub(given.Since).Round(time.Minute) != 2*time.Hour ||
		o.open() != "b" {
		t.Errorf("untidy input gives %+v and %v", given, err)
	}
}

func TestALimitedAuditorGivesSeesAndEndsOnlyTheirOwnSources(t *testing.T) {
	o := newOnCall(t)
	hers := o.give(o.eve, "1h")
	if open := o.open(); open != "a" {
		t.Errorf("her grant opens %q", open)
	}
	o.give(o.root, "1h", "b")
	wide := o.give(o.root, "1h", "a", "b")
	list, err := o.Grants(o.eve)
	if err != nil || len(list.Grants) != 2 || !slices.Equal(list.Grants[1].Sources, []string{"a"}) {
		t.Errorf("she sees %+v and %v", list, err)
	}
	if _, err := o.EndGrants(o.eve, "dba", wide.ID); !errors.Is(err, refusal.Forbidden) {
		t.Errorf("she ends a wider grant with %v", err)
	}
	_, err = o.EndGrants(o.eve, "dba", hers.ID)
	sourcetest.Check(t, err)
	if ended, err := o.EndGrants(o.dba, "dba", ""); err != nil || len(ended.Ended) != 2 || o.open() != "" {
		t.Errorf("the operator gives back %+v, with %v, and keeps %q", ended, err, o.open())
	}
}

func TestAGrantEndsWithItsOperatorItsGiverOrItsSource(t *testing.T) {
	user := func(name string, role access.Role, sources ...string) control.Command {
		return control.Command{User: &access.User{Name: name, Role: role, Sources: sources}}
	}
	again := user("dba", access.Operator)
	for name, c := range map[string]struct {
		then []control.Command
		open string
	}{
		"a new token":          {[]control.Command{again}, "ab"},
		"another role, undone": {[]control.Command{user("dba", access.Monitor), again}, ""},
		"the name anew":        {[]control.Command{{RemoveUser: "dba"}, again}, ""},
		"the giver removed":    {[]control.Command{{RemoveUser: "eve"}}, "b"},
		"the giver moved":      {[]control.Command{user("eve", access.Auditor, "b")}, "b"},
		"the source anew":      {[]control.Command{{Remove: "b"}, {Add: &control.Source{Name: "b"}}}, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOnCall(t)
			o.give(o.eve, "1h")
			o.give(o.root, "1h", "b")
			for _, command := range c.then {
				command.Time = time.Now()
				sourcetest.Check(t, o.Control.Apply(command))
			}
			replayed, err := control.Read(o.Files, control.Path(o.Data))
			sourcetest.Check(t, err)
			if open, kept := o.open(), len(replayed.Grants(time.Now())); open != c.open || kept != len(open) {
				t.Errorf("%q is open, want %q; after a restart there are %d grants", open, c.open, kept)
			}
			noted := replayed.Actions[len(replayed.Actions)-len(c.then)].Note
			if strings.Contains(noted, "has ended the grant") == (c.open == "ab") {
				t.Errorf("the record says %q", noted)
			}
		})
	}
}

func TestOnlyTheRequestsThatReliedOnAGrantEndWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOnCall(t)
		o.give(o.root, "10m", "a")
		o.give(o.root, "1h", "b")
		ofA, ofB, ofBoth, failover := o.request(), o.request(), o.request(), o.request()
		_, err := o.Gate.Readable(ofBoth, nil)
		sourcetest.Check(t, errors.Join(err, o.Gate.AllowOn(ofA, access.Restore, "a"),
			o.Gate.AllowOn(ofB, access.Restore, "b"), o.Gate.Allow(failover, access.Promote)))
		wantEnded := func(want ...context.Context) {
			t.Helper()
			synctest.Wait()
			for i, ctx := range []context.Context{ofA, ofB, ofBoth, failover} {
				if ended := errors.Is(access.Revoked(ctx), access.ErrGrantEnded); ended != slices.Contains(want, ctx) {
					t.Errorf("request %d has come to %v", i, context.Cause(ctx))
				}
			}
		}
		o.give(o.root, "20m", "a")
		time.Sleep(15 * time.Minute) // The bubble's clock.
		wantEnded()
		time.Sleep(5 * time.Minute)
		wantEnded(ofA, ofBoth)
		_, err = o.EndGrants(o.root, "dba", "")
		sourcetest.Check(t, err)
		wantEnded(ofA, ofB, ofBoth)
	})
}
