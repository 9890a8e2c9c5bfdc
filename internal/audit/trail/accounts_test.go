package trail

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

func TestAnExceptedAccountHidesNoChangeThatLacksOne(t *testing.T) {
	all := []string{"app@%", "app@10.0.0.5", "apple@%", "dba@localhost", ""}
	for _, c := range []struct {
		only, except string
		want         []string
	}{
		{"", "app", all[2:]},
		{"", "app@10.0.%, dba", []string{"app@%", "apple@%", ""}},
		{"", "*", []string{""}},
		{"app*", "app", []string{"apple@%"}},
	} {
		query := Query{Accounts: strings.Fields(c.only), ExceptAccounts: []string{c.except}}
		filter, err := query.Compile(time.Now(), nil)
		got := slices.DeleteFunc(slices.Clone(all), func(account string) bool {
			return !filter.Matches(change.Record{Op: change.Update, Actor: change.Actor{Account: account}})
		})
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q and %v, want %q", query, got, err, c.want)
		}
	}
	for _, refused := range []string{"app,unknown", ""} {
		if (Query{ExceptAccounts: []string{refused}}).Check() == nil {
			t.Errorf("%q was taken", refused)
		}
	}
}
