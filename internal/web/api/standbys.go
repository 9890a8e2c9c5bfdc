package api

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
)

// Standbys is the part of a Mirror that adds, changes and removes a source's standbys.
type Standbys interface {
	Standbys(ctx context.Context, name string) ([]StandbyStatus, error)
	AddStandby(ctx context.Context, name string, standby NewStandby) (StandbyStatus, error)
	SetStandby(ctx context.Context, name, standby string, settings StandbySettings) (StandbyStatus, error)
	RemoveStandby(ctx context.Context, name, standby string) error
}

// StandbyStatus is the state of one standby.
type StandbyStatus struct {
	Name string `json:"name"`
	// Server is user@address.
	Server string `json:"server"`
	// State is the one that the source would show if it had neither another standby nor a trail.
	State    State    `json:"state"`
	Error    string   `json:"error"`
	Warnings []string `json:"warnings"`
	// LagSeconds is the age of the oldest change that it lacks.
	LagSeconds float64 `json:"lag_seconds"`
	// Down and Paused hold whichever state is shown.
	Down     bool `json:"down"`
	Paused   bool `json:"paused"`
	ReadOnly bool `json:"read_only"`
	// Applied is empty until it has been loaded.
	Applied      string `json:"applied"`
	AppliedEpoch uint32 `json:"applied_epoch,omitempty"`
	// StoppedAt is the transaction at which it has stopped, if it has.
	StoppedAt string `json:"stopped_at,omitempty"`
	// Apply is the mode in use, "replay" or "sql". It is empty while that is not known.
	Apply        string  `json:"apply"`
	DelaySeconds float64 `json:"delay_seconds"`
	// HeldUntil is when the delay lets the next transaction through, if one is waiting for that.
	HeldUntil time.Time `json:"held_until,omitzero"`
	Include   []string  `json:"include,omitempty"`
	Exclude   []string  `json:"exclude,omitempty"`
	// Verified and Drilled are nil unless they were of this server.
	Verified *LastVerification `json:"verified,omitempty"`
	Drilled  *LastDrill        `json:"drilled,omitempty"`
}

// StandbyCalled returns the one with a name, or a zero one.
func (s SourceStatus) StandbyCalled(name string) StandbyStatus {
	for _, standby := range s.Standbys {
		if standby.Name == name {
			return standby
		}
	}
	return StandbyStatus{}
}

// Target returns the standby that a --target names, or with none the only one. Otherwise it is zero.
func (s SourceStatus) Target(target string) StandbyStatus {
	if target = strings.TrimSpace(target); target == "" && len(s.Standbys) == 1 {
		return s.Standbys[0]
	}
	return s.StandbyCalled(target)
}

// About returns the status with one standby in the fields that speak of a single one.
func (s SourceStatus) About(b StandbyStatus) SourceStatus {
	s.Standby, s.StandbyDown, s.StandbyReadOnly = b.Server, b.Down, b.ReadOnly
	s.Applied, s.AppliedEpoch, s.StoppedAt = b.Applied, b.AppliedEpoch, b.StoppedAt
	s.Apply, s.Include, s.Exclude = b.Apply, b.Include, b.Exclude
	s.DelaySeconds, s.HeldUntil = b.DelaySeconds, b.HeldUntil
	s.Verified, s.Drilled = b.Verified, b.Drilled
	return s
}

// NamesStandbys reports whether it has a standby besides the default, which alone needs no name.
func (s SourceStatus) NamesStandbys() bool {
	return len(s.Standbys) > 1 || len(s.Standbys) == 1 && s.Standbys[0].Name != control.DefaultStandby
}

// StandbyServers lists them for a person.
func (s SourceStatus) StandbyServers() string {
	if !s.NamesStandbys() {
		return s.Standby
	}
	var servers []string
	for _, standby := range s.Standbys {
		servers = append(servers, standby.Name+" ("+standby.Server+")")
	}
	return strings.Join(servers, ", ")
}

// StandbySettings changes a standby. A nil field is left as it is.
type StandbySettings struct {
	DSN *string `json:"dsn,omitempty"`
	// Apply is "replay", "sql" or "auto".
	Apply *string `json:"apply,omitempty"`
	// Delay is an age such as "1h", or "0" for none.
	Delay *string `json:"delay,omitempty"`
	// Include and Exclude are patterns of the tables that it keeps. Each replaces the old list.
	Include *[]string `json:"include,omitempty"`
	Exclude *[]string `json:"exclude,omitempty"`
}

// OfStandby returns those of a source's settings that are its default standby's.
func (s SourceSettings) OfStandby() StandbySettings {
	return StandbySettings{DSN: s.Standby, Apply: s.Apply, Delay: s.Delay, Include: s.Include, Exclude: s.Exclude}
}

// NewStandby adds one to a source.
type NewStandby struct {
	Name string `json:"name"`
	StandbySettings
}

// targetRequest names one standby, or none for all.
type targetRequest struct {
	Target string `json:"target,omitempty"`
}

func standbyRoutes(m Mirror) []route {
	return []route{
		{"GET /sources/{name}/standbys", access.ListStandbys,
			look(func(r *http.Request) ([]StandbyStatus, error) { return m.Standbys(r.Context(), name(r)) })},
		{"POST /sources/{name}/standbys", access.AddStandby,
			answer(func(r *http.Request, in NewStandby) (StandbyStatus, error) {
				return m.AddStandby(r.Context(), name(r), in)
			})},
		{"PATCH /sources/{name}/standbys/{standby}", access.SetStandby,
			answer(func(r *http.Request, in StandbySettings) (StandbyStatus, error) {
				return m.SetStandby(r.Context(), name(r), r.PathValue("standby"), in)
			})},
		{"DELETE /sources/{name}/standbys/{standby}", access.RemoveStandby,
			act(func(r *http.Request) error { return m.RemoveStandby(r.Context(), name(r), r.PathValue("standby")) })},
	}
}

func standbyPath(name, standby string) string {
	return sourcePath(name) + "/standbys/" + url.PathEscape(standby)
}

// Standbys lists a source's: the default, and then the others by name.
func (c Client) Standbys(ctx context.Context, name string) ([]StandbyStatus, error) {
	return call[[]StandbyStatus](ctx, c, http.MethodGet, sourcePath(name)+"/standbys", none{})
}

// AddStandby returns before it has been loaded.
func (c Client) AddStandby(ctx context.Context, name string, standby NewStandby) (StandbyStatus, error) {
	return call[StandbyStatus](ctx, c, http.MethodPost, sourcePath(name)+"/standbys", standby)
}

// SetStandby changes one's settings.
func (c Client) SetStandby(ctx context.Context, name, standby string, settings StandbySettings) (StandbyStatus, error) {
	return call[StandbyStatus](ctx, c, http.MethodPatch, standbyPath(name, standby), settings)
}

// RemoveStandby leaves its server as it is.
func (c Client) RemoveStandby(ctx context.Context, name, standby string) error {
	_, err := call[none](ctx, c, http.MethodDelete, standbyPath(name, standby), none{})
	return err
}
