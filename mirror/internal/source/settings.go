package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// DescribeChanges words the settings that differ, with no password.
func (sh Shared) DescribeChanges(before, after control.Source) string {
	words := func(s control.Source) []string {
		return []string{
			"address " + s.Address, "snapshot-every " + s.SnapshotEvery.String(),
			"verify-every " + s.VerifyEvery.String(), "drill-every " + s.DrillEvery.String(),
			fmt.Sprint("verify-rate ", s.VerifyRate), "retain " + s.Retain.String(),
			fmt.Sprint("retain-size ", s.RetainSize), "sync " + s.Sync.String(),
			fmt.Sprint("auto-failover ", s.AutoFailover), "failover-grace " + s.FailoverGrace.String(),
		}
	}
	old, changes := words(before), sh.describeStandbyChanges(before, after)
	changes = append(changes, words(after)...)
	if before.SecretHash != nil && !slices.Equal(before.SecretHash, after.SecretHash) {
		changes = append(changes, "a new join token")
	}
	changes = slices.DeleteFunc(changes, func(word string) bool { return slices.Contains(old, word) })
	if len(changes) == 0 {
		return ""
	}
	return ": " + strings.Join(changes, ", ")
}

func (sh Shared) describeStandbyChanges(before, after control.Source) (changes []string) {
	words := func(s control.Standby) []string {
		return []string{
			"standby " + sh.DescribeDSN(s.DSN), fmt.Sprint("paused ", s.Paused), "apply " + cmp.Or(s.Apply, "auto"),
			"delay " + s.Delay.String(), fmt.Sprint("include ", s.Include), fmt.Sprint("exclude ", s.Exclude),
		}
	}
	var names []string
	for _, standby := range slices.Concat(after.AllStandbys(), before.AllStandbys()) {
		if !slices.Contains(names, standby.Name) {
			names = append(names, standby.Name)
		}
	}
	for _, name := range names {
		was, is := before.Standby(name), after.Standby(name)
		old, label := words(was), applier.Label{}
		if len(names) > 1 {
			label.Name = name
		}
		if was.DSN != is.DSN {
			old[0] = "" // Only the password may differ.
		}
		changed := slices.DeleteFunc(words(is), func(word string) bool { return slices.Contains(old, word) })
		if len(changed) > 0 {
			changes = append(changes, label.Say(strings.Join(changed, ", ")))
		}
	}
	return changes
}

// BareStatus says only which servers the source's name stands for.
func (s *Source) BareStatus() api.SourceStatus {
	settings := s.Settings.Get()
	status, facts := api.SourceStatus{Name: s.Name, Standbys: []api.StandbyStatus{}}, []string{settings.ID}
	for _, standby := range settings.AllStandbys() {
		facts = append(facts, s.addressOf(standby.DSN), standby.Named.UTC().Format(time.RFC3339Nano))
	}
	for _, standby := range settings.Standbys() {
		status.Standbys = append(status.Standbys,
			api.StandbyStatus{Name: standby.Name, Server: s.DescribeDSN(standby.DSN), Warnings: []string{}})
	}
	status.Upkeep = api.UpkeepStatus{
		SnapshotEverySeconds: settings.SnapshotEvery.Seconds(), VerifyEverySeconds: settings.VerifyEvery.Seconds(),
		DrillEverySeconds: settings.DrillEvery.Seconds(), RetainSeconds: settings.Retain.Seconds(),
		VerifyRate: settings.VerifyRate, RetainSize: settings.RetainSize,
	}
	status.Revision, status.Standby = api.RevisionOf(facts...), status.StandbyCalled(control.DefaultStandby).Server
	return status
}

func (s *Source) CheckShown(ctx context.Context) error { return s.BareStatus().CheckShown(ctx) }

// DescribeDSN names an account and its server, with no password.
func (sh Shared) DescribeDSN(text string) string {
	if login, err := sh.Engine.ParseLogin(text); err == nil {
		return login.String()
	}
	return "none"
}

// addressOf says which server a DSN names, whatever its account and options. It is empty without one.
func (sh Shared) addressOf(dsn string) string {
	login, _ := sh.Engine.ParseLogin(dsn)
	return login.Addr
}
