package rights_test

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/rights"
)

// reached stands behind the guard, and panics at any call.
type reached struct{ api.Mirror }

// call reports whether a caller gets through to a method, which is given zero arguments.
func call(t *testing.T, gate *access.Gate, user access.User, name string) (through bool, err error) {
	ctx, release := gate.Attend(t.Context(), access.Caller{User: user})
	defer release()
	method := reflect.ValueOf(rights.Guard(gate, reached{})).MethodByName(name)
	arguments := []reflect.Value{reflect.ValueOf(ctx)}
	for i := 1; i < method.Type().NumIn(); i++ {
		arguments = append(arguments, reflect.Zero(method.Type().In(i)))
	}
	defer func() { through = recover() != nil }()
	results := method.Call(arguments)
	err, _ = results[len(results)-1].Interface().(error)
	return false, err
}

func TestEachRoleGetsThroughToItsOwnActionsOnly(t *testing.T) {
	accesses, err := access.OpenLog(vfs.NewMem(), "")
	if err != nil {
		t.Fatal(err)
	}
	gate := &access.Gate{Log: accesses, Users: func() (map[string]access.User, <-chan struct{}) { return nil, nil }}
	anyone := "ChangePassword CheckPrimary Cluster Describe Drills Failovers IssueToken Me RevokeToken Samples " +
		"Differences EndGrants Grants " +
		"Seal Snapshots Standbys Status Tables Verifications Versions Wait WriteMetrics "
	for role, own := range map[access.Role]string{
		access.Monitor: "",
		access.Operator: "Checkup CreateSnapshot Decide DeleteSnapshot Drill FailOver Pause Resume SetSource Verify " +
			"AddStandby RemoveStandby SetStandby",
		access.Auditor: "AllowedReceivers " +
			"Erase Activity AddRule ApplyProfile CheckSeals CloseWindow Coverage DeleteProfile Export Follow " +
			"History Moment OpenWindow Orphans PreviewProfile Profile Profiles Records RedoOrphans RemoveRule " +
			"ReplaceRule Report Search Show Transactions Undo WindowChanges Windows GiveGrant Review Evidence",
	} {
		for method := range reflect.TypeFor[api.Mirror]().Methods() {
			want := slices.Contains(strings.Fields(anyone+own), method.Name)
			through, err := call(t, gate, access.User{Name: "ann", Role: role}, method.Name)
			if through != want || !through && !errors.Is(err, refusal.Forbidden) {
				t.Errorf("%s calls %s: got through %t, error %v", role, method.Name, through, err)
			}
			if through, err := call(t, gate, access.User{Name: "root", Role: access.Admin}, method.Name); !through {
				t.Errorf("an admin is kept from %s: %v", method.Name, err)
			}
		}
	}
}
