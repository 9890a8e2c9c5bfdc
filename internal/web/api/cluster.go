package api

import (
	"context"
	"net/http"
	"net/url"

	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/control/access"
)

// Clustered is the part of a Mirror that knows its cluster. A single mirror refuses each call.
type Clustered interface {
	Cluster(ctx context.Context) (cluster.Status, error)
	AdmitNode(ctx context.Context, joiner cluster.Joiner) (Admission, error)
	RemoveNode(ctx context.Context, id string) error
}

// Admission lets a node in.
type Admission struct {
	// Credential is the node's certificate, its authority's, and its key, in PEM.
	Credential string `json:"credential"`
}

func clusterRoutes(m Mirror) []route {
	return []route{
		{"GET /cluster", access.SeeNodes,
			look(func(r *http.Request) (cluster.Status, error) { return m.Cluster(r.Context()) })},
		{"POST /cluster/members", access.AdmitNode,
			answer(func(r *http.Request, a cluster.Joiner) (Admission, error) { return m.AdmitNode(r.Context(), a) })},
		{
			"DELETE /cluster/members/{name}", access.RemoveNode, act(func(r *http.Request) error {
				return m.RemoveNode(r.Context(), name(r))
			}),
		},
	}
}

// IsAboutCluster reports whether a request is one that a node can answer with no leader.
func IsAboutCluster(r *http.Request) bool {
	return r.Method == http.MethodGet && r.URL.Path == prefix+"/cluster"
}

// IsForAnyTrail reports whether a request is one that any node can answer from a trail that is up to date.
func IsForAnyTrail(r *http.Request) bool {
	switch r.URL.Path {
	case prefix + "/audit/search", prefix + "/audit/records", prefix + "/audit/transactions",
		prefix + "/audit/activity":
		return true
	}
	return false
}

// IsAboutOwnFiles reports whether a request is one that no other node could answer.
func IsAboutOwnFiles(r *http.Request) bool { return r.URL.Path == prefix+"/audit/verify" }

// Unavailable answers a request that may succeed if it is made again.
func Unavailable(w http.ResponseWriter, cause error) {
	w.Header().Set("Retry-After", "1")
	writeJSON(w, http.StatusServiceUnavailable, Error{Message: cause.Error()})
}

// Cluster describes the nodes.
func (c Client) Cluster(ctx context.Context) (cluster.Status, error) {
	return call[cluster.Status](ctx, c, http.MethodGet, "/cluster", none{})
}

// AdmitNode is called by the node that joins.
func (c Client) AdmitNode(ctx context.Context, joiner cluster.Joiner) (Admission, error) {
	return call[Admission](ctx, c, http.MethodPost, "/cluster/members", joiner)
}

// RemoveNode takes one out of the cluster.
func (c Client) RemoveNode(ctx context.Context, id string) error {
	_, err := call[none](ctx, c, http.MethodDelete, "/cluster/members/"+url.PathEscape(id), none{})
	return err
}
