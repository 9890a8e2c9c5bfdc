package tests

import (
	"database/sql"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestMain(m *testing.M) { rig.Main(m) }

// Exit statuses of the binary.
const (
	exitFound  = 1
	exitUsage  = 2
	exitFailed = 3
)

func createShop(server *sandbox.Server) {
	server.Exec("CREATE DATABASE shop CHARACTER SET utf8mb4", "CREATE TABLE shop.items (id INT PRIMARY KEY, name VARCHAR(20))")
}

// addItems inserts each item in a transaction of its own.
func addItems(server *sandbox.Server, ids ...string) {
	for _, id := range ids {
		server.Exec("INSERT INTO shop.items VALUES (" + id + ", 'item " + id + "')")
	}
}

// wantItems checks the ids in shop.items.
func wantItems(t *testing.T, server *sandbox.Server, ids ...string) {
	t.Helper()
	wantList(t, "items", slices.Concat(server.Rows("SELECT id FROM shop.items ORDER BY id")...), ids...)
}

// wantItemsAudited checks that the trail has each insert into shop.items once, in order.
func wantItemsAudited(t *testing.T, p *rig.Pipeline, ids ...string) {
	t.Helper()
	var got []string
	for _, record := range p.Search("--table", "shop.items", "--op", "insert") {
		got = append(got, record.After.Get("id"))
	}
	wantList(t, "inserts in the trail", got, ids...)
}

func wantRecords(t *testing.T, what string, records []rig.Record, want ...string) {
	t.Helper()
	var got []string
	for _, record := range records {
		got = append(got, record.String())
	}
	wantList(t, what, got, want...)
}

func wantList(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s:\n got  %s\n want %s", what, strings.Join(got, "\n      "), strings.Join(want, "\n      "))
	}
}

// wantMention checks that a message matches every pattern, in any letter case.
func wantMention(t *testing.T, what, message string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?i)" + pattern).MatchString(message) {
			t.Errorf("%s does not mention %s:\n%s", what, pattern, message)
		}
	}
}

// wantRefusal checks that a command failed, gave no result, and said why.
func wantRefusal(t *testing.T, result rig.Result, status int, patterns ...string) {
	t.Helper()
	if result.Status != status || result.Stdout != "" {
		t.Errorf("want exit status %d and no output, got %s", status, result)
	}
	wantMention(t, "the error", result.Stderr, patterns...)
}

// wantGiveUp checks that a process ends by itself, and that its last words say why.
func wantGiveUp(t *testing.T, process *rig.Process, patterns ...string) {
	t.Helper()
	if status := process.Exit(); status != exitFailed {
		t.Errorf("the %s's exit status is %d, want %d", process.Args[0], status, exitFailed)
	}
	lines := strings.Split(strings.TrimSpace(process.Log()), "\n")
	wantMention(t, "the end of the log", strings.Join(lines[max(0, len(lines)-3):], "\n"), patterns...)
}

// wantStopped checks that status and wait both give the cause of a stop. The
// timeout is longer than the rig lets a command run, so wait must return at once.
func wantStopped(t *testing.T, p *rig.Pipeline, patterns ...string) {
	t.Helper()
	wantMention(t, "the status", p.AwaitState(rig.Stopped).Error, patterns...)
	wantRefusal(t, p.Mirror.Run("wait", p.Name, "--timeout", "1h"), exitFailed, patterns...)
}

// connect logs in as some account other than root.
func connect(t *testing.T, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

// logFile is the file name in a position.
func logFile(position string) string {
	file, _, _ := strings.Cut(position, ":")
	return file
}
