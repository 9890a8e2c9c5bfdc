package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/mirror/internal/monitor"
)

// examineStandby returns what would keep the server of a new source's standby from being one.
func (m *SourceService) examineStandby(ctx context.Context, source, dsn string) []string {
	warnings := m.otherOwners(ctx, source, dsn)
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	part, _ := m.Engine.ExamineStandby(ctx, dsn, nil, false) // The DSN has been checked.
	for _, f := range part.Findings {
		if f.Level == checkup.Fault {
			warnings = append(warnings, fmt.Sprintf("the standby %s: %s; %s", m.DescribeDSN(dsn), f.Text,
				cmp.Or(f.Remedy, f.Grant)))
		}
	}
	return warnings
}

// otherOwners warns of a server that is another source, or a standby of one, under whatever address.
func (m *SourceService) otherOwners(ctx context.Context, source, dsn string) (warnings []string) {
	others := slices.DeleteFunc(m.Sources.All(), func(s *monitor.Monitor) bool { return s.Source.Name == source })
	if len(others) == 0 {
		return nil
	}
	brief, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	identity, _ := m.Sinks.Identity(brief, dsn) // One that does not answer is still known by its address.
	for _, other := range others {
		if role := roleOf(ctx, other, dsn, identity); role != "" {
			warnings = append(warnings, fmt.Sprintf("%s is %s %s already; unless that is meant, name another server",
				m.DescribeDSN(dsn), role, other.Source.Name))
		}
	}
	return warnings
}

// roleOf words what a server is to a source. It is empty for a stranger.
func roleOf(ctx context.Context, s *monitor.Monitor, dsn, identity string) string {
	_, release, err := s.Source.Use(ctx)
	if err != nil {
		return ""
	}
	defer release()
	switch {
	case s.Source.Archive.State().IsSource(identity):
		return "the server of the source"
	case s.Source.StandbyAt(dsn, "") != "", identity != "" && s.Pipeline.Standbys.Holder(identity, "") != "":
		return "a standby of the source"
	}
	return ""
}
