package agent

import (
	"context"
	"errors"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/identity"
)

// look shows the server's log to a mirror that has to tell which server this is.
func (a *agent) look(ctx context.Context, probes []stream.Position) (seen engine.LogListing, err error) {
	down, err := a.fencer.visit(ctx, func(ctx context.Context, conn *dbconn.Conn) (err error) {
		seen, err = identity.Look(ctx, conn, probes)
		return err
	})
	err = errors.Join(down, err)
	if err != nil || len(seen.Files) == 0 || a.log == nil {
		return seen, err
	}
	surveyed, _ := a.log.Survey(ctx) // It only adds when each file was opened.
	for i, file := range seen.Files {
		j := slices.IndexFunc(surveyed, func(f engine.LogFile) bool {
			return f.End.FileName() == file.End.FileName()
		})
		if j >= 0 {
			seen.Files[i].Opened, seen.Files[i].AfterStart = surveyed[j].Opened, surveyed[j].AfterStart
		}
	}
	return seen, nil
}
