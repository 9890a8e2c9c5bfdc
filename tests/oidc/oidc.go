// Package oidc runs a real OpenID Connect provider on loopback: oidc-provider, from npm. It takes any password.
package oidc

import (
	_ "embed"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
)

//go:embed provider.mjs
var script []byte

// Provider has the one client that Flags describes.
type Provider struct {
	URL string

	t       *testing.T
	address string
	folder  string
	groups  map[string][]string
}

// New returns one that has an address, and is not yet running.
func New(t *testing.T) *Provider {
	address := rig.FreeAddr(t)
	return &Provider{"http://" + address, t, address, rig.TempDir(t), map[string][]string{}}
}

func (p *Provider) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// write replaces a file in one step, as the provider may be reading it.
func (p *Provider) write(name string, content []byte) (path string) {
	path = filepath.Join(p.folder, name)
	p.check(os.WriteFile(path+".new", content, 0o600))
	p.check(os.Rename(path+".new", path))
	return path
}

// Flags are those of a mirror whose console is at some URLs.
func (p *Provider) Flags(consoles ...string) []string {
	flags := []string{
		"--sso-issuer", p.URL, "--sso-client-id", "afterimage",
		"--sso-client-secret-file", p.write("secret", []byte("client-secret\n")),
	}
	for _, console := range consoles {
		flags = append(flags, "--sso-console-url", console)
	}
	return flags
}

// Enrol adds a login, or changes its groups.
func (p *Provider) Enrol(login string, groups ...string) {
	p.groups[login] = groups
	content, err := json.Marshal(p.groups)
	p.check(err)
	p.write("people.json", content)
}

// Start runs it until the test ends, for the consoles at some URLs.
func (p *Provider) Start(consoles ...string) {
	p.t.Helper()
	cache, err := os.UserCacheDir()
	p.check(err)
	modules := filepath.Join(cache, "dbservers", "oidc-provider", "node_modules")
	if _, err := os.Stat(modules); err != nil {
		p.t.Fatalf("%v; run scripts/install oidc-provider", err)
	}
	args := []string{p.write("provider.mjs", script), modules, p.URL, filepath.Join(p.folder, "people.json")}
	for _, console := range consoles {
		args = append(args, console+"/sso/callback")
	}
	rig.Start(p.t, rig.Command{Program: "node", Args: args})
	rig.Eventually(p.t, func() error {
		conn, err := net.Dial("tcp", p.address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
