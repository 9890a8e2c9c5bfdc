package admin_test

import (
	"encoding/base64"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/control/sso"
	"github.com/afterimage-db/afterimage/internal/control/sso/ssotest"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/admin"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

func TestAProvidersUserIsTheirSubjectAndNeverALocalUser(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		sourcetest.As(t, s.Shared, access.User{Name: "eve", Role: access.Admin})
		s.signIn("1", "").wantIn("sso:eve")
		s.provider.Enrol("2", "Eve", "dbas")
		s.signIn("2", "").wantIn("sso:Eve-6d3454")
		s.provider.Enrol("1", "renamed", "audit")
		s.signIn("1", "").wantIn("sso:eve")
		if s.user("eve").Role != access.Admin || s.user("sso:eve").Role != access.Auditor {
			t.Errorf("the users are %+v", s.Control.State().Users)
		}
		s.wantRecord(`sso:eve (sso): signed in to the console, as the subject "1" of https://provider.test, ` +
			`in the groups ["audit"]`)

		_, eve := s.signIn("1", "").token("sso:eve")
		_, set := s.SetUser(s.as(s.root()), "sso:eve", api.UserSettings{Role: new(access.Admin)})
		_, token := s.IssueToken(s.as(s.root()), "sso:eve", api.TokenRequest{})
		for _, err := range []error{set, token, s.ChangePassword(s.as(eve), api.PasswordChange{New: "long enough!"})} {
			if !errors.Is(err, refusal.Conflict) {
				t.Errorf("a way around the provider gives %v", err)
			}
		}
	})
}

func TestASignInIsRefusedUnlessAllIsRight(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		b := s.open()
		s.provider.Enrol("2", "bob", "staff")
		b.want(b.try("2"), 403, "none of your groups (staff)")
		s.wantRecord(`sso:bob (sso): was not allowed to sign in, as no group of the subject "2"`)
		s.provider.Enrol("2", "bob")
		b.want(b.try("2"), 403, "--sso-groups-claim")
		b.want(b.try("unknown"), 401, "invalid_grant")

		back := b.begin("1", "", url.Values{})
		b.want(s.open().send(back, nil), 401, "not begun in this browser")
		b.want(b.send(back+"x", nil), 401, "not begun in this browser")
		b.want(b.send(b.begin("1", "", url.Values{})+"&error=access_denied", nil), 401, "access_denied")
		for claim, value := range (ssotest.Claims{
			"nonce": "other", "aud": "other", "azp": "other", "iss": "https://other.test", "exp": 1, "sub": "",
		}) {
			s.provider.Change(func(b *ssotest.Behaviour) { b.Override = ssotest.Claims{claim: value} })
			if got := b.try("1"); got.Code < 400 {
				t.Errorf("a wrong %s gives %d", claim, got.Code)
			}
		}
		s.provider.Change(func(b *ssotest.Behaviour) { b.Override = nil })
		s.upgrading = true
		b.want(b.try("1"), 503, "every node is up and upgraded")
		s.config.ClientSecret = "mistyped"
		s.restart()
		b.want(b.try("1"), 401, "--sso-client-secret")
		s.config.Issuer += "/"
		s.restart()
		b.want(b.send("/sso/begin", url.Values{}), 503, "give exactly that as <code>--sso-issuer")
		b.wantOut()
		if users := s.Control.State().Users; len(users) > 0 {
			t.Errorf("the refusals have left %v", users)
		}
	})
}

func TestASignInEndsWhereItWasMeantToAfterARestart(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		b := s.open()
		first := b.begin("1", "", url.Values{"next": {"/trail?op=admin"}})
		form := b.begin("1", "", url.Values{"next": {"/grants"}, "unsent": {"?reason=INC-4711"}})
		long := b.begin("1", "", url.Values{"next": {"/grants"}, "unsent": {"?r=" + strings.Repeat("x", 4000)}})
		s.restart()
		b.want(b.send(first+"&next=/admin", nil), 303, "/trail?op=admin")
		b.want(b.send(first, nil), 401, "has been finished")
		b.want(b.send(form, nil), 200, "INC-4711")
		b.want(b.send(long, nil), 303, "")
		b.want(b.send("/account", nil), 200, "too long to be kept")
		b.want(b.send("https://other.test/signin", nil), 200, `href="https://mirror.test/signin`)
	})
}

func TestASessionLastsWhileTheProviderVouchesForIt(t *testing.T) {
	for name, terse := range map[string]bool{"ID token": false, "userinfo": true} {
		t.Run(name, func(t *testing.T) {
			withSite(t, func(t *testing.T, s *site) {
				s.provider.Change(func(b *ssotest.Behaviour) { b.Terse = terse })
				b := s.signIn("1", "")
				token, eve := b.token("sso:eve")
				s.provider.Enrol("1", "eve", "audit", "a group without a role")
				pass(3 * ssotest.TokenLife)
				s.stop()
				pass(time.Hour)
				s.restart()
				b.wantIn("sso:eve")

				stream := s.as(eve)
				follower := &access.Gate{Users: s.Gate.Users, Log: access.FollowLog(s.Files, s.Data, nil)}
				if _, holds := s.bearer(follower, token); !holds || stream.Err() != nil {
					t.Fatal("the token has not outlasted the restart")
				}
				s.provider.Change(func(b *ssotest.Behaviour) { delete(b.People, "1") })
				pass(ssotest.TokenLife)
				b.wantOut()
				if _, holds := s.bearer(follower, token); holds || access.Revoked(stream) == nil {
					t.Error("the token, or its stream, has outlasted the session")
				}
				s.wantRecord(`a session of sso:eve has ended, as the provider has refused, with "invalid_grant"`)
			})
		})
	}
}

func TestNoTokenOfTheProvidersIsStoredInClear(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		s.signIn("1", "")
		pass(ssotest.TokenLife)
		var stored string
		for _, name := range []string{"access", "control"} {
			content, err := os.ReadFile(filepath.Join(s.Data, name))
			sourcetest.Check(t, err)
			stored += string(content)
		}
		encoded := base64.StdEncoding.EncodeToString([]byte(ssotest.TokenMark))
		if !strings.Contains(stored, `"refresh"`) || strings.Contains(stored, ssotest.TokenMark) ||
			strings.Contains(stored, encoded) || strings.Contains(stored, "eyJhbGci") {
			t.Errorf("the files hold:\n%s", stored)
		}
	})
}

func TestASessionRestsWhileTheProviderIsDown(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		s.provider.Change(func(b *ssotest.Behaviour) { b.Terse = true })
		b := s.signIn("1", "")
		for _, path := range []string{"/userinfo", "/"} { // The first comes after a refresh token has been used up.
			_, eve := b.token("sso:eve")
			stream := s.as(eve)
			s.provider.Change(func(b *ssotest.Behaviour) { b.Down = path })
			pass(ssotest.TokenLife - time.Minute)
			b.wantIn("sso:eve")
			pass(time.Minute)
			b.wantOut()
			if access.Revoked(stream) == nil || s.user("sso:eve").Role != access.Auditor {
				t.Errorf("the stream has %v, and the user is %+v", stream.Err(), s.user("sso:eve"))
			}
			s.restart()
			if !s.Gate.Holds(s.root()) {
				t.Error("admin.token is locked out")
			}
			s.provider.Change(func(b *ssotest.Behaviour) { b.Down = "" })
			pass(15 * time.Second)
			b.wantIn("sso:eve")
		}
	})
}

func TestASessionEndsByItself(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		refreshed, signedOut := s.signIn("1", ""), s.signIn("1", "")
		token, _ := signedOut.token("sso:eve")
		signedOut.send("/signout", url.Values{})
		if _, holds := s.bearer(s.Gate, token); holds {
			t.Error("a token outlasts signing out")
		}
		s.provider.Change(func(b *ssotest.Behaviour) { b.NoRefresh = true })
		short := s.signIn("1", "")
		s.provider.Change(func(b *ssotest.Behaviour) { b.NoRefresh = false })
		pass(ssotest.TokenLife)
		short.wantOut()
		token, _ = refreshed.token("sso:eve")
		s.stop()
		pass(access.SessionLife - 2*ssotest.TokenLife)
		s.restart()
		refreshed.wantIn("sso:eve")
		pass(ssotest.TokenLife)
		if _, holds := s.bearer(s.Gate, token); holds {
			t.Error("a token outlasts the longest session")
		}
	})
}

func TestBackChannelLogout(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		s.provider.Enrol("2", "bob", "dbas")
		desk, phone, bob := s.signIn("1", "desk"), s.signIn("1", "phone"), s.signIn("2", "bob")
		logOut := func(token string, status int) {
			t.Helper()
			s.want(s.open().send(sso.LogoutPath, url.Values{"logout_token": {token}}), status, "")
		}
		logOut("", 400)
		logOut(ssotest.New().LogoutToken(ssotest.Claims{"sub": "1"}), 400)
		logOut(s.provider.LogoutToken(ssotest.Claims{"sub": "1", "aud": "other"}), 400)
		desk.wantIn("sso:eve")
		s.restart()
		logOut(s.provider.LogoutToken(ssotest.Claims{"sub": "1", "sid": "desk"}), 200)
		s.restart()
		desk.wantOut()
		phone.wantIn("sso:eve")
		all := s.provider.LogoutToken(ssotest.Claims{"sub": "1"})
		logOut(all, 200)
		phone.wantOut()
		bob.wantIn("sso:bob")
		again := s.signIn("1", "desk")
		logOut(all, 200)
		again.wantIn("sso:eve")
		s.wantRecord("a session of sso:eve has ended, as the provider has signed them out")
	})
}

func TestAlertsAndGrantsEndWithTheRights(t *testing.T) {
	const receiver = "https://siem.example/hook"
	for name, lose := range map[string]func(*site){
		"no group at a refresh": func(s *site) {
			s.provider.Enrol("1", "eve")
			pass(ssotest.TokenLife)
		},
		"other groups at a sign-in": func(s *site) {
			s.provider.Enrol("1", "eve", "audit", "dbas")
			s.signIn("1", "").wantIn("sso:eve")
		},
		"other settings": func(s *site) {
			s.config.Groups = []string{"audit=monitor", "dbas=operator"}
			s.restart()
		},
		"absence": func(s *site) {
			s.stop()
			pass(sso.DefaultAbsence + time.Second)
			s.restart()
		},
		"removal": func(s *site) {
			_, err := s.RemoveUser(s.as(s.root()), "sso:eve")
			sourcetest.Check(s.t, err)
			s.signIn("1", "").wantIn("sso:eve")
		},
	} {
		t.Run(name, func(t *testing.T) {
			withSite(t, func(t *testing.T, s *site) {
				s.provider.Enrol("2", "oncall", "dbas")
				s.signIn("2", "")
				b := s.signIn("1", "")
				_, eve := b.token("sso:eve")
				_, err := admin.ReceiverService{Shared: s.Shared}.AllowReceiver(s.as(s.root()), anyHost)
				sourcetest.Check(t, err)
				_, err = s.ProfileService.ApplyProfile(s.as(eve), rules.Profile{
					Name: "pay", Rules: []rules.Rule{{Tables: []string{"shop.pay"}, Alert: []string{receiver}}},
				})
				sourcetest.Check(t, err)
				grants := &admin.GrantService{Shared: s.Shared, Sources: noSources}
				_, err = grants.GiveGrant(s.as(eve), "sso:oncall", api.GrantRequest{For: "1h", Reason: "INC-1"})
				sourcetest.Check(t, err)
				s.signIn("2", "")
				if state := s.Control.State(); !state.Sends("shop", receiver) || len(state.Grants(time.Now())) != 1 {
					t.Fatal("the alert or the grant is not in force")
				}
				lose(s)
				pass(0)
				b.wantOut()
				if state := s.Control.State(); state.Sends("shop", receiver) || len(state.Grants(time.Now())) > 0 {
					t.Error("the alert or the grant goes on")
				}
				s.wantRecord("the alerts of the profile pay")
			})
		})
	}
}

func TestAStartWithoutAProviderEndsSessionsAndKeepsUsers(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		b, config := s.signIn("1", ""), s.config
		b.token("sso:eve")
		for _, s.config = range []sso.Config{{}, config} {
			s.restart()
			pass(0)
			b.wantOut()
			if eve := s.user("sso:eve"); eve.Role != access.Auditor || len(eve.Tokens) > 0 {
				t.Errorf("the user is %+v", eve)
			}
		}
	})
}

func TestSSOOnlyLeavesLocalUsersTheirTokens(t *testing.T) {
	withSite(t, func(t *testing.T, s *site) {
		settings := api.UserSettings{Role: new(access.Auditor)}
		issued, err := s.AddUser(s.as(s.root()), api.NewUser{Name: "ann", UserSettings: settings})
		sourcetest.Check(t, err)
		byLink := func(caller access.Caller) tab {
			code, err := s.Gate.NewLink(caller)
			sourcetest.Check(t, err)
			b := s.open()
			b.send("/link/"+code, nil)
			b.wantIn(caller.Name)
			return b
		}
		ann, _ := s.bearer(s.Gate, issued.Secret)
		before := byLink(ann)
		s.config.Only = true
		s.restart()
		before.wantOut()
		s.want(before.send("/signin", url.Values{"name": {"ann"}, "password": {"any"}}), 403, "--sso-only")
		_, link := s.Gate.NewLink(ann)
		_, set := s.SetUser(s.as(s.root()), "ann", api.UserSettings{Password: new("long enough!")})
		for _, err := range []error{link, set, s.ChangePassword(s.as(ann), api.PasswordChange{New: "long enough!"})} {
			if !errors.Is(err, access.ErrSSOOnly) {
				t.Errorf("got %v", err)
			}
		}
		if ann, known := s.bearer(s.Gate, issued.Secret); !known || !s.Gate.Holds(ann) {
			t.Error("a local user's token has ended")
		}
		byLink(s.root())
		first := s.signIn("1", "")
		_, eve := first.token("sso:eve")
		linked := byLink(eve)
		first.send("/signout", url.Values{})
		linked.wantOut()
	})
}
