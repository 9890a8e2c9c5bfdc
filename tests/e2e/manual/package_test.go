package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/child"
	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// hosts have the package installed, under the pages' own names and ports. See testdata/hosts.sh.
type hosts struct {
	*reader
	t      *testing.T
	folder string
	holder *child.Process
}

func startHosts(t *testing.T, flavor sandbox.Flavor, deb string, mirrors ...string) *hosts {
	h := &hosts{t: t, folder: t.TempDir()}
	h.reader = newReader(t, h)
	log, err := os.Create(filepath.Join(h.folder, "hosts.log"))
	e2e.Check(t, err)
	defer log.Close()
	start := exec.Command("unshare", append([]string{
		"--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "testdata/hosts.sh", h.folder, deb,
		"db1", "db2",
	}, mirrors...)...)
	start.Stdout, start.Stderr = log, log
	h.holder, err = child.Start(start)
	e2e.Check(t, err)
	t.Cleanup(func() {
		h.holder.Kill()
		checkLogs(t, h.folder)
	})
	rig.Eventually(t, func() error {
		if !h.holder.Running() {
			t.Fatal("the hosts could not be made")
		}
		_, err := os.Stat(filepath.Join(h.folder, "ready"))
		return err
	})
	client, err := flavor.Program("mysql")
	e2e.Check(t, err)
	writeScript(t, filepath.Join(h.folder, "mysql"),
		fmt.Sprintf("#!/bin/sh\nexec %q --no-defaults -u dba \"$@\"", client))
	h.startServer(flavor, 1, dba+"SET sql_log_bin = 1;"+shop)
	h.startServer(flavor, 2, dba)
	return h
}

// startServer runs one as its own package does: as the user mysql, in /var/lib/mysql.
func (h *hosts) startServer(flavor sandbox.Flavor, number int, script string) {
	prepared := sandbox.Start(h.t, flavor)
	prepared.Script(script)
	prepared.Stop()
	server, err := flavor.Program("mysqld")
	e2e.Check(h.t, err)
	host := fmt.Sprint("db", number)
	h.must(host+"#", fmt.Sprintf(`set -e
		mkdir -p /var/lib/mysql /run/mysqld
		mount -t tmpfs tmpfs /var/lib/mysql
		cp -r %s/. /var/lib/mysql
		rm /var/lib/mysql/binlog.*
		chown -R mysql: /var/lib/mysql /run/mysqld
		chmod 750 /var/lib/mysql
		%s --no-defaults --user=mysql --datadir=/var/lib/mysql --tmpdir=/run/mysqld --socket=/run/mysqld/mysqld.sock \
			--loose-mysqlx=OFF --loose-innodb-redo-log-capacity=32M --innodb-log-file-size=16M --server-id=%d \
			--log-bin=binlog --binlog-format=ROW %s >$HOSTS/%s-server.log 2>&1 &`,
		prepared.DataDir(), server, number, strings.Join(advisedOptions(flavor), " "), host))
	h.await(host+"#", "mysql -h "+host+" -e \"SELECT 'answers'\"", "answers")
}

func (h *hosts) enter(prompt, command string) (output string, status int) {
	testdata, err := filepath.Abs("testdata")
	e2e.Check(h.t, err)
	host := strings.TrimSuffix(prompt, "#")
	if strings.HasSuffix(prompt, "$") { // Root on the mirror's host is an admin.
		host = "mirror"
	}
	namespaces := fmt.Sprintf("/proc/%d/ns/", h.holder.PID())
	shell := exec.Command("nsenter", "--mount="+namespaces+"mnt", "--pid="+namespaces+"pid_for_children",
		filepath.Join(testdata, "ssh"), host, command)
	shell.Env = []string{"HOSTS=" + h.folder, "PATH=" + h.folder + ":" + testdata + ":/usr/sbin:/usr/bin:/sbin:/bin"}
	return finish(h.t, shell)
}

func TestItWorksFromThePackage(t *testing.T) {
	e2e.LongOnly(t)
	if os.Geteuid() != 0 || exec.Command("unshare", "--mount", "--net", "--pid", "--fork", "true").Run() != nil {
		t.Skip("only root, where it may make namespaces, can give the package users of its own")
	}
	t.Parallel()
	dist := t.TempDir()
	runIn(t, "", "../../../scripts/dist", dist, runtime.GOARCH)
	e2e.Only(t, dist, "*.rpm")
	deb := e2e.Only(t, dist, "*.deb")
	sandbox.Each(t, func(t *testing.T, flavor sandbox.Flavor) {
		t.Run("single", func(t *testing.T) { followOnOneMirror(t, startHosts(t, flavor, deb, "mirror"), flavor, deb) })
		t.Run("cluster", func(t *testing.T) { followOnACluster(t, startHosts(t, flavor, deb, "a", "b", "c"), flavor) })
	})
}

func followOnOneMirror(t *testing.T, h *hosts, flavor sandbox.Flavor, deb string) {
	p := readWholePage(t, "tasks/set-up.md", flavor)
	p.take("Without the package")
	h.follow(p, "Set up in three commands", "Check the result", "Add people")
	wantLookedAfter(h.reader, "mirror#", "db1")
	h.must("mirror#", `set -e
		afterimage profile apply /usr/share/afterimage/finance.yaml
		test -s /etc/afterimage/keys/data.key
		ls /usr/share/man/man1/afterimage-setup.1.gz /usr/share/bash-completion/completions/afterimage \
			/usr/share/doc/afterimage/tasks/set-up.md`)
	h.must("mirror#", "! grep -r teapot /var/lib/afterimage")
	h.must("db1#", "! runuser -u nobody cat /etc/afterimage/agent.yaml")

	// An operator names db1 by its host name, which only the set-up has vouched for.
	h.must("mirror#", "afterimage switchover shop --standby-file shop/db1.dsn --yes --token-file oncall.token")
	h.await("mirror#", "mysql -h db2 -e 'UPDATE shop.products SET price = price + 1 WHERE id = 2' && "+
		"afterimage wait shop && afterimage audit search --key id=2 --op update", "dba@%")

	// An upgrade must not begin to encrypt.
	h.must("db2#", "sed -i 's/^data-key/#data-key/' /etc/afterimage/mirror.yaml && dpkg --no-triggers --install "+deb+
		" && ! grep ^data-key /etc/afterimage/mirror.yaml")
}

func followOnACluster(t *testing.T, h *hosts, flavor sandbox.Flavor) {
	certificate := "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=a " +
		"-addext subjectAltName=DNS:a -keyout /etc/afterimage/http.key -out /etc/afterimage/http.pem"
	h.must("a#", certificate+" && chown afterimage /etc/afterimage/http.*")
	p := readWholePage(t, "cluster.md", flavor)
	h.follow(p, "Start the first node")
	h.await("a#", "cat /var/lib/afterimage/admin.token >/dev/null && echo started", "started")
	h.follow(p, "Add the other nodes")
	h.await("b#", "afterimage cluster status | grep -cE '(leader|voter) .* ok$'", "3")
	h.follow(p, "Check the nodes", "Add a source")
	wantLookedAfter(h.reader, "b#", "db1")
	e2e.WantMention(t, "the agent's settings", h.must("db1#", "grep ^mirror /etc/afterimage/agent.yaml"),
		`"a:7070"`, `"b:7070"`, `"c:7070"`)
}
