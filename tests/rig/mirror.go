package rig

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/afterimage-db/afterimage/tests/child"
)

// Mirror is a mirror process, and a client that holds its admin token.
type Mirror struct {
	*Process
	*Client
	DataDir string
	Listen  string // Where agents connect.

	t T
}

// StartMirror starts a mirror on a new data folder, and returns once it is ready.
func StartMirror(t T, flags ...string) *Mirror {
	t.Helper()
	return StartMirrorOnDisk(t, 0, flags...)
}

// StartMirrorOnDisk is StartMirror with the data folder on a Disk of that size, unless that is zero.
func StartMirrorOnDisk(t T, bytes int, flags ...string) *Mirror {
	t.Helper()
	return startMirror(t, child.Host{}, bytes, flags)
}

func startMirror(t T, host child.Host, bytes int, flags []string) *Mirror {
	t.Helper()
	m := launchMirror(t, host, bytes, flags)
	m.AwaitHealthy(m.URL)
	m.Token = AdminToken(t, m.Sees(m.DataDir))
	return m
}

func launchMirror(t T, host child.Host, diskBytes int, flags []string) *Mirror {
	t.Helper()
	folder := TempDir(t)
	return launchOn(t, host, filepath.Join(folder, "mirror"), Disk{folder, diskBytes}, flags)
}

// LaunchMirror starts a mirror on a given data folder. It does not wait for it, and its client has no token yet.
func LaunchMirror(t T, dataDir string, flags ...string) *Mirror {
	t.Helper()
	return launchOn(t, child.Host{}, dataDir, Disk{}, flags)
}

// Pipeline describes a source that the mirror has already.
func (m *Mirror) Pipeline(name, joinToken string) *Pipeline {
	return &Pipeline{Name: name, Mirror: m, JoinToken: joinToken, t: m.t}
}

func launchOn(t T, host child.Host, dataDir string, disk Disk, flags []string) *Mirror {
	t.Helper()
	web := FreeAddrOn(t, host)
	if host.IP != "" {
		flags = append(flags, "--behind-proxy")
	}
	m := &Mirror{DataDir: dataDir, Listen: FreeAddrOn(t, host), Client: NewClient(t, "http://"+web, ""), t: t}
	m.Process = Start(t, Command{
		Args: append([]string{"mirror", "--data", m.DataDir, "--listen", m.Listen, "--http", web}, flags...),
		Disk: disk, Host: host,
	})
	return m
}

// Restart starts the mirror again, and returns once it is ready.
func (m *Mirror) Restart() {
	m.t.Helper()
	m.Process.Restart()
	m.AwaitHealthy(m.URL)
}

// AgentCommand runs an agent of this mirror, with a new data folder.
func (m *Mirror) AgentCommand(joinToken, dsn string, flags ...string) Command {
	m.t.Helper()
	args := []string{"agent", "--mirror", m.Listen, "--join", joinToken, "--dsn", dsn, "--data", TempDir(m.t)}
	return Command{Args: append(args, flags...)}
}

// StartAgent starts an agent of this mirror, and does not wait for it to connect.
func (m *Mirror) StartAgent(joinToken, dsn string, flags ...string) *Process {
	m.t.Helper()
	return Start(m.t, m.AgentCommand(joinToken, dsn, flags...))
}

// AwaitHealthy waits until the process, a mirror, answers its health check at url.
func (p *Process) AwaitHealthy(url string) {
	p.t.Helper()
	Eventually(p.t, func() error {
		if !p.Running() {
			p.t.Fatalf("the mirror ended with exit status %d", p.Exit())
		}
		response, err := oneOff.Get(url + "/healthz")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the health check answers %s", response.Status)
		}
		return nil
	})
}

// AdminToken reads the token that a mirror wrote at its first start.
func AdminToken(t T, dataDir string) string {
	t.Helper()
	token, err := os.ReadFile(filepath.Join(dataDir, "admin.token"))
	check(t, err)
	return strings.TrimSpace(string(token))
}
