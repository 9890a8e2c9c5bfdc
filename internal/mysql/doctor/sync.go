package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/semisync"
)

// checkSync holds the server against a mode. Without one, it says what an admin would have to do for strict.
func (s *Server) checkSync(ctx context.Context, mode engine.Sync) error {
	const check = "sync"
	status, err := semisync.Read(ctx, s.conn)
	if err != nil {
		return err
	}
	statements := func(mode engine.Sync) string { return strings.Join(status.Statements(mode), "; ") + ";" }
	if !mode.On() {
		if !s.has("SUPER") && !s.has(s.byVersion("REPLICATION MASTER ADMIN", "SYSTEM_VARIABLES_ADMIN")) {
			s.Pass(check, "the account may not set the server up for --sync; for strict, an admin would run: "+
				statements(engine.Sync{Strict: true}))
		}
		return nil
	}
	s.need(checkup.Fault, check, "acknowledge commits", "REPLICATION SLAVE")
	if deviation := status.Deviation(mode); deviation != "" {
		s.Add(checkup.Fault, check, fmt.Sprintf("%s, so --sync %s does not hold", deviation, mode), statements(mode))
	} else {
		s.Pass(check, fmt.Sprintf("the server is set up for --sync %s", mode))
	}
	lasts, err := semisync.Lasts(ctx, s.conn, status)
	if err == nil && !lasts {
		s.Add(checkup.Advice, check, "semi-sync is not known to be on after a restart, until the agent sets it",
			"have these in the settings file of each server that can be the source: "+
				strings.Join(status.SettingsFile(mode), "; "))
	}
	return err
}
