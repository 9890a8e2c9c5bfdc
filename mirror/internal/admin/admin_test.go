package admin_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/admin"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

var anyHost = receiver.Allowance{Place: "*"}

func noSources() []source.Entry[*pipeline.Pipeline] { return nil }

func newServices(t *testing.T) (*admin.UserService, *admin.ProfileService) {
	shared := sourcetest.NewShared(t)
	profiles := &admin.ProfileService{Shared: shared, Sources: noSources}
	sourcetest.Check(t, profiles.AddFirstProfile())
	return &admin.UserService{Shared: shared, Sources: noSources, ProfileService: profiles}, profiles
}

func TestUsersAreRefusedByKind(t *testing.T) {
	users, _ := newServices(t)
	root := sourcetest.As(t, users.Shared, access.User{Name: "root", Role: access.Admin})
	add := func(name string, role access.Role) error {
		_, err := users.AddUser(root, api.NewUser{Name: name, UserSettings: api.UserSettings{Role: &role}})
		return err
	}
	sourcetest.Check(t, add("ann", access.Auditor))
	_, missing := users.RemoveUser(root, "bob")
	eve := sourcetest.As(t, users.Shared, access.User{Name: "eve", Role: access.Operator})
	_, othersToken := users.IssueToken(eve, "ann", api.TokenRequest{})
	for i, c := range []struct{ got, want error }{
		{add("ann", access.Monitor), refusal.Conflict},
		{add("bob", "king"), refusal.Invalid},
		{add("b ob", access.Monitor), refusal.Invalid},
		{missing, refusal.NotFound},
		{othersToken, refusal.Forbidden},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("case %d: got %v, want %v", i, c.got, c.want)
		}
	}
}

func TestAProfileIsItsOwnersAndItsAlertsEndWithThem(t *testing.T) {
	users, profiles := newServices(t)
	as := func(name string, role access.Role) context.Context {
		return sourcetest.As(t, users.Shared, access.User{Name: name, Role: role})
	}
	const receiver = "https://siem.example/hook"
	profile := rules.Profile{
		Name: "pay", Rules: []rules.Rule{{Tables: []string{"shop.pay"}, Alert: []string{receiver}}},
	}
	_, err := admin.ReceiverService{Shared: users.Shared}.AllowReceiver(as("root", access.Admin), anyHost)
	sourcetest.Check(t, err)
	_, err = profiles.ApplyProfile(as("ann", access.Auditor), profile)
	sourcetest.Check(t, err)
	if err := profiles.DeleteProfile(as("bob", access.Auditor), "pay"); !errors.Is(err, refusal.Forbidden) {
		t.Errorf("another auditor gets %v", err)
	}
	if !users.Control.State().Sends("shop", receiver) {
		t.Fatal("the profile sends nothing")
	}
	_, err = users.RemoveUser(as("root", access.Admin), "ann")
	sourcetest.Check(t, err)
	if users.Control.State().Sends("shop", receiver) {
		t.Error("the alerts of a removed auditor go on")
	}
}

func TestTheAdminTokenIsMadeOnceAndAnEmptyOneRefused(t *testing.T) {
	shared := sourcetest.NewShared(t)
	open := func() (string, error) {
		err := admin.OpenGate(&shared, shared.Gate.Log, false)
		return shared.Gate.AdminToken.Get(), err
	}
	first, err := open()
	sourcetest.Check(t, err)
	if second, err := open(); first == "" || second != first || err != nil {
		t.Errorf("got the token %q, and then %q with %v", first, second, err)
	}
	sourcetest.Check(t, os.WriteFile(filepath.Join(shared.Data, access.BuiltIn), []byte("\n"), 0o600))
	if token, err := open(); err == nil || token != "" {
		t.Errorf("an empty file gives the token %q, with %v", token, err)
	}
}
