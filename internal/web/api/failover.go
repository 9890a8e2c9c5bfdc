package api

import (
	"context"
	"net/http"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// Failing is the part of a Mirror that fails over, and rehearses that.
type Failing interface {
	FailOver(ctx context.Context, name string, request FailoverRequest) (checkup.Receipt, error)
	Drill(ctx context.Context, name string, request DrillRequest) (checkup.Drill, error)
	Drills(ctx context.Context, name string) ([]checkup.Drill, error)
	// Failovers returns them oldest first.
	Failovers(ctx context.Context, name string) ([]PastFailover, error)
	// CheckPrimary refuses unless the server at host:port may be the primary.
	CheckPrimary(ctx context.Context, name, address string) error
}

// FailoverRequest makes the standby the source.
type FailoverRequest struct {
	// Target names the standby. With only one, it may be empty.
	Target string `json:"target,omitempty"`
	// Planned makes it a switchover. The route says that.
	Planned bool `json:"-"`
	// Standby is the DSN of the server that takes its name and settings, which is the old source as a rule.
	Standby string `json:"standby,omitempty"`
	// Until is a time, a position or a GTID, for a promotion.
	Until string `json:"until,omitempty"`
	Force bool   `json:"force,omitempty"`
}

// DrillRequest starts a drill.
type DrillRequest struct {
	// Target names the standby. With only one, it may be empty.
	Target string `json:"target,omitempty"`
	// Scratch is the DSN of an empty server to rehearse on, and CheckSQL is run there.
	Scratch  string `json:"scratch,omitempty"`
	CheckSQL string `json:"check_sql,omitempty"`
	// MaxLagSeconds is how long archive and standby may take to catch up. Zero means 10.
	MaxLagSeconds float64 `json:"max_lag_seconds,omitempty"`
}

// LastDrill is what the status keeps of one.
type LastDrill struct {
	Time time.Time `json:"time"`
	// Ready is false if it said NOT READY, or if Outdated says why its READY no longer holds.
	Ready    bool   `json:"ready"`
	Outdated string `json:"outdated,omitempty"`
}

// PastFailover is one that has been begun. Step is "done" or "rolled back" once it has ended.
type PastFailover struct {
	Began   time.Time       `json:"began"`
	Planned bool            `json:"planned"`
	Step    string          `json:"step"`
	By      string          `json:"by,omitempty"`
	Receipt checkup.Receipt `json:"receipt"`
	// GivenUp says that the new primary was lost before it was writable.
	GivenUp   bool `json:"given_up,omitempty"`
	Automatic bool `json:"automatic,omitempty"`
}

func failoverRoutes(m Mirror) []route {
	failOver := func(planned bool) endpoint {
		return answer(func(r *http.Request, in FailoverRequest) (checkup.Receipt, error) {
			in.Planned = planned
			if planned && in.Until != "" {
				return checkup.Receipt{}, refusal.Invalid.Errorf("a switchover loses nothing, so it takes no until")
			}
			return m.FailOver(r.Context(), name(r), in)
		})
	}
	return []route{
		{"POST /sources/{name}/switchover", access.SwitchOver, failOver(true)},
		{"POST /sources/{name}/promote", access.Promote, failOver(false)},
		{
			"GET /sources/{name}/failovers", access.ListFailovers, look(func(r *http.Request) ([]PastFailover, error) {
				return m.Failovers(r.Context(), name(r))
			}),
		},
		{"GET /sources/{name}/primary/{address}", access.CheckPrimary, act(func(r *http.Request) error {
			return m.CheckPrimary(r.Context(), name(r), r.PathValue("address"))
		})},
		{"POST /sources/{name}/drills", access.RunDrill,
			answer(func(r *http.Request, in DrillRequest) (checkup.Drill, error) {
				return m.Drill(r.Context(), name(r), in)
			})},
		{
			"GET /sources/{name}/drills", access.ReadDrills, look(func(r *http.Request) ([]checkup.Drill, error) {
				return m.Drills(r.Context(), name(r))
			}),
		},
	}
}

// FailOver returns once the standby is the source.
func (c Client) FailOver(ctx context.Context, name string, request FailoverRequest) (checkup.Receipt, error) {
	return call[checkup.Receipt](ctx, c, http.MethodPost,
		sourcePath(name)+map[bool]string{true: "/switchover", false: "/promote"}[request.Planned], request)
}

// Drill runs one.
func (c Client) Drill(ctx context.Context, name string, request DrillRequest) (checkup.Drill, error) {
	return call[checkup.Drill](ctx, c, http.MethodPost, sourcePath(name)+"/drills", request)
}

// Drills returns a source's reports, oldest first.
func (c Client) Drills(ctx context.Context, name string) ([]checkup.Drill, error) {
	return call[[]checkup.Drill](ctx, c, http.MethodGet, sourcePath(name)+"/drills", none{})
}
