package mirror

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"sync"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/binlogserver"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/internal/web/console"
	"github.com/afterimage-db/afterimage/mirror/internal/admin"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/node"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/rights"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// mirror is an open data folder, with the parts of each source. It implements node.Mirror.
type mirror struct {
	config   Config
	role     node.Role
	shared   source.Shared
	profiles *admin.ProfileService
	sources  registry
	// sealNow returns once all that has been accepted is sealed.
	sealNow func() error
	// authority and sealer are nil on a follower.
	authority *wire.Authority
	sealer    *sealing.Sealer
	// replication is not opened on a follower.
	replication binlogserver.Server
	// leaveBucket ends all reads from there. It is nil without one.
	leaveBucket func()
}

func (m *mirror) Shared() source.Shared          { return m.shared }
func (m *mirror) Seal() error                    { return m.sealNow() }
func (m *mirror) AgentTLS() (*tls.Config, error) { return m.authority.TLS(), nil }
func (m *mirror) Leadership() wire.Leadership    { return m.role.Leadership() }
func (m *mirror) DropSource(s *source.Source)    { m.sources.drop(s) }

func (m *mirror) Pipelines() pipeline.Set {
	return setOf(&m.sources, func(p *parts) *pipeline.Pipeline { return p.pipeline })
}

func (m *mirror) ServeAgent(ctx context.Context, conn *wire.Conn, hello *wire.Hello) {
	sources := setOf(&m.sources, func(p *parts) *ingest.Ingest { return p.pipeline.Ingest })
	ingest.Router{Shared: m.shared, Sources: sources}.ServeAgent(ctx, conn, hello)
}

func (m *mirror) OpenSource(settings control.Source) {
	parts := m.openParts(settings)
	parts.pipeline.Start()
	m.sources.add(parts)
}

func (m *mirror) Refresh() error {
	return errors.Join(admin.ReadAdminToken(m.shared), m.shared.Control.Refresh())
}

func (m *mirror) API() http.Handler {
	return api.Handler(rights.Guard(m.shared.Gate, m.newService(context.Background())), m.shared.Gate)
}

func (m *mirror) Start(ctx context.Context) (_ http.Handler, wait func()) {
	for _, p := range m.Pipelines().All() {
		p.Start()
	}
	service := m.newService(ctx)
	var working sync.WaitGroup
	working.Go(func() { service.KeepSampling(ctx) })
	working.Go(func() { m.sealer.Run(ctx) })
	working.Go(func() { m.sealer.KeepCompressing(ctx) })
	working.Go(func() { m.keepCopying(ctx) })
	if m.leaveBucket != nil { // Or whoever waits for a bucket would keep the mirror from stopping.
		context.AfterFunc(ctx, m.leaveBucket)
	}
	keeper := m.newKeeper(service.UserService)
	keeper.Start(ctx, &working)
	guarded := rights.Guard(m.shared.Gate, service)
	pages, mux := console.New(ctx, guarded, m.shared.Gate, keeper, m.shared.Engine.SQL()), http.NewServeMux()
	mux.Handle("/api/", api.Handler(guarded, m.shared.Gate))
	mux.Handle("/", pages)
	return mux, func() {
		pages.Wait()
		working.Wait()
	}
}

func (m *mirror) Close() {
	defer m.shared.Volume.FavorClosing(m.shared.Data)()
	if m.leaveBucket != nil {
		m.leaveBucket()
	}
	var closing sync.WaitGroup
	for _, p := range m.Pipelines().All() {
		closing.Go(p.Close)
	}
	closing.Wait()
	if m.sealer == nil {
		return
	}
	err := errors.Join(m.sealer.Seal(), m.sealer.Seals.Stop())
	if err != nil && !m.role.Deposed() {
		m.shared.Log.Error("cannot make the last seal", "cause", err)
	}
}
