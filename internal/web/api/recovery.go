package api

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
)

// Recovery is the part of a Mirror that deals in whole copies of a source.
type Recovery interface {
	CreateSnapshot(ctx context.Context, name string) (Snapshot, error)
	Snapshots(ctx context.Context, name string) ([]Snapshot, error)
	DeleteSnapshot(ctx context.Context, name, id string) error
	// Verifications returns their results, oldest first.
	Verifications(ctx context.Context, name string) ([]PastVerification, error)
	// Differences returns a standby's last verification, if that has run since the mirror started or took the lead.
	Differences(ctx context.Context, name, target string) (Verification, error)
	Restore(ctx context.Context, name string, request RestoreRequest) (Restored, error)
	Verify(ctx context.Context, name string, request VerifyRequest) (Verification, error)
}

// Snapshot describes a baseline.
type Snapshot struct {
	ID       string    `json:"id"`
	Position string    `json:"position"`
	Epoch    uint32    `json:"epoch,omitempty"`
	Time     time.Time `json:"time"`
	Tables   int       `json:"tables"`
	Rows     int64     `json:"rows"`
	Bytes    int64     `json:"bytes"`
	// Lacks is what the source could not read.
	Lacks []string `json:"lacks,omitempty"`
	// Damage says why it cannot be read.
	Damage string `json:"damage,omitempty"`
}

// Span is the times and positions that can be restored.
type Span struct {
	From         time.Time `json:"from"`
	To           time.Time `json:"to"`
	FromPosition string    `json:"from_position"`
	ToPosition   string    `json:"to_position"`
	FromEpoch    uint32    `json:"from_epoch,omitempty"`
	ToEpoch      uint32    `json:"to_epoch,omitempty"`
}

// DiskUse is what a source takes on the mirror, in bytes.
type DiskUse struct {
	Archive   int64 `json:"archive"`
	Snapshots int64 `json:"snapshots"`
	Trail     int64 `json:"trail"`
}

// RestoreRequest says which server to build, and as of when.
type RestoreRequest struct {
	// To is a DSN.
	To string `json:"to"`
	// Until is a time, a position or a GTID, or empty for the end of the archive.
	Until string `json:"until,omitempty"`
	// Tables are patterns. Without any, all are restored.
	Tables []string `json:"tables,omitempty"`
}

// Restored says what a server now holds.
type Restored struct {
	Snapshot string `json:"snapshot"`
	Position string `json:"position"`
	Epoch    uint32 `json:"epoch,omitempty"`
	// Time and GTID are those of its last transaction.
	Time   time.Time `json:"time"`
	GTID   string    `json:"gtid,omitempty"`
	Tables int       `json:"tables"`
	// DisabledEvents counts those that were enabled on the source.
	DisabledEvents int      `json:"disabled_events,omitempty"`
	Omissions      []string `json:"omissions,omitempty"`
	// Erased words each erased row that the server now has again.
	Erased []string `json:"erased,omitempty"`
}

// VerifyRequest starts a verification.
type VerifyRequest struct {
	// Target names the standby. With only one, it may be empty.
	Target string `json:"target,omitempty"`
	Repair bool   `json:"repair,omitempty"`
	// Rate is in bytes read per second. Zero means the source's setting.
	Rate int64 `json:"rate,omitempty"`
}

// Verification is the result of one. After a repair, Differences are those that remain.
type Verification struct {
	// Standby is the name of the one that was compared.
	Standby     string               `json:"standby"`
	Position    string               `json:"position"`
	Epoch       uint32               `json:"epoch,omitempty"`
	Tables      int                  `json:"tables"`
	Rows        int64                `json:"rows"`
	Differences []checkup.Difference `json:"differences"`
	Repaired    []checkup.Difference `json:"repaired,omitempty"`
	// Shallow says that definitions were compared only in outline, as the servers are of different releases.
	Shallow bool `json:"shallow,omitempty"`
	// Unread are the tables whose rows the agent's filter withholds.
	Unread []change.TableName `json:"unread,omitempty"`
	// NotCompared names the other exceptions, such as the accounts that each server has for itself.
	NotCompared []string `json:"not_compared,omitempty"`
}

// LastVerification is what the status keeps of a Verification.
type LastVerification struct {
	Time        time.Time `json:"time"`
	Position    string    `json:"position"`
	Epoch       uint32    `json:"epoch,omitempty"`
	Differences int       `json:"differences"`
	// Outdated says why it no longer vouches for the standby. Only a status has it.
	Outdated string `json:"outdated,omitempty"`
}

// Holds reports whether the standby counts as equal to its source.
func (v LastVerification) Holds() bool { return v.Differences == 0 && v.Outdated == "" }

// PastVerification is what the record keeps of a Verification.
type PastVerification struct {
	LastVerification
	// Standby is the name of the one that was compared.
	Standby string `json:"standby"`
	Summary string `json:"summary"`
	// By is empty for one that was scheduled.
	By string `json:"by,omitempty"`
}

func recoveryRoutes(m Mirror) []route {
	return []route{
		{
			"GET /sources/{name}/snapshots", access.ListSnapshots, look(func(r *http.Request) ([]Snapshot, error) {
				return m.Snapshots(r.Context(), name(r))
			}),
		},
		{
			"POST /sources/{name}/snapshots", access.CreateSnapshot, look(func(r *http.Request) (Snapshot, error) {
				return m.CreateSnapshot(r.Context(), name(r))
			}),
		},
		{"DELETE /sources/{name}/snapshots/{id}", access.DeleteSnapshot,
			act(func(r *http.Request) error { return m.DeleteSnapshot(r.Context(), name(r), r.PathValue("id")) })},
		{"POST /sources/{name}/restore", access.Restore,
			answer(func(r *http.Request, in RestoreRequest) (Restored, error) {
				return m.Restore(r.Context(), name(r), in)
			})},
		{"POST /sources/{name}/verify", access.VerifyStandby,
			answer(func(r *http.Request, in VerifyRequest) (Verification, error) {
				return m.Verify(r.Context(), name(r), in)
			})},
		{"GET /sources/{name}/differences", access.ReadDifferences, look(func(r *http.Request) (Verification, error) {
			return m.Differences(r.Context(), name(r), r.FormValue("target"))
		}).taking("target")},
		{"GET /sources/{name}/verifications", access.ListVerifications,
			look(func(r *http.Request) ([]PastVerification, error) { return m.Verifications(r.Context(), name(r)) })},
	}
}

// CreateSnapshot returns once one has been taken.
func (c Client) CreateSnapshot(ctx context.Context, name string) (Snapshot, error) {
	return call[Snapshot](ctx, c, http.MethodPost, sourcePath(name)+"/snapshots", none{})
}

// Snapshots lists a source's, oldest first.
func (c Client) Snapshots(ctx context.Context, name string) ([]Snapshot, error) {
	return call[[]Snapshot](ctx, c, http.MethodGet, sourcePath(name)+"/snapshots", none{})
}

// DeleteSnapshot deletes one.
func (c Client) DeleteSnapshot(ctx context.Context, name, id string) error {
	_, err := call[none](ctx, c, http.MethodDelete, sourcePath(name)+"/snapshots/"+url.PathEscape(id), none{})
	return err
}

// Restore returns once the server has been built.
func (c Client) Restore(ctx context.Context, name string, request RestoreRequest) (Restored, error) {
	return call[Restored](ctx, c, http.MethodPost, sourcePath(name)+"/restore", request)
}

// Verify compares a source with its standby.
func (c Client) Verify(ctx context.Context, name string, request VerifyRequest) (Verification, error) {
	return call[Verification](ctx, c, http.MethodPost, sourcePath(name)+"/verify", request)
}
