package server

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/system"
)

// Checks judges the settings of a source and its standby.
type Checks struct{}

// Obstacles returns the checks on which a switchover refuses. Successor is the user in its --standby, if it has one.
func (c Checks) Obstacles(source, standby engine.ServerSettings, successor string) []checkup.Check {
	checks := []checkup.Check{c.CheckFence(source), c.CheckPrivileges(standby), checkLog(standby)}
	if successor != "" {
		checks = append(checks, checkRejoin(source, standby, successor))
	}
	replication := c.CheckReplication(source, standby)
	if len(replication) == 0 && len(source.Replicas) > 0 {
		replication = []checkup.Check{checkup.Passed("replication", "the source has replicas ("+
			strings.Join(source.Replicas, "; ")+"), which a switchover waits for, and which are then yours to move")}
	} else if len(replication) == 0 && source.Complete {
		replication = []checkup.Check{{Name: "replication", Finding: "neither server has replication of its own"}}
	}
	checks = append(checks, replication...)
	if source.MariaDB || source.Setting("gtid_mode") != "OFF" {
		checks = append(checks, c.CheckHistory(source.MariaDB, standby))
	}
	return checks
}

// Compare returns the checks of a drill: all that a switchover refuses on, with the standby's account in its
// --standby, and then all that would not go on as before. The checks of one name follow each other.
// Route is the mirror's address on the way to the source, or empty.
func (c Checks) Compare(source, standby engine.ServerSettings, route string) []checkup.Check {
	all := slices.Concat(c.Obstacles(source, standby, standby.User()),
		[]checkup.Check{checkReadOnly(standby), checkNextApplier(source, standby),
			checkNextAgent(source, standby), compareAccounts(source, standby), compareTriggers(source, standby),
			compareEvents(source, standby)},
		[]checkup.Check{checkRejoinHost(source, standby, route)}, compareSettings(source, standby),
		c.CompareAudit(source, standby))
	if !source.Complete {
		all = append(all, checkup.Failed("replication",
			"the agent is of an older release, which does not look at the source's replication", "upgrade it"))
	}
	var checks []checkup.Check
	for _, name := range []string{
		"fence", "promotion", "rejoin", "agent", "replication", "history", "accounts", "triggers", "events", "settings",
		"audit",
	} {
		named := slices.DeleteFunc(slices.Clone(all), func(one checkup.Check) bool { return one.Name != name })
		if slices.ContainsFunc(named, checkup.Check.Failed) {
			named = slices.DeleteFunc(named, func(one checkup.Check) bool { return !one.Failed() })
		} else if len(named) > 1 {
			named = named[len(named)-1:] // The last says the most.
		}
		checks = append(checks, named...)
	}
	return checks
}

// CheckFence says whether the agent could fence its source.
func (Checks) CheckFence(source engine.ServerSettings) checkup.Check {
	if len(source.Lacks) > 0 {
		return checkup.Failed("fence", "the agent's account, "+source.Login+", could not fence the source",
			grant("source", source.Login, source.Lacks))
	}
	return checkup.Passed("fence", "the agent could fence the source")
}

// CheckPrivileges says whether the mirror's account could promote the standby.
func (Checks) CheckPrivileges(standby engine.ServerSettings) checkup.Check {
	if len(standby.Lacks) > 0 {
		return checkup.Failed("promotion", "the mirror's account, "+standby.Login+", could not promote the standby",
			grant("standby", standby.Login, standby.Lacks))
	}
	return checkup.Passed("promotion", "the mirror could promote the standby")
}

func checkReadOnly(standby engine.ServerSettings) checkup.Check {
	switch {
	case standby.ReadOnlyState.Strict && !standby.MariaDB:
		return checkup.Failed("promotion", "the standby is super_read_only, "+
			"so the last transactions could not be applied", "run SET GLOBAL super_read_only = OFF there")
	case !standby.ReadOnlyState.ReadOnly:
		return checkup.Failed("promotion", "the standby is not read_only, so others can write to it",
			"run SET GLOBAL read_only = ON there, and then `afterimage verify`")
	}
	return checkup.Passed("promotion", "the standby is read-only, and the mirror could promote it")
}

func grant(server, account string, privileges []string) string {
	at := strings.LastIndexByte(account, '@')
	quote := func(text string) string { return "`" + strings.ReplaceAll(text, "`", "``") + "`" }
	return fmt.Sprintf("on the %s, run: GRANT %s ON *.* TO %s@%s", server, strings.Join(privileges, ", "),
		quote(account[:max(at, 0)]), quote(account[at+1:]))
}

// compareItems says how the standby's differ from the source's, given the state that each should have there.
func compareItems(
	name, privilege string, source, standby engine.ServerSettings, ours, theirs []engine.Item, fits func(
		onSource, onStandby string,
	) bool, remedy string,
) checkup.Check {
	if slices.Contains(source.Hidden, privilege) {
		return checkup.Failed(name, "the agent's account may not see the source's "+name,
			grant("source", source.Login, []string{privilege}))
	}
	if slices.Contains(standby.Hidden, privilege) {
		return checkup.Failed(name, "the mirror's account may not see the standby's "+name,
			grant("standby", standby.Login, []string{privilege}))
	}
	var faults []string
	states := map[string]string{}
	for _, item := range theirs {
		states[item.Name] = item.State
	}
	for _, item := range ours {
		if state, has := states[item.Name]; !has {
			faults = append(faults, "lacks "+item.Name)
		} else if !fits(item.State, state) {
			faults = append(faults, "has "+item.Name+" otherwise")
		}
		delete(states, item.Name)
	}
	for _, item := range theirs {
		if _, extra := states[item.Name]; extra && name != "accounts" {
			faults = append(faults, "alone has "+item.Name)
		}
	}
	const named = 10
	if len(faults) > named {
		faults = append(faults[:named], fmt.Sprintf("differs in %d more", len(faults)-named))
	}
	if len(faults) > 0 {
		return checkup.Failed(name, "the standby "+strings.Join(faults, ", "), remedy)
	}
	return checkup.Passed(name, fmt.Sprintf("the standby has the source's %d", len(ours)))
}

func compareAccounts(source, standby engine.ServerSettings) checkup.Check {
	// Each server may have an account for afterimage that the other has not, and its own provider's.
	ours := slices.DeleteFunc(slices.Clone(source.Accounts), func(a engine.Item) bool {
		user, _, _ := strings.Cut(a.Name, "@")
		return system.IsProvidersUser(user) || a.Name == source.Login || a.Name == standby.Login
	})
	// Another release words the same grants otherwise.
	sameRelease := source.MariaDB == standby.MariaDB && source.Version/100 == standby.Version/100
	return compareItems("accounts", "SELECT", source, standby, ours, standby.Accounts, func(a, b string) bool {
		return a == b || !sameRelease
	},
		"give each the same password, lock and grants on the standby as SHOW CREATE USER and SHOW GRANTS give on "+
			"the source")
}

func compareTriggers(source, standby engine.ServerSettings) checkup.Check {
	return compareItems("triggers", "TRIGGER", source, standby, source.Triggers, standby.Triggers,
		func(a, b string) bool { return a == b },
		"make them as the source has them, with `afterimage verify --repair` or by hand")
}

func compareEvents(source, standby engine.ServerSettings) checkup.Check {
	fits := func(onSource, onStandby string) bool {
		return onSource == "ENABLED" && strings.HasSuffix(onStandby, "SIDE_DISABLED") || onSource != "ENABLED" &&
			onStandby == onSource
	}
	return compareItems("events", "EVENT", source, standby, source.Events, standby.Events, fits,
		"on the standby, an event that the source has enabled must be DISABLE ON SLAVE, "+
			"and any other as on the source; `afterimage verify --repair` makes those that are missing")
}

var (
	// alike are the settings that applications or the mirror would notice a change in.
	alike = []string{
		"binlog_format", "binlog_row_image", "gtid_mode", "lower_case_table_names", "sql_mode", "time_zone",
		"character_set_server", "collation_server", "character_set_collations", "event_scheduler",
		"enable_cascade_triggers",
		"innodb_ft_enable_stopword", "innodb_ft_server_stopword_table", "innodb_ft_min_token_size",
		"innodb_ft_max_token_size", "ft_min_word_len", "ft_max_word_len", "ngram_token_size",
	}
	// safeguards must be 1 on the standby if they are on the source.
	safeguards = []string{"sync_binlog", "innodb_flush_log_at_trx_commit"}
)

// checkLog says whether a standby could be the source of a mirror.
func checkLog(standby engine.ServerSettings) checkup.Check {
	if standby.Setting("log_bin") != "ON" {
		return checkup.Failed("settings", "the standby writes no binary log, so it could not be mirrored in its turn",
			"set log_bin and a server_id in its settings, and restart it")
	}
	return checkup.Passed("settings", "the standby is set up as the source is, and writes a binary log")
}

func compareSettings(source, standby engine.ServerSettings) (checks []checkup.Check) {
	if lacking, remedy := LackingExtensions(source.Extensions, standby.Extensions); lacking != "" &&
		source.MariaDB == standby.MariaDB {
		checks = append(checks, checkup.Failed("settings", "the standby lacks "+lacking, remedy))
	}
	for _, setting := range source.Settings {
		value, has := standby.Settings.Find(setting.Name)
		differs := has && value != setting.State
		switch {
		case setting.Name == "sync_binlog" && source.Synced: // A failover sets it.
		case setting.Name == "server_id" && !differs:
			checks = append(checks, checkup.Failed("settings", "source and standby have the same server_id",
				"give the standby one of its own"))
		case differs && (slices.Contains(alike, setting.Name) || slices.Contains(safeguards, setting.Name) &&
			setting.State == "1"):
			checks = append(checks, checkup.Failed("settings",
				fmt.Sprintf("%s is %q on the source, and %q on the standby", setting.Name, setting.State, value),
				fmt.Sprintf("set %s = %q on the standby, in its settings file too", setting.Name, setting.State)))
		}
	}
	return checks
}
