package sink

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
	"github.com/afterimage-db/afterimage/internal/mysql/server"
)

const strandedEvery = 5 * time.Second

// stranded finds the replicas that have been left on an old primary. Their own status shows no lag and no error.
type stranded struct {
	*target
	warning string
	looked  time.Time
}

func (s *stranded) look(ctx context.Context) error {
	if !s.conn.Unlogged || time.Since(s.looked) < strandedEvery {
		return nil
	}
	s.looked = time.Now()
	conn, err := s.aux.get(ctx)
	if err != nil {
		return err
	}
	replicas, err := server.RegisteredReplicas(ctx, conn)
	if dbconn.Transient(err) { // An account that may not list them can still apply.
		return err
	}
	s.warning = ""
	if len(replicas) > 0 {
		s.warning = fmt.Sprintf("the old primary %s still has a replica (%s), which gets nothing new from it; "+
			"once that has applied all that it has fetched, point it at the new primary or at the mirror",
			s.Standby, strings.Join(replicas, "; "))
	}
	return nil
}
