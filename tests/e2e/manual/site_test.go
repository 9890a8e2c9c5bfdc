package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// shop is the database of the pages.
const shop = `CREATE DATABASE shop;
CREATE TABLE shop.products (id INT PRIMARY KEY, name VARCHAR(20), price DECIMAL(6, 2));
CREATE TABLE shop.customers (id INT PRIMARY KEY, name VARCHAR(40), mail VARCHAR(60));
CREATE TABLE shop.orders (id INT PRIMARY KEY, product INT, total DECIMAL(8, 2));
INSERT INTO shop.products VALUES (1, 'tea', 4.50), (2, 'teapot', 19.90);
INSERT INTO shop.orders VALUES (1, 2, 19.90), (2, 1, 9.00);`

// dba is the administrator's account of the pages.
const dba = `SET sql_log_bin = 0; CREATE USER dba; GRANT ALL PRIVILEGES ON *.* TO dba WITH GRANT OPTION;`

// advisedOptions are the settings that doctor advises, and that a server lacks by default.
func advisedOptions(flavor sandbox.Flavor) []string {
	if flavor.IsMariaDB() {
		return []string{"--sync-binlog=1"}
	}
	return []string{"--binlog-rows-query-log-events=ON"}
}

// site is the pages' hosts as ports on loopback, with one folder for all.
type site struct {
	*reader
	t             *testing.T
	flavor        sandbox.Flavor
	db1, db2, db3 *sandbox.Server
	folder, bin   string
	listen, web   string
	// bucket stands for the one on the pages.
	bucket string
	env    []string
	// tokens are the files of the roles' tokens, by prompt.
	tokens map[string]string
	// background has each command that ends in &.
	background map[string]*child.Process
}

// newSite has two servers, and no mirror yet.
func newSite(t *testing.T, flavor sandbox.Flavor, program string) *site {
	s := &site{
		t: t, flavor: flavor, folder: t.TempDir(), bin: t.TempDir(), listen: rig.FreeAddr(t), web: rig.FreeAddr(t),
		tokens: map[string]string{}, background: map[string]*child.Process{},
	}
	s.reader = newReader(t, s)
	s.db1, s.db2 = s.startServer("db1"), s.startServer("db2")
	s.db1.Script(shop)
	e2e.Check(t, os.Symlink(program, filepath.Join(s.bin, "afterimage")))
	client, err := flavor.Program("mysql")
	e2e.Check(t, err)
	writeScript(t, filepath.Join(s.bin, "mysql"), fmt.Sprintf(`#!/bin/bash
		exec %q --no-defaults -u dba -h 127.0.0.1 -P "$(cat %q/"$2")" "${@:3}"`, client, s.bin))
	s.env = []string{
		"PATH=" + s.bin + ":" + os.Getenv("PATH"), "AFTERIMAGE_LISTEN=" + s.listen, "AFTERIMAGE_HTTP=" + s.web,
		"AFTERIMAGE_URL=" + s.web, "TMPDIR=" + os.TempDir(),
	}
	t.Cleanup(s.close)
	return s
}

func (s *site) startServer(name string) *sandbox.Server {
	server := sandbox.Start(s.t, s.flavor, advisedOptions(s.flavor)...)
	server.Script(dba)
	e2e.Check(s.t, os.WriteFile(filepath.Join(s.bin, name), fmt.Append(nil, server.Port()), 0o644))
	return server
}

// setUp follows the first page, whose users the others then have.
func (s *site) setUp() *site {
	s.t.Helper()
	p := readPage(s.t, "tasks/set-up.md", s.flavor)
	s.follow(p, "Without the package", "Check the result", "Add people")
	s.tokens["operator$"], s.tokens["auditor$"] = "oncall.token", "eve.token"
	clear(s.positions)
	s.awaitFirstDrill()
	return s
}

func (s *site) awaitFirstDrill() {
	s.t.Helper()
	s.await("admin$", "afterimage drill shop --last", "READY, at")
}

func (s *site) close() {
	for _, process := range s.background {
		process.Kill()
	}
	checkLogs(s.t, s.folder)
}

// names pairs the pages' names with the true ones.
func (s *site) names() (pairs [][2]string) {
	for i, server := range []*sandbox.Server{s.db1, s.db2, s.db3} {
		if name := fmt.Sprint("db", i+1); server != nil {
			pairs = append(pairs, [2]string{name + ":3306", server.Addr()},
				[2]string{"shop/" + name + ".", fmt.Sprintf("shop/127.0.0.1-%d.", server.Port())},
				[2]string{"dba@" + name, "dba@" + server.Addr()})
		}
	}
	if s.bucket != "" {
		pairs = append(pairs, [2]string{"s3://acme-dr/shop", s.bucket})
	}
	return append(pairs, [2]string{"127.0.0.1:7070", s.listen}, [2]string{"127.0.0.1:7080", s.web})
}

var defaultPort = regexp.MustCompile(`:(3306|7070|7080|7090)\b`)

func (s *site) enter(prompt, command string) (output string, status int) {
	var typed, printed []string
	for _, pair := range s.names() {
		typed = append(typed, pair[0], pair[1])
		if !strings.HasPrefix(pair[0], "dba@") {
			printed = append(printed, pair[1], pair[0])
		}
	}
	if variable, exports := strings.CutPrefix(command, "export "); exports {
		s.env = append(s.env, variable)
		return "", 0
	}
	script, stays := strings.CutSuffix(strings.NewReplacer(typed...).Replace(command), " &")
	if defaultPort.MatchString(script) {
		s.t.Fatalf("%q has a port that is not the test's own; add its address to names", script)
	}
	if stays {
		script = "exec " + script
	}
	shell := exec.Command("bash", "-o", "pipefail", "-c", script)
	shell.Dir, shell.Env = s.folder, slices.Clone(s.env)
	if token := s.tokens[prompt]; token != "" {
		shell.Env = append(shell.Env, "AFTERIMAGE_TOKEN_FILE="+token)
	}
	if stays {
		process, err := child.Start(shell)
		e2e.Check(s.t, err)
		s.background[command] = process
		return "", 0
	}
	output, status = finish(s.t, shell)
	return strings.NewReplacer(printed...).Replace(output), status
}

// kill ends the command in the background that has some text, and returns what starts it again.
func (s *site) kill(text string) (restart func()) {
	s.t.Helper()
	for command, process := range s.background {
		if strings.Contains(command, text) && process.Running() {
			process.Kill()
			return func() { s.must("admin$", command) }
		}
	}
	s.t.Fatalf("no command with %q is running", text)
	return nil
}

// sql runs statements as the pages' DBA, on a connection as short as a connection can be.
func (s *site) sql(server, statements string) {
	s.t.Helper()
	s.must("admin$", fmt.Sprintf("mysql -h %s -e %q", server, statements))
}

func (s *site) wait() {
	s.t.Helper()
	s.must("admin$", "afterimage wait shop")
}

// wantRows checks a query on the source, and on the standby once that has caught up.
func (s *site) wantRows(query, want string) {
	s.t.Helper()
	s.wait()
	for _, server := range []*sandbox.Server{s.db1, s.db2} {
		if got := fmt.Sprint(server.Rows(query)); got != want {
			s.t.Errorf("%s gives %s on %s, and not %s", query, got, server.Addr(), want)
		}
	}
}
