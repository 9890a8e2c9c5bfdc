package rules

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/sqlaudit"
)

var now = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func parse(t *testing.T, text string) ([]Profile, error) {
	path := filepath.Join(t.TempDir(), "p.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Parse(path, now)
}

func TestProfilesAsPeopleSaveThem(t *testing.T) {
	const plain = "name: finance\nrules:\n  - tables: [billing.*, shop.orders]\n    since: 2026-01-02\n    keep: 90d\n"
	const want = "[tables billing.* shop.orders, since 2026-01-02T00:00:00Z, keep 90d]"
	texts := []string{
		plain, "\uFEFF" + strings.ReplaceAll(plain, "\n", "\r\n"), strings.ReplaceAll(plain, "\n", "\r"),
		"---\n# ours\n" + plain + "...\n",
		strings.Replace(plain, "  - ", "    ", 1), strings.TrimSpace(plain), "# caf\xe9\n" + plain,
		`{"name": "finance", "rules": [{"tables": ["billing.*", "shop.orders"], "since": "2026-01-02", "keep": ` +
			`"90d"}]}`,
	}
	for old, spellings := range map[string][]string{
		"2026-01-02": {
			"'2026-01-02'", "2026-1-2", "2026/01/02", "2.1.2026", "2 Jan 2026", "January 2, 2026", "20260102",
			"2026-01-02 00:00",
			"2026-01-02T00:00:00Z", "2026-01-02 01:00:00 +01:00", "2026-01-02 00:00:00.000 UTC", "58d",
			"2026-01-02  # audit began",
		},
		"90d":                      {"90 days", "2160h", "90 d"},
		"[billing.*, shop.orders]": {"billing.*, shop.orders", "\n      - billing.*\n      - '`shop`.`orders`'"},
		"tables:":                  {"table:", "Tables:"},
	} {
		for _, spelling := range spellings {
			texts = append(texts, strings.Replace(plain, old, spelling, 1))
		}
	}
	for _, text := range texts {
		if profiles, err := parse(t, text); err != nil || profiles[0].String() != want {
			t.Errorf("%q gives %v (%v)", text, profiles, err)
		}
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	for rule, want := range map[string]string{
		"tabels: a.b":            `line 4: there is no key "tabels"`,
		"tables: orders":         "line 4: tables: .*names no database",
		"tables: []":             "line 4: tables has no value",
		"tables:":                "line 4: tables has no value",
		"tables: *.orders":       "line 4.* quotes",
		"since: 01/02/2026":      "line 4: since: .*ambiguous; write 2026-02-01 or 2026-01-02",
		"keep:\u00a01d":          "line 4: .*no-break space",
		"since: 2026-02-30":      "line 4: since: .*is not a time",
		"keep: 90":               "line 4: keep: 90 has no unit",
		"keep: [1d, 2d]":         "line 4: keep takes one value",
		"keep: 0d":               "line 4: keep: .*nothing",
		"keep: 99999y":           "line 4: keep: ",
		"ops: [insert, upsert]":  `line 4: ops: .*"upsert"`,
		"https://u:pw@host: b":   "line 4: a URL stands where a key should",
		"alert_per: hour":        "line 4: alert_per: write change or transaction",
		"alert: ftp://u:pw@host": "line 4: alert: write a URL",
		"source: b":              "line 4.*source",
		"mask: caf\xe9":          "line 4: this is not UTF-8",
		"\tkeep: 1d":             "line 4",
	} {
		_, err := parse(t, "name: x\nrules:\n  - source: a\n    "+rule+"\n")
		if err == nil || !regexp.MustCompile(want).MatchString(err.Error()) || strings.Contains(err.Error(), "pw@") {
			t.Errorf("%q gives %v, want %s", rule, err, want)
		}
	}
}

func TestWhatARuleMatches(t *testing.T) {
	orders := change.TableName{Database: "shop", Table: "orders"}
	policy := History{
		{
			Profile: Profile{
				Name: "p", Rules: []Rule{{Tables: []string{"shop.orders"}, ExceptAccounts: []string{"'app'@'%'"}}},
			},
		},
	}.Policy("s", "id", sqlaudit.SQL{})
	for want, records := range map[bool][]change.Record{
		true: {
			{Op: change.Update, Database: "shop", Table: "orders", Actor: change.Nobody},
			{Op: change.Update, Database: "shop", Table: "orders", Actor: change.Actor{Account: "app2@host"}},
			{Op: change.Delete, Database: "shop", Table: "customers", Cascades: []change.TableName{orders}},
			{Op: change.DDL, Database: "shop", Table: "old", Tables: []change.TableName{orders}},
			{Op: change.DDL, Database: "shop", SQL: "DROP SCHEMA shop"}, {Op: change.Unknown}, {Op: change.Admin},
		},
		false: {
			{Op: change.Update, Database: "shop", Table: "orders", Actor: change.Actor{Account: "app@10.0.0.1"}},
			{Op: change.Update, Database: "shop", Table: "items"}, {Op: change.Account},
			{Op: change.DDL, Database: "other", SQL: "DROP DATABASE other"},
			{Op: change.DDL, Database: "shop", SQL: "DROP PROCEDURE p"},
		},
	} {
		for _, record := range records {
			if policy.Keeps(&record, trail.Place{}, now) != want {
				t.Errorf("keeps %+v: want %v", record, want)
			}
		}
	}
}

func TestNoLiteralOutlastsAMask(t *testing.T) {
	for sql, want := range map[string]string{
		`UPDATE t SET pin = 1234, a = "x", b = x'41', c = -1.5e3 -- pin 1234`: `UPDATE t SET pin = '<masked>', ` +
			`a = '<masked>', b = '<masked>', c = -'<masked>'`,
		`INSERT /* 1234 */ INTO t VALUES ('it''s', _utf8'1234…`: `INSERT INTO t VALUES ('<masked>', ` +
			`_utf8'<masked>'`,
		`INSERT INTO t VALUES ('c:\', 'secret')`: `INSERT INTO t VALUES ('<masked>' …`,
		`DO '81'"1122", 1'2'`: `DO '<masked>' '<masked>', ` +
			`'<masked>' '<masked>'`,
		`SET STATEMENT max_statement_time = 5 FOR DELETE FROM t`: `DELETE FROM t`,
	} {
		got := (sqlaudit.SQL{}).HideLiterals(sql, Hidden)
		if got != want || (sqlaudit.SQL{}).HideLiterals(got, Hidden) != got {
			t.Errorf("%s\n got  %s\n want %s", sql, got, want)
		}
	}
}

func TestAnAgeCountsFromItsFirstApplication(t *testing.T) {
	first, err := parse(t, "name: x\nrules: {since: 30d}")
	if err != nil {
		t.Fatal(err)
	}
	again, _ := Profile{
		Name: "x", Rules: []Rule{{Since: now, SinceAge: first[0].Rules[0].SinceAge}, {Since: now, SinceAge: "1s"}},
	}.Succeed(first[0])
	if !again.Rules[0].Since.Equal(now.AddDate(0, 0, -30)) || !again.Rules[1].Since.Equal(now) {
		t.Errorf("got %s", again)
	}
}

func TestManyVersionsOfOverlappingRules(t *testing.T) {
	var ruleHistory History
	for range 200 { // Were each rule to ask the version before it, this would not end.
		ruleHistory = append(ruleHistory, Version{
			Profile: Profile{Name: "p", Rules: []Rule{{}, {}}}, From: map[string]trail.Place{"id": trail.End},
		})
	}
	if ruleHistory.Policy("s", "id", sqlaudit.SQL{}).Keeps(&change.Record{Op: change.Insert}, trail.Place{}, now) {
		t.Error("a record from before every edition is kept")
	}
}

func TestAccountsAreReadAsInASearchOrRefused(t *testing.T) {
	for _, key := range []string{"accounts", "except_accounts"} {
		var r Rule
		err := r.Set(key, []string{"app @ localhost, unknown@%"}, time.Now())
		if got := strings.Join(*r.list(key), " "); err != nil || got != "app@localhost unknown@%" {
			t.Errorf("%s: got %q and %v", key, got, err)
		}
		if err := r.Set(key, []string{"dba, Unknown"}, time.Now()); err == nil {
			t.Errorf("%s takes unknown, which would match nothing", key)
		}
	}
}
