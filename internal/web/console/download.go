package console

import (
	"context"
	"io"
	"mime"
	"net/http"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// attachment becomes a download at its first byte, so that an earlier error can still be a page.
type attachment struct {
	http.ResponseWriter
	ctx             context.Context
	name, mediaType string
	begun           bool
}

func (a *attachment) Write(p []byte) (int, error) {
	if err := access.Revoked(a.ctx); err != nil {
		return 0, refusal.Unauthenticated.Wrap(err)
	}
	if !a.begun {
		a.Header().Set("Content-Type", a.mediaType)
		a.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": a.name}))
	}
	a.begun = true
	return a.ResponseWriter.Write(p)
}

func (v *visit) download(name, mediaType string, write func(io.Writer) error) error {
	file := &attachment{ResponseWriter: v.w, ctx: v.ctx, name: name, mediaType: mediaType}
	err := write(file)
	if err != nil && file.begun {
		panic(http.ErrAbortHandler) // Only a broken connection tells a browser that the file is not whole.
	}
	if err == nil {
		_, _ = file.Write(nil) // An empty file is one too.
	}
	return err
}
