package rules

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/sqlaudit"
)

func profileOf(t *testing.T, name, rules string) Profile {
	t.Helper()
	if rules == "" {
		return Profile{Name: name}
	}
	profiles, err := parse(t, "name: "+name+"\nrules: ["+rules+"]")
	if err != nil {
		t.Fatal(err)
	}
	return profiles[0]
}

func TestWhatAChangeUnmasks(t *testing.T) {
	const card = "{tables: shop.pay, mask: card}"
	for _, c := range []struct{ before, after, other, want string }{
		{card, "", "", "card in shop.pay"},
		{card, "{tables: shop.pay}", "", "card in shop.pay"},
		{card, "{tables: shop.pay, mask: card, source: a}", "", "card in shop.pay"},
		{card, "{tables: shop.pay, mask: CARD, keep: 1d}", "", ""},
		{card, "", "{mask: pay.c*}", ""},
		{card, "", "{tables: 'shop.*', mask: card}", ""},
		{card, "", "{tables: shop.other, mask: card}", "card in shop.pay"},
		{card, "", "{mask: other.card}", "card in shop.pay"},
		{"{tables: 'shop.*', mask: card}", card, "", "card in shop.*"},
		{"{source: [a, b], mask: [pin, 'c*']}", "{source: a, mask: [pin, card]}", "", "c* of a, c* of b, pin of b"},
	} {
		ruleHistory := History{{Profile: profileOf(t, "p", c.before)}, {Profile: profileOf(t, "other", c.other)}}
		if got := strings.Join(ruleHistory.Unmasks(profileOf(t, "p", c.after)), ", "); got != c.want {
			t.Errorf("%+v: it unmasks %q", c, got)
		}
	}
}

func TestARuleWithOnlyAMaskKeepsNothing(t *testing.T) {
	for _, c := range []struct {
		stored, applied string
		keeps, warns    bool
	}{
		{"", "{mask: card}", false, false},
		{"", "{source: s, mask: card}", false, false},
		{"", "{tables: shop.pay, mask: card, keep: None}", false, false},
		{"", "{mask: card, keep: forever}", true, false},
		{"", "{tables: shop.pay, mask: card}", true, true},
		{"{mask: card, keep: none}", "{mask: [card, pin]}", false, false},
		{"{mask: card}", "{mask: [card, pin]}", true, true}, // As an earlier release has stored it.
		{"{mask: card}", "{mask: card, keep: none}", false, false},
	} {
		stored := profileOf(t, "p", c.stored)
		next, err := profileOf(t, "p", c.applied).Succeed(stored)
		if err != nil {
			t.Fatal(err)
		}
		record := change.Record{Op: change.Insert, Database: "shop", Table: "pay"}
		keeps := History{{Profile: stored}, {Profile: next}}.Policy("s", "id", sqlaudit.SQL{}).Keeps(&record,
			trail.Place{}, now)
		if warning := next.Rules[0].KeepWarning(); keeps != c.keeps || (warning != "") != c.warns {
			t.Errorf("%+v: it keeps: %v, and warns %q", c, keeps, warning)
		}
	}
}

func TestAMaskOnATableKeepsItNoLongerAndNoShorter(t *testing.T) {
	const card = "{tables: shop.pay, mask: card}"
	for _, c := range []struct{ other, stored, applied, want string }{
		{"{keep: 30d}", "", card, "30d"},
		{"{keep: 30d}, {tables: 'shop.*', keep: 1y}, {tables: hr.pay}", "", card, "365d"},
		{"{keep: 30d}, {ops: ddl}, {source: s}", "", card, "30d"},
		{"", "", card + ", {keep: 2d}", "2d"},
		{"{keep: 30d}", "{tables: shop.pay, ops: ddl}", card + ", {tables: shop.pay, ops: ddl}", "30d"},
		{"{keep: 1d}", "{tables: shop.pay, mask: card, keep: 30d}", card, "30d"},
		{"{keep: 30d}", "{tables: 'shop.*', keep: 7y}", card, "2555d"},
		{"{keep: 30d}", card, "{tables: shop.pay, mask: [card, pin]}", "forever"}, // As a release stored it.
		{"{tables: hr.pay, keep: 1d}", "", card, "forever"},
	} {
		ruleHistory := History{{Profile: profileOf(t, "other", c.other)}, {Profile: profileOf(t, "p", c.stored)}}
		next, notes := ruleHistory.SettleKeeps(profileOf(t, "p", c.applied))
		if r := next.Rules[0]; r.Keeping() != c.want || (r.KeepWarning() == "") == (len(notes) == 0) {
			t.Errorf("%+v: it keeps %s, warns %q and notes %q", c, r.Keeping(), r.KeepWarning(), notes)
		}
	}
}

func TestWaitingAlertsGoToTheNewURLOfTheirRule(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{"{alert: http://a}", "{alert: http://b, keep: 1d}", "[{http://a http://b}]"},
		{"{alert: [http://a, http://c]}", "{alert: [http://c, http://b]}", "[{http://a http://b}]"},
		{"{alert: http://a}", "{alert: [http://a, http://b]}", "[]"},
		{"{tables: s.t, alert: http://a}", "{tables: s.u, alert: http://b}", "[]"},
		{"{source: s, alert: http://a}", "{source: z, alert: http://b}", "[]"},
	} {
		from := map[string]trail.Place{"id": trail.End}
		ruleHistory := History{
			{Profile: profileOf(t, "p", c.before)}, {Profile: profileOf(t, "p", c.after), From: from},
		}
		policy := ruleHistory.Policy("s", "id", sqlaudit.SQL{})
		if got := fmt.Sprint(policy.After(1).Moves); got != c.want {
			t.Errorf("%+v: it moves %s", c, got)
		}
		// The trail may not have reached a change from before the edit.
		sent, _ := policy.Alerting("http://b", &change.Record{Op: change.Insert}, trail.Place{})
		if (sent != nil) != (c.want != "[]") {
			t.Errorf("%+v: an earlier change is sent for %v", c, sent)
		}
	}
}

func TestReceiversAsPeopleTypeThem(t *testing.T) {
	const a, b, secret = "https://a.example/x?ids=1,2", "syslog+udp://b.example:514", "https://u:pw@c.example/x"
	succeed := func(text string) (Rule, error) {
		return Rule{Alert: []string{text}}.Succeed(Rule{Alert: []string{secret}})
	}
	for _, between := range []string{",", ", ", " , ", " ", ";", "\r\n", ",\n"} {
		if got, err := succeed(" " + a + between + b + between); err != nil ||
			!slices.Equal(got.Alert, []string{a, b}) {
			t.Errorf("with %q between: %q (%v)", between, got.Alert, err)
		}
	}
	if got := profileOf(t, "p", "{alert: '"+a+", "+b+"'}").Rules[0].Alert; !slices.Equal(got, []string{a, b}) {
		t.Errorf("in a file: %q", got)
	}
	if got, err := succeed("https://u:xxxxx@c.example/x"); err != nil || got.Alert[0] != secret {
		t.Errorf("as it was shown: %q (%v)", got.Alert, err)
	}
	for text, want := range map[string]string{
		a + ", b.example/y": "no space", a + ",ftp://b.example": "write a URL",
		"https://u:xxxxx@d.example/x": "type it again", b + "?max-size=8k": "number of bytes",
	} {
		if _, err := succeed(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", text, err, want)
		}
	}
}
