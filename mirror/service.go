package mirror

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/admin"
	"github.com/afterimage-db/afterimage/mirror/internal/failover"
	"github.com/afterimage-db/afterimage/mirror/internal/monitor"
	"github.com/afterimage-db/afterimage/mirror/internal/recovery"
	"github.com/afterimage-db/afterimage/mirror/internal/search"
)

// Each is called Service in its own package, and an embedded type needs a name of its own.
type (
	monitoring  = monitor.Service
	searching   = search.Service
	recovering  = recovery.Service
	failingOver = failover.Service
)

// service implements api.Mirror.
type service struct {
	*admin.SourceService
	*admin.UserService
	*admin.GrantService
	*admin.ProfileService
	admin.ReceiverService
	*monitoring
	*searching
	*search.Schemas
	*search.WindowService
	*search.Files
	*search.Seals
	*search.Reviews
	*search.Erasures
	*search.Packs
	*recovering
	*failingOver
	api.Clustered
}

// newService returns what the API and the console call. The context ends when the mirror begins to stop.
func (m *mirror) newService(running context.Context) service {
	s, pipelines := m.shared, m.Pipelines()
	monitors := setOf(&m.sources, func(p *parts) *monitor.Monitor { return p.monitor })
	recoveries := setOf(&m.sources, func(p *parts) *recovery.Recovery { return p.recovery })
	failovers := setOf(&m.sources, func(p *parts) *failover.Failover { return p.failover })
	trails := &search.Service{Shared: s, Sources: pipelines}
	failingOver := &failover.Service{
		Shared: s, Sources: failovers, OrphanReader: mysqlFailovers.Orphans, Running: running,
	}
	return service{
		SourceService: &admin.SourceService{
			Shared: s, Sources: monitors, Registry: m, Sealer: m.sealer, Authority: m.authority,
			Listen: m.config.Listen,
		},
		UserService: &admin.UserService{
			Shared: s, Sources: pipelines, ProfileService: m.profiles, Certificate: m.replication.Certificate,
		},
		GrantService:    &admin.GrantService{Shared: s, Sources: pipelines},
		ProfileService:  m.profiles,
		ReceiverService: admin.ReceiverService{Shared: s},
		monitoring:      &monitor.Service{Shared: s, Sources: monitors, Sealer: m.sealer, Listen: m.config.Listen},
		searching:       trails,
		Reviews:         &search.Reviews{Trails: trails, SealNow: m.sealNow},
		Erasures: &search.Erasures{
			Trails: trails, SealNow: m.sealNow, EachOrphan: failingOver.EachOrphan, Encrypted: m.config.ring != nil,
		},
		Packs:         &search.Packs{Trails: trails, Sealer: m.sealer},
		Schemas:       &search.Schemas{Sources: pipelines},
		WindowService: &search.WindowService{Shared: s, Sources: pipelines},
		Files:         &search.Files{Gate: s.Gate, Sources: pipelines},
		Seals:         &search.Seals{Shared: s, Sources: pipelines, Sealer: m.sealer, SealNow: m.sealNow},
		recovering:    &recovery.Service{Sources: recoveries},
		failingOver:   failingOver,
		Clustered:     m.role.Members(s, m.authority),
	}
}
