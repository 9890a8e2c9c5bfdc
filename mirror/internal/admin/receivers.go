package admin

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// ReceiverService is the part of api.Mirror that says where alerts may go.
type ReceiverService struct{ source.Shared }

// AllowedReceivers implements api.Mirror.
func (m ReceiverService) AllowedReceivers(context.Context) (api.AllowedReceivers, error) {
	list := api.AllowedReceivers{Allowed: []api.AllowedReceiver{}}
	for _, allowance := range m.Control.State().Allowlist {
		list.Allowed = append(list.Allowed, describeAllowance(allowance))
	}
	return list, nil
}

func describeAllowance(allowance receiver.Allowance) api.AllowedReceiver {
	described := api.AllowedReceiver{Place: allowance.Place, Authorities: []string{}}
	for _, certificate := range allowance.Certificates() {
		described.Authorities = append(described.Authorities,
			fmt.Sprintf("%s (SHA-256 %x)", certificate.Subject, sha256.Sum256(certificate.Raw)))
	}
	return described
}

// AllowReceiver implements api.Mirror.
func (m ReceiverService) AllowReceiver(ctx context.Context, typed receiver.Allowance) (api.AllowedReceiver, error) {
	allowance, err := typed.Settle()
	if err == nil && receiver.IsFolder(allowance.Place) {
		err = receiver.CheckFolder(allowance.Place, m.Data)
	}
	if err != nil {
		return api.AllowedReceiver{}, refusal.Invalid.Wrap(err)
	}
	described := describeAllowance(allowance)
	if slices.Contains(m.Control.State().Allowlist, allowance) {
		return described, nil
	}
	note := allowance.Place + " was allowed to receive rows"
	if len(described.Authorities) > 0 {
		note += ", with a certificate from " + strings.Join(described.Authorities, " or ")
	}
	return described, m.record(ctx, control.AllowlistChange{Allow: []receiver.Allowance{allowance}}, note)
}

// RevokeReceiver implements api.Mirror.
func (m ReceiverService) RevokeReceiver(ctx context.Context, place string) (api.RevokedReceiver, error) {
	if settled, err := (receiver.Allowance{Place: place}).Settle(); err == nil {
		place = settled.Place
	}
	revoked := api.RevokedReceiver{Revoked: place, Warnings: []string{}}
	if !slices.ContainsFunc(m.Control.State().Allowlist, func(a receiver.Allowance) bool { return a.Place == place }) {
		return api.RevokedReceiver{}, refusal.NotFound.Errorf(
			"that is not among the places that may receive rows; write it as `afterimage receiver list` does")
	}
	note := place + " is no longer allowed to receive rows"
	if err := m.record(ctx, control.AllowlistChange{Revoke: place}, note); err != nil {
		return revoked, err
	}
	state := m.Control.State()
	for _, name := range state.Profiles.Names() {
		version, _ := state.Profiles.Find(name)
		for _, barred := range notAllowed(state.Allowlist, version.Profile.Receivers()) {
			revoked.Warnings = append(revoked.Warnings, fmt.Sprintf("the alerts of the profile %s for %s wait, "+
				"until that is allowed or the profile no longer names it", name, barred))
		}
	}
	if !receiver.IsFolder(place) && state.Allowlist.Check(place) == nil {
		revoked.Warnings = append(revoked.Warnings, place+" can still receive rows, as a wider entry covers it")
	}
	return revoked, nil
}

func (m ReceiverService) record(ctx context.Context, change control.AllowlistChange, note string) error {
	return m.Control.Apply(control.Command{
		Time: time.Now().UTC(), Note: note, By: access.Of(ctx).Actor(), Allowlist: &change, About: "receivers",
	})
}

func (m ReceiverService) allowAll(ctx context.Context, places []string, why string) (note string, err error) {
	var change control.AllowlistChange
	for _, place := range places {
		change.Allow = append(change.Allow, receiver.Allowance{Place: place})
	}
	note = strings.Join(places, ", ") + " may receive rows from now on, " + why
	return note, m.record(ctx, change, note)
}

// notAllowed returns the places of some receivers that a list lacks.
func notAllowed(allowed receiver.Allowlist, receivers []string) (places []string) {
	for _, text := range receivers {
		address, _ := receiver.Parse(text) // It has been checked.
		for _, place := range address.Places() {
			if allowed.Check(place) != nil && !slices.Contains(places, place) {
				places = append(places, place)
			}
		}
	}
	return places
}

// AllowNamedReceivers begins the list of a mirror whose profiles are older than it, with the hosts that they name.
func (m ReceiverService) AllowNamedReceivers(ctx context.Context) error {
	state := m.Control.State()
	if state.AllowlistRevision > 0 {
		return nil
	}
	var named []string
	for _, name := range state.Profiles.Names() {
		version, _ := state.Profiles.Find(name)
		named = append(named, version.Profile.Receivers()...)
	}
	// A * in a URL has never reached a host, and must not become a pattern.
	places := slices.DeleteFunc(notAllowed(nil, named), func(place string) bool { return strings.Contains(place, "*") })
	if len(places) == 0 {
		return nil
	}
	_, err := m.allowAll(ctx, places, "as before the upgrade")
	return err
}

// admit refuses the receivers that a profile gains, unless they are allowed. An admin allows a host by naming it.
func (m ReceiverService) admit(ctx context.Context, next, earlier rules.Profile) (notes []string, err error) {
	had, caller := earlier.Receivers(), access.Of(ctx)
	gained := slices.DeleteFunc(next.Receivers(), func(text string) bool { return slices.Contains(had, text) })
	places := notAllowed(m.Control.State().Allowlist, gained)
	if len(places) == 0 {
		return nil, nil
	}
	if !caller.May(access.Administer) {
		m.Gate.NoteRefusal(caller, "send rows to "+places[0])
		return nil, refusal.Forbidden.Wrap(receiver.NotAllowedError{Place: places[0]})
	}
	if i := slices.IndexFunc(places, receiver.IsFolder); i >= 0 {
		return nil, refusal.Invalid.Wrap(receiver.NotAllowedError{Place: places[i]})
	}
	note, err := m.allowAll(ctx, places, "as an admin has named that in the profile "+next.Name)
	return []string{note}, err
}
