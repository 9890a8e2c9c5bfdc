package ingest

import (
	"context"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/link/wire"
)

// EarlyCalls are those of an agent beside a standby, before any has shipped.
type EarlyCalls struct {
	first, last time.Time
	standby     string
}

// isEarly reports whether an agent is beside a standby that has yet to be loaded, and so shows no checkpoint. Such a
// standby must not become the source because its agent is the first to call, nor its agent be sent away.
func (g *Ingest) isEarly(ctx context.Context, hello *wire.Hello) bool {
	if hello.Server == "" || g.Source.Archive.State().IsSource(hello.Server) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, standby := range g.Source.Settings.Get().Standbys() {
		// One that does not answer is found out when it is to be loaded.
		if server, _ := g.Source.Sinks.Identity(ctx, standby.DSN); server == hello.Server {
			g.Early.Update(func(calls *EarlyCalls) {
				if time.Since(calls.last) > twinTimeout {
					calls.first = time.Now()
				}
				calls.last, calls.standby = time.Now(), standby.Name
			})
			return true
		}
	}
	return false
}

// Mistaken says so if only a standby's agent has been calling, for longer than two take to start.
func (g *Ingest) Mistaken() error {
	calls := g.Early.Get()
	if time.Since(calls.last) > twinTimeout || calls.last.Sub(calls.first) < twinTimeout ||
		len(g.Source.Archive.State().Epochs) > 0 {
		return nil
	}
	standby := g.Source.Standby(calls.standby)
	return fmt.Errorf("the only agent that calls is beside the standby %s; start the source's own, or if that standby "+
		"is the source itself, name another server with: %s", g.Source.DescribeDSN(standby.Settings().DSN),
		standby.Label().SetServer())
}
