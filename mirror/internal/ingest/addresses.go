package ingest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// recordAddress keeps where the source is, for a promotion that comes after a restart or on another node.
func (g *Ingest) recordAddress(agent string, hello *wire.Hello) error {
	host, _, _ := net.SplitHostPort(agent)
	address := net.JoinHostPort(cmp.Or(hello.Host, host), hello.Port)
	if hello.Port == "" || address == g.Source.Archive.State().Address {
		return nil
	}
	return g.Source.Archive.Apply(archive.Command{Address: address})
}

// CheckStandby lets an operator name only a server that has been the source or its standby.
func (g *Ingest) CheckStandby(ctx context.Context, text string) error {
	login, err := g.Source.Engine.ParseLogin(text)
	if text == "" || access.Of(ctx).May(access.Administer) || err == nil && g.hasHad(login) {
		return nil
	}
	return g.Source.Gate.DemandAdmin(ctx,
		fmt.Sprintf("name a new server, %s, for data to be copied to", g.Source.DescribeDSN(text)))
}

func (g *Ingest) hasHad(server engine.Login) bool {
	var standbys []string
	for _, standby := range g.Source.Settings.Get().Standbys() {
		standbys = append(standbys, standby.DSN)
	}
	for _, f := range g.Source.Control.State().Failovers {
		if f.Source == g.Source.Name {
			standbys = append(standbys, f.Primary, f.Standby)
		}
	}
	had := slices.ContainsFunc(standbys, func(text string) bool {
		login, err := g.Source.Engine.ParseLogin(text)
		return err == nil && login.Net == server.Net && login.Addr == server.Addr
	})
	// No name is looked up: one that leads to the source now may lead elsewhere later.
	known := append([]string{g.Source.Settings.Get().Address}, g.addresses.Get()...)
	return had || strings.HasPrefix(server.Net, "tcp") && slices.Contains(known, server.Addr)
}

// noteAddress takes a server that is or was the source to be on its agent's host. A new source has had none yet.
func (g *Ingest) noteAddress(agent string, hello *wire.Hello) {
	if g.Source.OpenErr != nil || hello.Port == "" {
		return
	}
	epochs := g.Source.Archive.State().Epochs
	if len(epochs) > 0 && !slices.ContainsFunc(epochs, func(e archive.Begin) bool { return e.Server == hello.Server }) {
		return
	}
	host, _, _ := net.SplitHostPort(agent)
	g.addresses.Update(func(known *[]string) {
		if address := net.JoinHostPort(host, hello.Port); !slices.Contains(*known, address) {
			*known = append(slices.Clip(*known), address)
		}
	})
}
