package admin

import (
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/control/access"
)

func TestANameThatIsNoUsersSuggestsThoseOfTheProvider(t *testing.T) {
	users := map[string]access.User{"sso:dan": {}, "sso:eve@example.test": {}, "danny": {}}
	for typed, want := range map[string]string{
		"dan": "did you mean sso:dan?", "Eve": "did you mean sso:eve@example.test?", "bob": "look",
	} {
		if err := noUser(users, typed, "look"); !strings.HasSuffix(err.Error(), "; "+want) {
			t.Errorf("%q gives %v", typed, err)
		}
	}
}
