package pipeline

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/mirror/internal/ingest"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// identityTimeout keeps a server that does not answer from holding up another.
const identityTimeout = 2 * time.Second

// Standbys has the output for each of a source's standbys.
type Standbys struct {
	// Loader must be set before the pipeline starts.
	Loader Loader

	source *source.Source
	link   *ingest.Link
	mu     sync.Mutex
	byName map[string]*Standby
	// claiming makes the look at the others' servers, and the taking of one's own, a single step.
	claiming sync.Mutex
	// wanted changes when one of them begins to wait for a snapshot.
	wanted watch.Value[struct{}]
}

// Named returns the one with a name, which may have no server. The stores must be open.
func (all *Standbys) Named(name string) *Standby {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s := all.byName[name]; s != nil {
		return s
	}
	s := &Standby{Standby: all.source.Standby(name), source: all.source, all: all}
	s.Stage.Init("standby", s.Log, s.run)
	s.Status.Bind(all.source.Queue.StandbyCursor(name))
	s.holdLog()
	all.byName[name] = s
	return s
}

// List returns those that have a server.
func (all *Standbys) List() (list []*Standby) {
	for _, name := range all.source.StandbyNames() {
		list = append(list, all.Named(name))
	}
	return list
}

// OrDefault is List, but gives the default for a source that has no standby. That one still has its record.
func (all *Standbys) OrDefault() []*Standby {
	if list := all.List(); len(list) > 0 {
		return list
	}
	return []*Standby{all.Named(control.DefaultStandby)}
}

// Pick returns the one that a --target names, as source.Source.PickStandby does.
func (all *Standbys) Pick(target string) (*Standby, error) {
	picked, err := all.source.PickStandby(target)
	if err != nil {
		return nil, err
	}
	return all.Named(picked.Name), nil
}

// Select is Pick for a command that, without a --target, is for all of them.
func (all *Standbys) Select(target string) ([]*Standby, error) {
	if target == "" {
		return all.OrDefault(), nil
	}
	picked, err := all.Pick(target)
	return []*Standby{picked}, err
}

// Known returns all that have had an output since the source was opened, in no order.
func (all *Standbys) Known() []*Standby {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Collect(maps.Values(all.byName))
}

// NeedSnapshot reports whether one of them is waiting for a snapshot, or a new source has not had its first.
func (all *Standbys) NeedSnapshot() bool {
	return slices.ContainsFunc(all.OrDefault(), (*Standby).NeedsSnapshot)
}

// open leaves only the cursors of those that have a server to hold off retention.
func (all *Standbys) open() {
	all.source.Queue.ReleaseStandbys()
	for _, s := range all.List() {
		s.holdLog()
	}
}

// claim refuses a server that another standby has, under whatever address. Their appliers would evict each other,
// and one's delay or filter would not hold.
func (s *Standby) claim(ctx context.Context, server string) error {
	// After a restart the other may not have connected yet. The one that has followed before keeps the server.
	other := ""
	if s.Status.Get().Applied.IsZero() {
		other = s.askOthers(ctx, server)
	}
	s.all.claiming.Lock()
	defer s.all.claiming.Unlock()
	if other == "" {
		other = s.all.Holder(server, s.Name)
	}
	if other != "" {
		return fmt.Errorf("%w, with `%s`", s.source.SameServer(s.Settings().DSN, other), s.Label().SetServer())
	}
	s.Status.SetServer(server)
	return nil
}

// Holder returns the name of the standby whose applier has found a server, or "". It passes over one name.
func (all *Standbys) Holder(server, except string) string {
	state := all.source.Archive.State()
	for _, s := range all.List() {
		if its := s.Status.Get().Server; s.Name != except && its != "" && state.Server(its) == state.Server(server) {
			return s.Name
		}
	}
	return ""
}

// askOthers is Holder for those that have a position, and have yet to connect.
func (s *Standby) askOthers(ctx context.Context, server string) string {
	for _, other := range s.all.List() {
		if status := other.Status.Get(); other == s || status.Server != "" || status.Applied.IsZero() {
			continue
		}
		if its, err := s.all.Identity(ctx, other.Settings().DSN); err == nil && its == server {
			return other.Name
		}
	}
	return ""
}

// Identity asks a server which one it is, and does not wait long.
func (all *Standbys) Identity(ctx context.Context, dsn string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, identityTimeout)
	defer cancel()
	return all.source.Sinks.Identity(ctx, dsn)
}
