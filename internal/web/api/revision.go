package api

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// revisionHeader carries the Revision that a request's sender was shown.
const revisionHeader = "If-Match"

// Revision stands for what a person looks at before they act on something. It means nothing else.
type Revision string

// RevisionOf returns the revision of some facts.
func RevisionOf(facts ...string) Revision {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", facts))
	return Revision(hex.EncodeToString(sum[:8]))
}

type shownKey struct{}

// WithShown returns a context whose action is refused unless its object still has that revision. An empty one
// sets no condition.
func WithShown(ctx context.Context, shown Revision) context.Context {
	return context.WithValue(ctx, shownKey{}, shown)
}

func shownIn(ctx context.Context) Revision {
	shown, _ := ctx.Value(shownKey{}).(Revision)
	return shown
}

func shownBy(r *http.Request) Revision {
	return Revision(strings.Trim(r.Header.Get(revisionHeader), `"*`))
}

// Check refuses an action whose caller was shown another revision than this. Now says how its object stands.
func (v Revision) Check(ctx context.Context, object, now string) error {
	if shown := shownIn(ctx); shown == "" || shown == v {
		return nil
	}
	return refusal.Outdated.Errorf("nothing was done, as %s has changed since you were shown it: %s; look at it again",
		object, now)
}

// CheckShown refuses an action whose caller was shown other servers. It needs only the names of its servers.
func (s SourceStatus) CheckShown(ctx context.Context) error {
	now := "it has no standby"
	if len(s.Standbys) > 1 {
		now = "its standbys are " + s.StandbyServers()
	} else if servers := s.StandbyServers(); servers != "" {
		now = "its standby is " + servers
	}
	return s.Revision.Check(ctx, "the source "+s.Name, now)
}
