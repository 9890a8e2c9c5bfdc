package sso

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// retryAfter spaces the questions to a provider that does not answer.
const retryAfter = 10 * time.Second

// Start takes up the sign-ins from before, and looks after all until ctx ends. It does not wait for the provider.
func (k *Keeper) Start(ctx context.Context, working *sync.WaitGroup) {
	users, _ := k.Gate.Users()
	k.Gate.RecallSignIns(func(s access.Session) bool {
		_, cause := k.due(users[s.User])
		return k.isOurs(users[s.User]) && cause == ""
	})
	working.Go(func() { k.run(ctx, working) })
	if k.Provider == nil {
		return
	}
	working.Go(func() { // So that a mistake shows before the first sign-in.
		if _, _, err := k.Provider.describe(ctx); err != nil && ctx.Err() == nil {
			k.Log.Warn("single sign-on does not work yet; tokens do", "cause", err)
		}
	})
}

func (k *Keeper) run(ctx context.Context, working *sync.WaitGroup) {
	followed := map[string]bool{}
	for ctx.Err() == nil {
		open, changed := k.Gate.SignIns.Watch()
		users, usersChanged := k.Gate.Users()
		pause := time.Minute
		maps.DeleteFunc(followed, func(id string, _ bool) bool { return open[id].Hash == "" })
		for id, s := range open {
			if !followed[id] && len(s.Voucher.Refresh) > 0 {
				followed[id] = true
				working.Go(func() { k.follow(ctx, id) })
			}
			if s.Vouched() {
				pause = min(pause, time.Until(s.Voucher.Until))
			}
		}
		if err := k.tidy(users); err != nil && ctx.Err() == nil {
			k.report(err)
			retry.Pause(ctx, time.Second)
			continue
		}
		select {
		case <-changed:
		case <-usersChanged:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// follow asks the provider about one sign-in, for as long as that lasts.
func (k *Keeper) follow(ctx context.Context, id string) {
	for failing := false; ctx.Err() == nil; {
		s, open := k.Gate.SignIns.Get(id)
		users, _ := k.Gate.Users()
		if !open || !k.isOurs(users[s.User]) {
			return
		}
		if left := time.Until(s.Voucher.Due); left > 0 {
			retry.Pause(ctx, min(left, time.Minute)) // A timer does not follow a clock that is set.
			continue
		}
		w, err := k.Provider.refresh(ctx, users[s.User].Identity.Subject, s.Voucher)
		switch {
		case errors.Is(err, refusal.Unauthenticated):
			k.report(k.Gate.EndSignIns(func(s access.Session) bool { return s.Hash == id }, err.Error()))
		case err != nil:
			if !failing && ctx.Err() == nil {
				k.Log.Warn("the provider cannot confirm a session, which rests once its token has run out",
					"user", s.User, "cause", err)
			}
			w.voucher.Due, w.voucher.Pending = time.Now().UTC().Add(retryAfter), false
			k.report(k.Gate.Revouch(id, w.voucher))
		default:
			k.report(k.confirm(s, w))
		}
		failing = err != nil
	}
}

// confirm lets a sign-in go on, or ends all of its user's if the provider shows other groups.
func (k *Keeper) confirm(s access.Session, w word) error {
	k.deciding.Lock()
	defer k.deciding.Unlock()
	users, _ := k.Gate.Users()
	if _, open := k.Gate.SignIns.Get(s.Hash); !open || !k.isOurs(users[s.User]) {
		return nil // What the provider has said may be older than what has ended it.
	}
	groups := k.Provider.groups.known(w.groups)
	if slices.Equal(groups, users[s.User].Identity.Groups) {
		return k.Gate.Revouch(s.Hash, w.voucher)
	}
	k.endAll(s.User, "their groups have changed")
	return k.amend(s.User, func(user *access.User) string {
		id, given := *user.Identity, k.Provider.groups.rightsOf(groups)
		id.Groups = groups
		user.Identity, user.Role, user.Sources = &id, given.role, given.sources
		return changed(*user, fmt.Sprintf("the provider shows the groups %q", groups))
	})
}

// amend leaves a user alone who has been removed meanwhile.
func (k *Keeper) amend(name string, change func(*access.User) (note string)) error {
	return k.Users.Amend(func(users map[string]access.User) (_ access.User, note string) {
		user, exists := users[name]
		if exists {
			note = change(&user)
		}
		return user, note
	})
}

// due returns the rights that a user is to have in the place of theirs. The cause is empty if they are the same.
// A user of another issuer stays as they are, so that one start with wrong settings stops no alert.
func (k *Keeper) due(user access.User) (_ rights, cause string) {
	if !k.isOurs(user) || user.Role == access.None { // Only the provider's word gives a role back.
		return rights{}, ""
	}
	if time.Since(user.Identity.Seen) > k.Provider.Absence {
		return rights{role: access.None}, "they have not signed in since " + user.Identity.Seen.Format(time.DateOnly)
	}
	if given := k.Provider.groups.rightsOf(user.Identity.Groups); !given.heldBy(user) {
		return given, "--sso-group has been changed"
	}
	return rights{}, ""
}

// tidy brings the sign-ins, the users and their tokens in line with each other, and with the time.
func (k *Keeper) tidy(users map[string]access.User) error {
	k.deciding.Lock()
	defer k.deciding.Unlock()
	current, _ := k.Gate.Users()
	err := k.Gate.EndSignIns(func(s access.Session) bool {
		return !time.Now().Before(s.Expires) || !k.isOurs(current[s.User])
	}, "")
	for name, user := range users {
		if _, cause := k.due(user); cause != "" {
			err = errors.Join(err, k.amend(name, k.reassess))
		}
		if slices.ContainsFunc(user.Tokens, k.hasLapsed) {
			err = errors.Join(err, k.amend(name, k.revokeLapsed))
		}
	}
	return errors.Join(err, k.Gate.StoreEnds())
}

func (k *Keeper) reassess(user *access.User) (note string) {
	given, cause := k.due(*user)
	if cause == "" {
		return ""
	}
	user.Role, user.Sources = given.role, given.sources
	return changed(*user, cause)
}

func (k *Keeper) hasLapsed(token access.Token) bool {
	s, _ := k.Gate.SignIns.Get(token.SignIn)
	return token.SignIn != "" && !s.Vouched() && !s.Voucher.Pending
}

// revokeLapsed is how the followers learn that a sign-in is over.
func (k *Keeper) revokeLapsed(user *access.User) (note string) {
	var notes []string
	user.Tokens = slices.DeleteFunc(slices.Clone(user.Tokens), func(token access.Token) bool {
		lapsed := k.hasLapsed(token)
		if lapsed {
			notes = append(notes, fmt.Sprintf("the token %s of %s has ended with its session", token.ID, user.Name))
		}
		return lapsed
	})
	return strings.Join(notes, "; ")
}
