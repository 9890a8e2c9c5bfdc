package console

import (
	"io/fs"
	"regexp"
	"strings"
	"testing"
)

func TestAMessageNamesFieldsAndPages(t *testing.T) {
	for _, c := range []struct{ message, want string }{
		{`--since: "--until" is not a time`, `Since: "--until" is not a time`},
		{"--since (a) is later than --until (b)", "Since (a) is later than “Until” (b)"},
		{"it is partial; pass --force", "It is partial; pass “Force”"},
		{"the agent's filter is on: --exclude a.b", "The agent's filter is on: <--exclude> a.b"},
		{"--dsn: the agent", "Server: the agent"},
		{"restart it with --data-key FILE", "restart it with <--data-key> FILE"},
		{"duplicate ‹a --key b› in `--table`", "duplicate ‹a --key b› in `--table`"},
		{"start `afterimage agent` there", "start <afterimage agent> there"},
		{"then run `afterimage source retry s --target far`", "then use [Retry /recovery/s/stopped?target=far]"},
		{"run `afterimage source set s --sync off`", "use [Protection /recovery/s/protection] (Sync mode: off)"},
		{"with: afterimage source set s --standby DSN", "with: [Standbys /recovery/s/standbys]"},
		{"afterimage source set s --retain 14d", "[Settings /recovery/s/settings] (Keep for: 14d)"},
		{"see `afterimage verify s`", "see [which rows differ /recovery/s/differences]"},
		{"`afterimage verify s --repair` settles that", "[Repair /recovery?source=s] settles that"},
		{"`afterimage audit search --op ddl --unreviewed`", "[Trail /trail?op=ddl&unreviewed=true]"},
		{"`afterimage restore s --to DSN --table a.b`", "[Restore /recovery/s/restore?tables=a.b]"},
		{"`afterimage promote ../../signout`", "[Failover /recovery]"},
		{"`afterimage `", "<afterimage >"},
	} {
		var got strings.Builder
		for _, p := range prose(c.message) {
			switch {
			case p.Address != "":
				got.WriteString("[" + p.Text + " " + p.Address + "]")
			case p.Code:
				got.WriteString("<" + p.Text + ">")
			default:
				got.WriteString(p.Text)
			}
		}
		if got.String() != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.message, &got, c.want)
		}
	}
}

func TestNoTemplateCountsByHand(t *testing.T) {
	byHand := regexp.MustCompile(`{{(count [^}]*|\.\w*(Differences|Total))}} [a-z]+s\b|\ban? {{\.Role}}|maxlength`)
	names, _ := fs.Glob(files, "templates/*.html")
	for _, name := range names {
		text, _ := files.ReadFile(name)
		if found := byHand.Find(text); found != nil {
			t.Errorf("%s has %s", name, found)
		}
	}
}
