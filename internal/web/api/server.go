package api

import (
	"cmp"
	_ "embed"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

//go:embed openapi.json
var openAPI []byte

// Mirror is what the routes and the console call. It finds the caller in each context, checks their right, and shows
// only the sources that are theirs. An error without a kind is the mirror's own fault.
type Mirror interface {
	Sources
	Standbys
	Schemas
	Recovery
	Questions
	Attesting
	ProfileStore
	Receiving
	Watching
	Failing
	OrphanFinder
	Undoer
	Shower
	Users
	Granting
	Clustered
	Health
}

func routes(m Mirror, gate *access.Gate) []route {
	return slices.Concat(sourceRoutes(m), schemaRoutes(m), recoveryRoutes(m), failoverRoutes(m), questionRoutes(m),
		undoRoutes(m), showRoutes(m), standbyRoutes(m), grantRoutes(m), orphanRoutes(m), evidenceRoutes(m),
		receiverRoutes(m),
		profileRoutes(m), windowRoutes(m), userRoutes(m, gate), clusterRoutes(m), healthRoutes(m), []route{
			{
				"GET /openapi.json", access.ReadOpenAPI,
				streamed("application/json", func(_ *http.Request, out io.Writer) error {
					_, err := out.Write(openAPI)
					return err
				}),
			},
		})
}

// Handler serves all that lies below /api/.
func Handler(m Mirror, gate *access.Gate) http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes(m, gate) {
		mux.HandleFunc(strings.Replace(route.pattern, " ", " "+prefix, 1),
			func(w http.ResponseWriter, r *http.Request) {
				caller := access.Of(r.Context())
				err := route.check(r)
				if err == nil {
					err = route.serve(w, r)
				}
				if errors.Is(err, refusal.Invalid) || errors.Is(err, refusal.TooLarge) {
					// A caller who lacks the right is told that, since a mended request would be refused too.
					err = cmp.Or(gate.Allow(r.Context(), route.action), err)
				}
				if err != nil {
					writeJSON(w, StatusOf(err), Error{Message: caller.Discreet(err.Error())})
				}
			})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, known := gate.Bearer(r)
		if !known {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeJSON(w, http.StatusUnauthorized, Error{
				Message: "the API token is missing, wrong or revoked; set AFTERIMAGE_TOKEN to your own, " +
					"or to the content of admin.token in the mirror's data folder",
			})
			return
		}
		ctx, release := gate.Attend(r.Context(), caller)
		defer release()
		mux.ServeHTTP(w, r.WithContext(WithShown(ctx, shownBy(r))))
	})
}
