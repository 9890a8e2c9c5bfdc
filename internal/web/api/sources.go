package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
)

// Sources is the part of a Mirror that runs pipelines.
type Sources interface {
	Status(ctx context.Context) Status
	Samples(ctx context.Context, name string) ([]Sample, error)
	AddSource(ctx context.Context, source NewSource) (Added, error)
	SetSource(ctx context.Context, name string, settings SourceSettings) (SourceStatus, error)
	RemoveSource(ctx context.Context, name string) error
	RotateToken(ctx context.Context, name string) (Added, error)
	// Pause, Resume and Wait are for the standby that target names, or without one for all.
	Pause(ctx context.Context, name, target string) (SourceStatus, error)
	Resume(ctx context.Context, name, target string) (SourceStatus, error)
	Decide(ctx context.Context, name string, decision Decision) (SourceStatus, error)
	Wait(ctx context.Context, name, target string, timeout time.Duration) (SourceStatus, error)
	ArchivedFiles(ctx context.Context, name string) ([]ArchivedFile, error)
	ExportFile(ctx context.Context, name string, file ArchivedFile, out io.Writer) error
}

// Sample is how a pipeline was doing at one moment.
type Sample struct {
	Time       time.Time `json:"time"`
	LagSeconds float64   `json:"lag_seconds"`
	// BytesPerSecond is how fast the archive has grown since the sample before.
	BytesPerSecond float64 `json:"bytes_per_second"`
}

func sourceRoutes(m Mirror) []route {
	return []route{
		{
			"GET /status", access.SeeStatus, look(func(r *http.Request) (Status, error) {
				return m.Status(r.Context()), nil
			}),
		},
		{
			"POST /sources", access.AddSource, answer(func(r *http.Request, s NewSource) (Added, error) {
				return m.AddSource(r.Context(), s)
			}),
		},
		{"PATCH /sources/{name}", access.SetSource,
			answer(func(r *http.Request, s SourceSettings) (SourceStatus, error) {
				return m.SetSource(r.Context(), name(r), s)
			})},
		{
			"DELETE /sources/{name}", access.RemoveSource, act(func(r *http.Request) error {
				return m.RemoveSource(r.Context(), name(r))
			}),
		},
		{
			"POST /sources/{name}/token", access.RotateToken, look(func(r *http.Request) (Added, error) {
				return m.RotateToken(r.Context(), name(r))
			}),
		},
		{"GET /sources/{name}/samples", access.SeeSamples,
			look(func(r *http.Request) ([]Sample, error) { return m.Samples(r.Context(), name(r)) })},
		{"POST /sources/{name}/pause", access.PauseStandby,
			answer(func(r *http.Request, in targetRequest) (SourceStatus, error) {
				return m.Pause(r.Context(), name(r), in.Target)
			})},
		{"POST /sources/{name}/resume", access.ResumeSource,
			answer(func(r *http.Request, in targetRequest) (SourceStatus, error) {
				return m.Resume(r.Context(), name(r), in.Target)
			})},
		{"POST /sources/{name}/decision", access.RetryOrSkip,
			answer(func(r *http.Request, d Decision) (SourceStatus, error) {
				return m.Decide(r.Context(), name(r), d)
			})},
		{"POST /sources/{name}/wait", access.Wait,
			answer(func(r *http.Request, w waitRequest) (SourceStatus, error) {
				return m.Wait(r.Context(), name(r), w.Target, w.timeout())
			})},
		{"GET /sources/{name}/archive", access.ListArchive,
			look(func(r *http.Request) ([]ArchivedFile, error) { return m.ArchivedFiles(r.Context(), name(r)) })},
		{
			"GET /sources/{name}/archive/{epoch}/{file}", access.ExportFile,
			streamed("application/octet-stream", func(r *http.Request, out io.Writer) error {
				epoch, err := strconv.ParseUint(r.PathValue("epoch"), 10, 32)
				if err != nil {
					return refusal.Invalid.Errorf("the epoch %q is not a number", r.PathValue("epoch"))
				}
				return m.ExportFile(r.Context(), name(r), ArchivedFile{Epoch: uint32(epoch), Name: r.PathValue("file")},
					out)
			}),
		},
	}
}

// Status returns the state of every source.
func (c Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, "/status", none{})
}

// AddSource registers a source.
func (c Client) AddSource(ctx context.Context, source NewSource) (Added, error) {
	return call[Added](ctx, c, http.MethodPost, "/sources", source)
}

// SetSource changes a source's settings.
func (c Client) SetSource(ctx context.Context, name string, settings SourceSettings) (SourceStatus, error) {
	return call[SourceStatus](ctx, c, http.MethodPatch, sourcePath(name), settings)
}

// RemoveSource deletes a source, with its archive and its trail.
func (c Client) RemoveSource(ctx context.Context, name string) error {
	_, err := call[none](ctx, c, http.MethodDelete, sourcePath(name), none{})
	return err
}

// RotateToken returns a source's new join token. The old one ends at once.
func (c Client) RotateToken(ctx context.Context, name string) (Added, error) {
	return call[Added](ctx, c, http.MethodPost, sourcePath(name)+"/token", none{})
}

// Pause returns once nothing more is being applied to the standby.
func (c Client) Pause(ctx context.Context, name, target string) (SourceStatus, error) {
	return call[SourceStatus](ctx, c, http.MethodPost, sourcePath(name)+"/pause", targetRequest{target})
}

// Resume ends a pause, and restarts what has stopped.
func (c Client) Resume(ctx context.Context, name, target string) (SourceStatus, error) {
	return call[SourceStatus](ctx, c, http.MethodPost, sourcePath(name)+"/resume", targetRequest{target})
}

// Decide retries or skips the transaction at which the standby has stopped.
func (c Client) Decide(ctx context.Context, name string, decision Decision) (SourceStatus, error) {
	return call[SourceStatus](ctx, c, http.MethodPost, sourcePath(name)+"/decision", decision)
}

// Wait returns once all that the source has committed is archived, audited and applied.
func (c Client) Wait(ctx context.Context, name, target string, timeout time.Duration) (SourceStatus, error) {
	// The mirror's own timeout comes with a cause. This one is for a mirror that hangs.
	const margin = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout+margin)
	defer cancel()
	for deadline := time.Now().Add(timeout); ; timeout = time.Until(deadline) {
		status, err := call[SourceStatus](ctx, c, http.MethodPost, sourcePath(name)+"/wait",
			waitRequest{Target: target, TimeoutSeconds: timeout.Seconds()})
		// A cluster is between two leaders.
		if !errors.Is(err, refusal.Unavailable) || !retry.Pause(ctx, time.Second/10) ||
			time.Until(deadline) < time.Second/10 {
			return status, err
		}
	}
}

// ArchivedFiles lists a source's log files, oldest first.
func (c Client) ArchivedFiles(ctx context.Context, name string) ([]ArchivedFile, error) {
	return call[[]ArchivedFile](ctx, c, http.MethodGet, sourcePath(name)+"/archive", none{})
}

// ExportFile copies a log file to out.
func (c Client) ExportFile(ctx context.Context, name string, file ArchivedFile, out io.Writer) error {
	return c.download(ctx, fmt.Sprintf("%s/archive/%d/%s", sourcePath(name), file.Epoch, url.PathEscape(file.Name)),
		out)
}
