package api

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// Undoer is the part of a Mirror that reverses changes.
type Undoer interface {
	// Undo writes SQL, whose first comments hold its warnings. If no row change matches, it writes no more than
	// comments. The error may be an *undo.NotWhole.
	Undo(ctx context.Context, request undo.Request, out io.Writer) error
	// Moment says how far the trails of a query have come.
	Moment(ctx context.Context, query trail.Query) (undo.Moment, error)
}

func undoRoutes(m Mirror) []route {
	return []route{
		{"GET /audit/undo", access.ReadUndo, streamed("application/sql", func(r *http.Request, out io.Writer) error {
			query, err := ParseQuery(r.URL.Query())
			if err != nil {
				return err
			}
			request := undo.Request{Query: query, Accept: r.URL.Query()["accept"]}
			if request.SkipConflicts, err = parseFlag(r.URL.Query(), "skip-conflicts"); err != nil {
				return err
			}
			return RefuseUndo(m.Undo(r.Context(), request, out))
		}).taking(filters...).taking("accept", "skip-conflicts")},
	}
}

// RefuseUndo gives an undo that would not be whole its status.
func RefuseUndo(err error) error {
	if _, refused := errors.AsType[*undo.NotWhole](err); refused {
		return refusal.Conflict.Wrap(err)
	}
	return err
}

// Undo copies to out the SQL that reverses the matching changes.
func (c Client) Undo(ctx context.Context, request undo.Request, out io.Writer) error {
	values := EncodeQuery(request.Query)
	values["accept"] = request.Accept
	if request.SkipConflicts {
		values.Set("skip-conflicts", "true")
	}
	return c.download(ctx, "/audit/undo?"+values.Encode(), out)
}
