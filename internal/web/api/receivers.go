package api

import (
	"context"
	"net/http"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/control/access"
)

// Receiving is the part of a Mirror that says which hosts and folders may receive rows.
type Receiving interface {
	AllowedReceivers(ctx context.Context) (AllowedReceivers, error)
	// AllowReceiver replaces the authority of a place that is allowed already.
	AllowReceiver(ctx context.Context, allowance receiver.Allowance) (AllowedReceiver, error)
	RevokeReceiver(ctx context.Context, place string) (RevokedReceiver, error)
}

// AllowedReceiver is a host, a pattern of hosts, or a folder.
type AllowedReceiver struct {
	Place string `json:"place"`
	// Authorities vouch for a host's certificate. Without any, the system's do.
	Authorities []string `json:"authorities"`
}

// AllowedReceivers lists them by place.
type AllowedReceivers struct {
	Allowed []AllowedReceiver `json:"allowed"`
}

// Revocation names a place as it is listed.
type Revocation struct {
	Place string `json:"place"`
}

// RevokedReceiver was allowed until now. Warnings names the profiles whose alerts wait.
type RevokedReceiver struct {
	Revoked  string   `json:"revoked"`
	Warnings []string `json:"warnings"`
}

func receiverRoutes(m Mirror) []route {
	return []route{
		{"GET /receivers", access.ListReceivers,
			look(func(r *http.Request) (AllowedReceivers, error) { return m.AllowedReceivers(r.Context()) })},
		{"POST /receivers", access.AllowReceiver,
			answer(func(r *http.Request, in receiver.Allowance) (AllowedReceiver, error) {
				return m.AllowReceiver(r.Context(), in)
			})},
		{"POST /receivers/revoke", access.RevokeReceiver,
			answer(func(r *http.Request, in Revocation) (RevokedReceiver, error) {
				return m.RevokeReceiver(r.Context(), in.Place)
			})},
	}
}

// AllowedReceivers lists the places that may receive rows.
func (c Client) AllowedReceivers(ctx context.Context) (AllowedReceivers, error) {
	return call[AllowedReceivers](ctx, c, http.MethodGet, "/receivers", none{})
}

// AllowReceiver lets a place receive rows.
func (c Client) AllowReceiver(ctx context.Context, allowance receiver.Allowance) (AllowedReceiver, error) {
	return call[AllowedReceiver](ctx, c, http.MethodPost, "/receivers", allowance)
}

// RevokeReceiver ends that.
func (c Client) RevokeReceiver(ctx context.Context, place string) (RevokedReceiver, error) {
	return call[RevokedReceiver](ctx, c, http.MethodPost, "/receivers/revoke", Revocation{place})
}
