package witness

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

var always = run{0, math.MaxInt64}

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		defer file.Close()
		_, err = file.WriteString(text)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func testLogReader(t *testing.T, mariaDB bool) *logReader {
	b := newLogbook(filepath.Join(t.TempDir(), "log"),
		&problems{log: slog.New(slog.DiscardHandler), said: map[string]bool{}})
	b.mariaDB = mariaDB
	t.Cleanup(b.tail.close)
	return b
}

func general(id int, command, argument string) string {
	return fmt.Sprintf("2026-03-01T14:00:00.000000+01:00\t%5d %s\t%s\n", id, command, argument)
}

func connects(id int, user string) string {
	return general(id, "Connect", user+"@h on  using TCP/IP")
}

func userOf(in *login) string {
	if in == nil {
		return ""
	}
	return in.User
}

func TestGeneralLog(t *testing.T) {
	ann, padding := connects(7, "ann"), strings.Repeat(" ", longestPiece-len(general(8, "Query", "SET pseudo_")))
	for name, c := range map[string]struct{ log, want string }{
		"plain":             {ann + general(7, "Query", "SELECT 'it\\'s', '\n'") + general(7, "Quit", ""), "ann"},
		"after a comment":   {general(8, "Query", "DO 1 -- it's\n/* ' */") + ann, "ann"},
		"at sign":           {connects(7, "a@b"), "a@b"},
		"ambiguous name":    {connects(7, "ann@h on x"), ""},
		"failed login":      {ann + general(7, "Connect", "Access denied for user 'ann'@'h' (using password: NO)"), ""},
		"same user again":   {ann + general(7, "Change user", "ann@h on db using SSL/TLS"), "ann"},
		"changed user":      {ann + general(7, "Change user", "bob@h on db using SSL/TLS"), ""},
		"forged in a quote": {general(8, "Query", "DO '\n"+ann+"'"), ""},
		"forged by itself":  {general(7, "Query", "DO '\\', '\n"+ann+"'"), ""},
		"borrowed":          {ann + general(8, "Query", "SET @@session.pseudo_thread_id=7"), ""},
		"another borrowed":  {ann + general(8, "Query", "SET @@session.pseudo_thread_id=6"), "ann"},
		"sum on two lines":  {ann + general(8, "Query", "SET pseudo_thread_id=6\n+1"), ""},
		"across two pieces": {ann + general(8, "Query", padding+"SET pseudo_thread_id=7"), ""},
		"log off":           {ann + general(8, "Query", "set SQL_LOG_OFF=1"), ""},
		"log looked at":     {ann + general(8, "Query", "SHOW VARIABLES LIKE 'general_log'"), "ann"},
	} {
		b := testLogReader(t, false)
		appendTo(t, b.tail.path, c.log)
		b.readPast(0)
		got := userOf(b.behindConnection(7, always))
		if !b.believes(7, stream.Position{}, always) {
			got = ""
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// today is a run that holds the lines of general and audited, in any time zone, and not those of longAgo.
var today = run{time.Date(2026, 2, 1, 0, 0, 0, 0, time.UTC).Unix(), math.MaxInt64}

func longAgo(lines string) string { return strings.ReplaceAll(lines, "2026", "2001") }

func TestNoFloodOfLinesErasesALogin(t *testing.T) {
	var others strings.Builder
	for id := range 3 * generation {
		others.WriteString(longAgo(connects(100+id, "x")))
	}
	for name, flood := range map[string]string{
		"of its connection":    strings.Repeat(longAgo(connects(7, "x")), mostQuoted),
		"of other connections": others.String(),
	} {
		b := testLogReader(t, false)
		appendTo(t, b.tail.path, connects(7, "bob")+general(7, "Query", "DO '\n"+flood+connects(7, "ann")+"'"))
		b.readPast(math.MaxInt64)
		if got := userOf(b.behindConnection(7, today)); got != "" {
			t.Errorf("after a flood %s, bob's connection is %s's", name, got)
		}
	}
}

func TestNoFloodOfLinesErasesAClaim(t *testing.T) {
	b := testLogReader(t, true)
	log := audited("ann", 7, 0, "CONNECT", "") + audited("bob", 8, 0, "CONNECT", "") +
		audited("bob", 8, 50, "WRITE", "t")
	for id := range 5 {
		log += longAgo(audited("x", 20+id, 50, "WRITE", "t"))
	}
	appendTo(t, b.tail.path, log+audited("ann", 7, 50, "WRITE", "t"))
	b.readPast(math.MaxInt64)
	if in, claimed := b.behindQuery(50, today); in != nil || !claimed {
		t.Errorf("bob's query is %q's", userOf(in))
	}
}

func TestLoginsOfEarlierRunsCastNoDoubt(t *testing.T) {
	var log strings.Builder
	log.WriteString(strings.Repeat(longAgo(connects(8, "bob")), 64+1))
	for id := range 3 * generation {
		log.WriteString(longAgo(connects(9+id, "bob")))
		if id%(generation/2) == 0 {
			log.WriteString(longAgo(general(8, "Query", "DO 1")))
		}
	}
	b := testLogReader(t, false)
	appendTo(t, b.tail.path, log.String()+connects(8, "ann")+connects(9, "ann"))
	b.readPast(math.MaxInt64)
	for id := uint64(8); id <= 9; id++ {
		if got := userOf(b.behindConnection(id, today)); got != "ann" {
			t.Errorf("connection %d is %q's", id, got)
		}
	}
}

func audited(user string, connection, query int, op, object string) string {
	return fmt.Sprintf("20260301 14:00:00,vm,%s,h,%d,%d,%s,db,%s,0\n", user, connection, query, op, object)
}

func TestAuditLog(t *testing.T) {
	ann, bob := audited("ann", 7, 0, "CONNECT", ""), audited("bob", 8, 0, "CONNECT", "")
	var flood strings.Builder
	for query := range 3 * generation {
		flood.WriteString(audited("bob", 8, 100+query, "READ", "t"))
	}
	for name, c := range map[string]struct{ log, want string }{
		"definer": {ann + audited("cy", 7, 50, "WRITE", "t") + audited("ann", 7, 50, "QUERY", "'DO 1'"), "ann"},
		"commas": {
			audited("a,1,2,b", 7, 0, "CONNECT", "") + audited("a,1,2,b", 7, 50, "QUERY", "'DO 1'"), "a,1,2,b",
		},
		"fields in text": {ann + bob + audited("ann", 7, 50, "QUERY", "'DO \\',8,50,QUERY,\\''"), "ann"},
		"fields in name": {
			ann + audited("ann,h,7,50,QUERY,", 9, 0, "CONNECT", "") +
				audited("ann,h,7,50,QUERY,", 9, 50, "QUERY", "'DO 1'"), "",
		},
		"two claims":   {ann + bob + audited("ann", 7, 50, "WRITE", "t") + audited("bob", 8, 50, "WRITE", "t"), ""},
		"changed user": {ann + audited("", 7, 0, "CHANGEUSER", "") + audited("ann", 7, 50, "QUERY", "'DO 1'"), ""},
		"left open, long": {
			ann + bob + audited("ann", 7, 49, "QUERY", "'BEGIN'") + audited("ann", 7, 50, "WRITE", "t") +
				flood.String(), "ann",
		},
	} {
		b := testLogReader(t, true)
		appendTo(t, b.tail.path, c.log)
		b.readPast(math.MaxInt64)
		if in, _ := b.behindQuery(50, always); userOf(in) != c.want {
			t.Errorf("%s: got %q, want %q", name, userOf(in), c.want)
		}
	}
}

func TestLogIsFollowedThroughRotations(t *testing.T) {
	b := testLogReader(t, false)
	path, last := b.tail.path, 0
	write := func(path string) {
		last++
		appendTo(t, path, connects(last, "ann")+general(last, "Quit", ""))
	}
	rotate := func() {
		for _, step := range [][2]string{{".2", ".3"}, {".1", ".2"}, {"", ".1"}} {
			if err := os.Rename(path+step[0], path+step[1]); err != nil && !os.IsNotExist(err) {
				t.Fatal(err)
			}
		}
	}
	for i, step := range []func(){
		func() {},
		func() { write(path) },
		func() { rotate(); appendTo(t, path, ""); write(path + ".1") },
		func() { write(path + ".1"); write(path) },
		func() { write(path); rotate(); write(path); rotate(); write(path) },
		func() {
			b.tail.close()
			write(path)
			rotate()
			write(path)
			rotate()
			write(path)
		},
		func() { _ = os.Truncate(path, 0); write(path); write(path) },
	} {
		step()
		b.readPast(0)
		if b.entries != 2*last {
			t.Fatalf("after step %d, %d entries have been read, want %d", i, b.entries, 2*last)
		}
	}
}

func TestARotatedFileThatMayHaveBeenMissedCastsDoubt(t *testing.T) {
	for name, c := range map[string]struct {
		rotations []string
		away      bool
		want      string
	}{
		"watched":            {[]string{"-20260301"}, false, "ann"},
		"numbered":           {[]string{".1"}, true, "ann"},
		"dated, while away":  {[]string{"-20260301", "-20260302"}, true, ""},
		"a number is missed": {[]string{".3", ".2.gz"}, true, ""},
	} {
		b := testLogReader(t, false)
		path := b.tail.path
		appendTo(t, path, connects(7, "ann"))
		b.readPast(0)
		if c.away {
			b.tail.close()
			b.tail = tail{path: path, at: b.tail.at}
		}
		for _, suffix := range c.rotations {
			if err := os.Rename(path, path+suffix); err != nil {
				t.Fatal(err)
			}
			appendTo(t, path, general(8, "Query", "DO 1"))
		}
		b.readPast(0)
		if got := userOf(b.behindConnection(7, always)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAuditLogLeavesThePortOutOfAHost(t *testing.T) {
	for _, c := range []struct {
		logged string
		ports  bool
		want   string
	}{
		{"app.example:54312", true, "app.example"},
		{"10.0.0.7:54312", false, "10.0.0.7"},
		{"localhost", true, "localhost"},
		{"localhost:unavailable", false, "localhost"},
		{"::1:54312", false, "::1"},
		{"::1", true, "::1"},
		{"2001:db8::7:5000", true, "2001:db8::7"},
		{"2001:db8::7:5000", false, "2001:db8::7:5000"},
		{"2001:db8::7:beef", true, "2001:db8::7:beef"},
		{"::ffff:10.0.0.7:54312", true, "::ffff:10.0.0.7"},
	} {
		b := testLogReader(t, true)
		b.audit.ports = c.ports
		lines := audited("ann", 7, 0, "CONNECT", "TLSv1.3") + audited("ann", 7, 50, "QUERY", "'DO 1'")
		appendTo(t, b.tail.path, strings.ReplaceAll(lines, ",h,", ","+c.logged+","))
		b.readPast(math.MaxInt64)
		if in, _ := b.behindQuery(50, today); userOf(in) != "ann" || in.Host != c.want {
			t.Errorf("%+v: the login is %+v", c, in)
		}
	}
}

// What is lost may be a whole session that wrote under the id of one which had gone, as `mysqlbinlog | mysql` does.
func TestLostLinesAreReportedAndNameNobody(t *testing.T) {
	for name, lose := range map[string]func(b *logReader) error{
		"emptied in place": func(b *logReader) error { return os.Truncate(b.tail.path, 0) },
		"deleted while away": func(b *logReader) error {
			b.tail.close()
			return os.Remove(b.tail.path)
		},
		"rotated away": func(b *logReader) error {
			appendTo(t, b.tail.path+".1", general(9, "Query", "DO 1"))
			return os.Remove(b.tail.path)
		},
	} {
		b := testLogReader(t, false)
		appendTo(t, b.tail.path, connects(7, "ann")+general(7, "Quit", ""))
		written := time.Unix(1_700_000_000, 0)
		if err := os.Chtimes(b.tail.path, written, written); err != nil {
			t.Fatal(err)
		}
		b.readPast(0)
		if !b.lostSince.IsZero() || !b.believes(7, stream.Position{}, always) {
			t.Fatalf("%s: the first look at a log counts as a loss", name)
		}
		if err := lose(b); err != nil {
			t.Fatal(err)
		}
		appendTo(t, b.tail.path, general(9, "Query", "DO 2"))
		b.readPast(0)
		if !b.lostSince.Equal(written) || b.believes(7, stream.Position{}, always) {
			t.Errorf("%s: lost since %v, with thread ids believed: %t", name, b.lostSince,
				b.believes(7, stream.Position{}, always))
		}
	}
}

func TestANewFileThatMayNotBeReadIsNoticed(t *testing.T) {
	b := testLogReader(t, true)
	path := b.tail.path
	appendTo(t, path, audited("ann", 7, 0, "CONNECT", ""))
	b.readPast(0)
	folder := filepath.Dir(path)
	if err := errors.Join(os.Rename(path, path+".1"), os.WriteFile(path, []byte("\n"), 0),
		os.Chmod(folder, 0o755), os.Chmod(filepath.Dir(folder), 0o755)); err != nil {
		t.Fatal(err)
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()   // The thread ends with the goroutine.
		_ = unix.Setfsuid(65534) // Only root can, and only root could read the file.
		b.readPast(0)
	}()
	if <-done; !b.unreadable {
		t.Error("the old file passes for the log")
	}
}
