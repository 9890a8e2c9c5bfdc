package admin_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/mirror/internal/admin"
	"github.com/afterimage-db/afterimage/mirror/internal/source/sourcetest"
)

func alerting(receivers ...string) rules.Profile {
	return rules.Profile{Name: "pay", Rules: []rules.Rule{{Alert: receivers}}}
}

func TestAProfileThatIsShownAndAppliedKeepsItsSecrets(t *testing.T) {
	_, profiles := newServices(t)
	root := sourcetest.As(t, profiles.Shared, access.User{Name: "root", Role: access.Admin})
	secret := []string{"https://h/S3cr3t-a", "https://h/S3cr3t-b", "https://h#token=S3cr3t", "kafka://u:S3cr3t@h/t"}
	_, err := profiles.ApplyProfile(root, alerting(secret...))
	sourcetest.Check(t, err)
	shown, err := profiles.Profile(root, "pay")
	sourcetest.Check(t, err)
	if all := fmt.Sprint(shown.YAML(), profiles.Control.State().Actions); strings.Contains(all, "S3cr3t") {
		t.Errorf("a secret is in %s", all)
	}
	urls := shown.Rules[0].Alert
	for range 2 { // The second time, the first URL is gone.
		_, err = profiles.ApplyProfile(root, alerting(urls[3], urls[2], urls[1]))
		sourcetest.Check(t, err)
		stored, _ := profiles.Control.State().Profiles.Find("pay")
		if got := stored.Profile.Receivers(); !slices.Equal(got, []string{secret[3], secret[2], secret[1]}) {
			t.Errorf("%q is stored as %q", urls, got)
		}
	}
	other := alerting(urls[1])
	other.Name = "other"
	for _, p := range []rules.Profile{alerting(urls[0]), alerting(strings.Replace(urls[2], "/h", "/i", 1)), other} {
		if _, err := profiles.ApplyProfile(root, p); !errors.Is(err, refusal.Invalid) {
			t.Errorf("%s gives %v", p.YAML(), err)
		}
	}
}

func TestAnAdminDecidesWhereRowsMayGo(t *testing.T) {
	_, profiles := newServices(t)
	receivers := admin.ReceiverService{Shared: profiles.Shared}
	root := sourcetest.As(t, profiles.Shared, access.User{Name: "root", Role: access.Admin})
	ann := sourcetest.As(t, profiles.Shared, access.User{Name: "ann", Role: access.Auditor})
	if _, err := profiles.ApplyProfile(ann, alerting("https://h/a")); !errors.Is(err, refusal.Forbidden) {
		t.Errorf("an auditor's host gives %v", err)
	}
	if _, err := profiles.ApplyProfile(root, alerting("file:///log/a.jsonl")); !errors.Is(err, refusal.Invalid) {
		t.Errorf("an admin's folder gives %v", err)
	}
	if _, err := receivers.AllowReceiver(root, receiver.Allowance{Place: profiles.Data}); err == nil {
		t.Error("the data folder is allowed")
	}
	_, err := receivers.AllowReceiver(root, receiver.Allowance{Place: "H"})
	sourcetest.Check(t, err)
	_, err = profiles.ApplyProfile(ann, alerting("https://h/a"))
	sourcetest.Check(t, err)
	revoked, err := receivers.RevokeReceiver(root, "h")
	sourcetest.Check(t, err)
	applied, err := profiles.ApplyProfile(root, alerting("https://h/a", "syslog://i"))
	sourcetest.Check(t, err)
	sourcetest.Check(t, receivers.AllowNamedReceivers(t.Context()))
	if got := profiles.Control.State().Allowlist; !slices.Equal(got, receiver.Allowlist{{Place: "i:514"}}) ||
		len(revoked.Warnings) != 1 || len(applied.Warnings) != 1 {
		t.Errorf("%v is allowed, after %q and %q", got, revoked.Warnings, applied.Warnings)
	}
}

func TestReceiversFromBeforeTheUpgradeStayAllowed(t *testing.T) {
	_, profiles := newServices(t)
	for _, p := range []rules.Profile{alerting("http://gone"), alerting("https://h/a#old", "syslog://i", "http://*")} {
		sourcetest.Check(t, profiles.Control.Apply(control.Command{Profile: &rules.Version{Profile: p}}))
	}
	sourcetest.Check(t, admin.ReceiverService{Shared: profiles.Shared}.AllowNamedReceivers(t.Context()))
	state := profiles.Control.State()
	if !slices.Equal(state.Allowlist, receiver.Allowlist{{Place: "h:443"}, {Place: "i:514"}}) ||
		!strings.HasPrefix(state.Actions[len(state.Actions)-1].Note, "h:443, i:514 may receive rows") {
		t.Errorf("%v is allowed, on the record as %v", state.Allowlist, state.Actions)
	}
}
