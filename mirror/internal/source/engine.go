package source

import (
	"context"
	"io"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
	"github.com/afterimage-db/afterimage/internal/audit/history"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Engine is what all parts need to know of the source's kind of server.
type Engine interface {
	history.Engine
	undo.Planner
	asof.Engine
	// ParseLogin reads a DSN.
	ParseLogin(dsn string) (engine.Login, error)
	// ParseGTID returns one that a user has typed as records spell it, and whether the text is one.
	ParseGTID(text string) (gtid string, is bool)
	// ReadExcerpt takes marks from an archived file. It returns nil if its server cannot be known by them.
	ReadExcerpt(file io.ReaderAt, size int64, at stream.Position) (*engine.Excerpt, error)
	// ExamineStandby runs the checks of doctor. A loaded standby needs no snapshot.
	ExamineStandby(ctx context.Context, dsn string, isSource func(identity string) bool,
		loaded bool) (checkup.Part, error)
}
