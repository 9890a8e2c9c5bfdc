package pipeline

import (
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// output takes a source's transactions somewhere. One that reads the queue has a cursor there, which holds off
// retention.
type output interface {
	// runner is the stage that does its work.
	runner() *stage.Stage
	// wanted reports whether that is to run, in the source's present role and settings.
	wanted() bool
}

func (s *Standby) runner() *stage.Stage  { return &s.Stage }
func (r *Recorder) runner() *stage.Stage { return &r.Stage }
func (a *Alerts) runner() *stage.Stage   { return &a.stage }

func (s *Standby) wanted() bool {
	return s.source.Role.Name() != source.Follower && s.Exists()
}
func (a *Alerts) wanted() bool { return a.source.Role.Name() != source.Follower }

// wanted is true on a follower too, which has a trail of its own to search and to take over with.
func (r *Recorder) wanted() bool { return true }
