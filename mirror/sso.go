package mirror

import (
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/control/sso"
)

func (m *mirror) newKeeper(users sso.Users) *sso.Keeper {
	s, provider := m.shared, m.config.provider
	if provider != nil {
		for _, name := range provider.Sources() { // It may be added later, so that is no reason not to start.
			if _, exists := s.Control.State().Sources[name]; !exists {
				s.Log.Warn("--sso-group names a source that the mirror does not have; add it, or mend the name",
					"source", name)
			}
		}
	}
	return &sso.Keeper{
		Provider: provider, Gate: s.Gate, Users: users, Log: s.Log,
		Upgrading: func() bool { return disk.Upgrading(s.Files) },
	}
}
