package witness

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/connlog"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

func TestAssignmentsThatBlindTheAudit(t *testing.T) {
	const own, unlogged = dbconn.Signer("secret"), "SET sql_log_bin = OFF"
	for statement, want := range map[string]string{
		"SET sql_log_bin = 0":                                   "sql_log_bin=0",
		"/* a */ set\n@@SESSION.`SQL_LOG_BIN` := 'off'":         "sql_log_bin=OFF",
		"/*!50530 SET @a = f(1, 2), @@sql_log_bin = 1 - 1 */":   "sql_log_bin=",
		"SET sql_log_bin = '4111 1111'":                         "sql_log_bin=",
		"EXECUTE IMMEDIATE 'SET sql_log_bin = 0'":               "sql_log_bin=0",
		"SET STATEMENT binlog_format = MIXED FOR DO 1":          "binlog_format=MIXED",
		"SET GLOBAL a = 1, binlog_row_image = NOBLOB":           "global binlog_row_image=NOBLOB",
		"SET GLOBAL a = 1, @@binlog_row_image = NOBLOB":         "binlog_row_image=NOBLOB",
		"SET @@global.a = 1, binlog_format = 'statement'":       "binlog_format=STATEMENT",
		"SET sql_log_bin = 1, binlog_format = ROW":              "",
		"SET @sql_log_bin = 0, @a = @@sql_log_bin":              "",
		"SET PERSIST_ONLY binlog_format = MIXED":                "",
		"SELECT @@sql_log_bin = 0":                              "",
		"/* SET sql_log_bin = 0 */ DO '\nSET sql_log_bin = 0;'": "",
		own.Sign(7, unlogged):                                   "",
		own.Sign(8, unlogged):                                   "sql_log_bin=OFF",
		dbconn.Signer("").Sign(7, unlogged):                     "mirror sql_log_bin=OFF",
	} {
		for _, mariaDB := range []bool{false, true} {
			b := testLogReader(t, mariaDB)
			b.sets.signer, b.sets.dialect = own, sqltext.Dialect{Version: 100000, MariaDB: mariaDB}
			log := connects(7, "ann") + general(7, "Query", statement)
			if mariaDB {
				escaped := strings.NewReplacer("'", `\'`, "\n", `\n`).Replace(statement)
				log = audited("ann", 7, 0, "CONNECT", "") + audited("ann", 7, 50, "QUERY", "'"+escaped+"'")
			}
			appendTo(t, b.tail.path, log)
			b.readPast(math.MaxInt64)
			var got string
			for _, a := range b.sets.take() {
				if !a.sound && a.by.User == "ann" {
					got += map[bool]string{true: "global "}[a.global] +
						map[bool]string{true: "mirror "}[a.claimsMirror] + a.setting + "=" + a.value
				}
			}
			if got != want {
				t.Errorf("%q, MariaDB %t: got %q, want %q", statement, mariaDB, got, want)
			}
		}
	}
}

func TestWhoeverUninstallsTheAuditPluginIsNamed(t *testing.T) {
	for statement, want := range map[string]int{
		`UNINSTALL SONAME \'server_audit.so\'`: 1, "uninstall plugin if exists SERVER_AUDIT": 1,
		"UNINSTALL PLUGIN other": 0, "/* a */ DO 1 /* UNINSTALL PLUGIN server_audit */": 0,
	} {
		b := testLogReader(t, true)
		appendTo(t, b.tail.path, audited("ann", 7, 0, "CONNECT", "")+audited("ann", 7, 50, "QUERY", "'"+statement+"'"))
		b.readPast(math.MaxInt64)
		var l lookout
		for _, a := range b.sets.take() {
			l.assigned(a, change.Actor{Account: a.by.User})
		}
		if len(l.Spots) != want || want > 0 && l.Spots[0].What() != "ann uninstalled server_audit" {
			t.Errorf("%s gives %+v", statement, l.list())
		}
	}
}

func TestOnlyTheAgentLeavesTheLogWithoutDoubt(t *testing.T) {
	for signer, believed := range map[dbconn.Signer]bool{"secret": true, "guess": false, "": false} {
		b := testLogReader(t, false)
		b.sets.signer = "secret"
		appendTo(t, b.tail.path, connects(8, "agent")+general(8, "Query", signer.Sign(8, "SET sql_log_off = ON")))
		b.readPast(0)
		if b.believes(7, stream.Position{}, always) != believed {
			t.Errorf("signed by %q, want thread ids believed: %t", signer, believed)
		}
	}
}

func spansOf(l *lookout) (spans string) {
	for _, s := range l.Spots {
		spans += fmt.Sprint(s.From.Unix(), "-")
		if !s.Open() {
			spans += fmt.Sprint(s.Until.Unix(), " ")
		}
	}
	return spans
}

func TestAFloodOfUnloggedSessionsIsOneBlindSpot(t *testing.T) {
	var l lookout
	pass := func(now int64) {
		l.endSessions(time.Unix(now, 0), func(uint64) (time.Time, bool) { return time.Unix(now, 0), true })
	}
	session := func(now int64) {
		l.assigned(assignment{setting: "sql_log_bin", by: login{ID: uint64(now)}, time: now},
			change.Actor{Account: "ann@%"})
		pass(now)
	}
	session(100)
	session(100) // It is read again.
	for now := int64(110); now <= 900; now += 10 {
		session(now)
	}
	if got := spansOf(&l); got != "100-100 110-" {
		t.Errorf("in the flood, the blind spots are %q", got)
	}
	pass(1000)
	session(2000)
	if got := spansOf(&l); got != "100-100 110-900 2000-2000 " {
		t.Errorf("after the flood, the blind spots are %q", got)
	}
}

func TestOnlyAChangeOfAGlobalSettingIsABlindSpot(t *testing.T) {
	l := lookout{Settings: map[string]string{}}
	for i, format := range []string{"MIXED", "MIXED", "ROW", "STATEMENT", "STATEMENT", "ROW", "ROW", "ROW"} {
		settings := map[string]string{"binlog_format": format, "binlog_row_image": "FULL"}
		l.sawSettings(time.Unix(int64(100+i), 0), connlog.State{Settings: settings})
	}
	if got := spansOf(&l); got != "103-106 " {
		t.Errorf("the blind spots are %q", got)
	}
}
