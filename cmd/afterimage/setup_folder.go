package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/setup"
)

// setupFolder holds the secrets that a set-up has made. It is always a new one, so no earlier secret is overwritten.
type setupFolder struct{ path string }

// serverFiles are one server's files there.
type serverFiles struct {
	Server string `json:"server"`
	// Agent is for the agent's --config, and Applier for --standby-file.
	Agent   string `json:"agent_settings"`
	Applier string `json:"applier_dsn"`
}

func newSetupFolder(path string) (*setupFolder, error) {
	err := os.Mkdir(path, 0o700)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s is there already; name a new folder with --output", path)
	} else if err != nil {
		return nil, fmt.Errorf("%w; name another folder with --output", err)
	}
	return &setupFolder{path}, nil
}

func (f *setupFolder) remove() error { return os.RemoveAll(f.path) }

const agentSettings = `# Settings of the agent on %s. They hold secrets: let only the agent's user read them.
# Each is named like a flag of "afterimage agent".
mirror: [%s]
join: %s
dsn: %s
data: /var/lib/afterimage-agent
connection-log: auto
`

func (f *setupFolder) write(name string, server *setup.Server, mirrors []string, join string) (serverFiles, error) {
	stem := filepath.Join(f.path, name)
	files := serverFiles{Server: server.Addr(), Agent: stem + ".yaml", Applier: stem + ".dsn"}
	var quoted []string
	for _, address := range mirrors {
		quoted = append(quoted, strconv.Quote(address))
	}
	settings := fmt.Sprintf(agentSettings, server.Addr(), strings.Join(quoted, ", "), join,
		strconv.Quote(server.AgentDSN))
	if err := os.WriteFile(files.Agent, []byte(settings), 0o600); err != nil {
		return files, err
	}
	return files, os.WriteFile(files.Applier, []byte(server.ApplierDSN+"\n"), 0o600)
}

// fileNames are the servers' hosts, with their ports if the hosts are alike. A role would mislead after a failover.
func fileNames(servers []*setup.Server) []string {
	var hosts, addresses []string
	for i, server := range servers {
		host, port, err := net.SplitHostPort(server.Addr())
		if err != nil {
			host, port = "localhost", fmt.Sprint("socket", i+1)
		}
		hosts, addresses = append(hosts, host), append(addresses, host+"-"+port)
	}
	if len(hosts) > 1 && hosts[0] == hosts[1] {
		return addresses
	}
	return hosts
}
