package console

import (
	"net/url"
	"reflect"
	"testing"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func TestOnlyTheSettingsThatWereEditedAreSent(t *testing.T) {
	// Someone else has set drills to daily since the page was shown.
	now := api.UpkeepStatus{DrillEverySeconds: 86400, RetainSeconds: 14 * 86400, VerifyRate: 1234567}
	sent := url.Values{
		"drill-every": {"0"}, "was-drill-every": {"0"}, "verify-rate": {"1234567"}, "retain": {" 7d "},
		"retain-size": {"5GB"},
	}
	got, err := upkeepFormOf(now, sent, access.Caller{}).changes()
	want := api.Upkeep{Retain: new("7d"), RetainSize: new(int64(5e9))}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	if effects := losses(now, got); len(effects) != 2 {
		t.Errorf("two tighter limits give %q", effects)
	}
	for _, looser := range []string{"30d", "0"} {
		if effects := losses(now, api.Upkeep{Retain: &looser}); effects != nil {
			t.Errorf("%s gives %q", looser, effects)
		}
	}
}
