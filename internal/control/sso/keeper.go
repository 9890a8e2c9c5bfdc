package sso

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// seenEvery keeps a user's sign-ins from each becoming a change of the user.
const seenEvery = 24 * time.Hour

// Users stores them.
type Users interface {
	// Amend stores the user that change returns, with its note, unless that is empty. No other change comes between.
	Amend(change func(users map[string]access.User) (_ access.User, note string)) error
}

// Keeper admits a provider's users, and keeps them and their sign-ins in step with it. Only a mirror that writes has
// one. Without a Provider, it only ends what an earlier one has left.
type Keeper struct {
	Provider *Provider
	Gate     *access.Gate
	Users    Users
	// Upgrading reports whether a node of the cluster may be unable to read what is stored of such a user.
	Upgrading func() bool
	Log       *slog.Logger

	// deciding makes one step of a word of the provider's, and what follows from it.
	deciding sync.Mutex
	// logouts has the ids of those that have been acted on, until they expire.
	logouts sync.Map
}

// Finish signs in the browser that the provider has sent back.
func (k *Keeper) Finish(r *http.Request, a Attempt) (access.Caller, error) {
	w, err := k.Provider.redeem(r, a)
	if err != nil {
		return access.Caller{}, err
	}
	users, _ := k.Gate.Users()
	begun := slices.ContainsFunc(slices.Collect(maps.Values(users)), func(u access.User) bool {
		return u.Identity != nil
	})
	if !begun && k.Upgrading() {
		return access.Caller{}, refusal.Unavailable.Errorf("single sign-on begins once every node is up and " +
			"upgraded; see `afterimage cluster status`")
	}
	k.deciding.Lock()
	defer k.deciding.Unlock()
	user, err := k.takeIn(w)
	if err != nil {
		return access.Caller{}, err
	}
	if user.Role == access.None {
		return access.Caller{}, k.turnAway(r, user, w)
	}
	return k.Gate.Admit(r, user, w.voucher, "signed in to the console, as "+describe(user.Identity))
}

func describe(id *access.Identity) string {
	return fmt.Sprintf("the subject %q of %s, in the groups %q", id.Subject, id.Issuer, id.Groups)
}

func (k *Keeper) turnAway(r *http.Request, user access.User, w word) error {
	caller := access.Caller{User: user, Via: access.ViaProvider, Address: access.AddressOf(r, k.Gate.BehindProxy)}
	k.Gate.NoteRefusal(caller, fmt.Sprintf("sign in, as no group of the subject %q of %s has a role", w.subject,
		k.Provider.Issuer))
	if !w.hasGroups {
		return refusal.Forbidden.Errorf("the provider has sent no claim %q for you, so you have no role here; "+
			"ask to be put in a group, or have an admin check --sso-groups-claim and --sso-scope",
			k.Provider.GroupsClaim)
	}
	return refusal.Forbidden.Errorf("none of your groups (%.500s) has a role here; ask to be put in one that has, "+
		"or have an admin add an --sso-group", strings.Join(w.groups, ", "))
}

// takeIn returns the user of whom the provider has spoken at a sign-in. One who never had a role is not stored.
func (k *Keeper) takeIn(w word) (user access.User, err error) {
	p, now := k.Provider, time.Now().UTC().Truncate(time.Second)
	id := &access.Identity{Issuer: p.Issuer, Subject: w.subject, Groups: p.groups.known(w.groups), Seen: now}
	given, others := p.groups.rightsOf(id.Groups), false
	err = k.Users.Amend(func(users map[string]access.User) (_ access.User, note string) {
		earlier, known := k.find(users, w.subject)
		user = earlier
		user.Identity, user.Role, user.Sources = id, given.role, given.sources
		switch {
		case !known:
			user.Name, others = nameFor(w, p.Issuer, users), true // A removed user's sign-ins must not come back.
			if given.role != access.None {
				note = fmt.Sprintf("the user %s was added: %s, as %s", user.Name, user.Rights(), describe(id))
			}
		case !given.heldBy(earlier) || !slices.Equal(earlier.Identity.Groups, id.Groups):
			note, others = changed(user, fmt.Sprintf("the provider shows the groups %q", id.Groups)), true
		case now.Sub(earlier.Identity.Seen) >= seenEvery:
			note = "the provider has confirmed the user " + user.Name
		}
		if others { // Before the change, or they would have the new rights for a moment.
			k.endAll(user.Name, "their groups have changed")
		}
		return user, note
	})
	return user, err
}

func changed(user access.User, cause string) string {
	return fmt.Sprintf("the user %s was changed: %s, as %s", user.Name, user.Rights(), cause)
}

func (k *Keeper) find(users map[string]access.User, subject string) (access.User, bool) {
	for _, user := range users {
		if k.isOurs(user) && user.Identity.Subject == subject {
			return user, true
		}
	}
	return access.User{}, false
}

func (k *Keeper) isOurs(user access.User) bool {
	return k.Provider != nil && user.Identity != nil && user.Identity.Issuer == k.Provider.Issuer
}

func (k *Keeper) endAll(name, cause string) {
	k.report(k.Gate.EndSignIns(func(s access.Session) bool { return s.User == name }, cause))
}

// report is for a failure that no caller waits for.
func (k *Keeper) report(err error) {
	if err != nil {
		k.Log.Error("cannot store a change to a user or a session of single sign-on", "cause", err)
	}
}

// LogOut takes the token of a back-channel logout. It ends the sign-in that this names, or all of a subject's.
func (k *Keeper) LogOut(ctx context.Context, token string) error {
	ctx, d, err := k.Provider.describe(ctx)
	if err != nil {
		return err
	}
	logout, err := d.verifier.VerifyLogout(ctx, token)
	if err != nil {
		return refusal.Invalid.Errorf("the logout token cannot be accepted: %.300s", err.Error())
	}
	k.logouts.Range(func(id, expiry any) bool {
		if time.Now().After(expiry.(time.Time)) {
			k.logouts.Delete(id)
		}
		return true
	})
	if _, repeated := k.logouts.LoadOrStore(logout.TokenID, logout.Expiry); repeated {
		return k.Gate.StoreEnds()
	}
	users, _ := k.Gate.Users()
	user, known := k.find(users, logout.Subject)
	return k.Gate.EndSignIns(func(s access.Session) bool {
		if logout.SessionID != "" && s.Voucher.ProviderSession != "" {
			return s.Voucher.ProviderSession == logout.SessionID
		}
		return known && s.User == user.Name
	}, "the provider has signed them out")
}
