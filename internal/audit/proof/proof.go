// Package proof checks a mirror's data folder: the archive and the control journal
// against the seals, and each trail against its archive.
//
// Invariant: it trusts nothing that the mirror has derived. It builds a queue, a dictionary
// and an index of facts of its own, in a temporary folder, and changes nothing in the data folder.
package proof

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/attribution"
	"github.com/afterimage-db/afterimage/internal/audit/history"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/base/scratch"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/queue"
)

// mostFindings are listed. The rest are counted.
const mostFindings = 100

// Control is the journal in which a data folder has its sources and rules.
type Control interface {
	Path() string
	// Read returns the sources by name, and changes nothing.
	Read() ([]Source, rules.History, error)
}

// Source is one source, and the paths of its data. Folder holds the rest.
type Source struct {
	Name, ID                      string
	Folder, Archive, Facts, Trail string
}

// Config says what to check.
type Config struct {
	// Files reads the data folder.
	Files   vfs.FS
	Folder  string
	Control Control
	Engine  history.Engine
	seal.Against
	// Views are the trails of a running mirror, by source id, from before the call. With none, the mirror must be
	// stopped.
	Views map[string]*trail.View
}

// Result is the outcome of a check.
type Result struct {
	// Faults counts the findings, of which the first are listed.
	Faults   int      `json:"faults"`
	Findings []string `json:"findings"`
	// Notes say what could not be checked.
	Notes []string     `json:"notes"`
	Seals seal.Summary `json:"seals"`
	// Records counts those of the trails that the archive bears out.
	Records int64 `json:"records"`
}

func (r *Result) found(finding string) {
	r.Faults++
	if r.Faults <= mostFindings {
		r.Findings = append(r.Findings, finding)
	}
}

type checker struct {
	Config
	Result
	log *slog.Logger
}

// Check returns an error only if it could not do its work.
func Check(ctx context.Context, config Config) (_ Result, err error) {
	c := &checker{
		Config: config, Result: Result{Findings: []string{}, Notes: []string{}}, log: slog.New(slog.DiscardHandler),
	}
	if c.Views == nil {
		unlock, err := lockStopped(c.Folder, c.Control.Path())
		if err != nil {
			return c.Result, err
		}
		defer unlock()
	}
	if c.Seals, err = seal.Check(ctx, c.Files, c.Folder, c.Against, c.found); err != nil {
		return c.Result, err
	}
	sources, ruleHistory, err := c.Control.Read()
	if err != nil {
		return c.Result, c.fault(ctx, "the sources and rules cannot be read", err)
	}
	c.checkFiles(sources)
	for _, source := range sources {
		if err := c.checkSource(ctx, source, ruleHistory); err != nil {
			return c.Result, err
		}
	}
	return c.Result, nil
}

// lockStopped keeps a mirror from starting. A copy that cannot be written needs no lock.
func lockStopped(folder, control string) (unlock func(), err error) {
	_, controlErr := os.Stat(control)
	if _, err := os.Stat(filepath.Join(folder, "sources")); err != nil && controlErr != nil {
		return nil, fmt.Errorf("%s is not a mirror's data folder (%w); "+
			"give the folder that `afterimage mirror --data` had", folder, controlErr)
	}
	lock, err := vfs.Default.Lock(filepath.Join(folder, "lock"))
	if _, unwritable := errors.AsType[*os.PathError](err); unwritable {
		return func() {}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("a mirror is running on %s; stop it, "+
			"or leave out --data (and AFTERIMAGE_DATA) to have it do the check", folder)
	}
	return func() { _ = lock.Close() }, nil
}

// fault makes a finding of an error that the data has caused, and returns any other.
func (c *checker) fault(ctx context.Context, what string, err error) error {
	if ctx.Err() != nil || errors.Is(err, disk.ErrNewer) || errors.Is(err, os.ErrPermission) || disk.Full(err) ||
		errors.Is(err, disk.ErrAway) {
		return errors.Join(err, context.Cause(ctx))
	}
	if err != nil {
		c.found(what + ": " + err.Error())
	}
	return nil
}

func (c *checker) note(source, format string, args ...any) {
	c.Notes = append(c.Notes, source+": "+fmt.Sprintf(format, args...))
}

func (c *checker) checkSource(ctx context.Context, source Source, ruleHistory rules.History) error {
	stored, err := archive.OpenToRead(c.Files, source.Archive, c.Engine.Format())
	if err != nil {
		return c.fault(ctx, source.Name+": the archive cannot be read", err)
	}
	c.checkPresence(source, stored)
	if strings.Contains(strings.Join(c.Findings, "\n"), source.Archive) {
		c.note(source.Name, "its trail has not been checked, as its archive is not sound")
		return nil
	}
	view := c.Views[source.ID]
	if c.Views == nil {
		trail, err := trail.Open(trail.Config{
			Files: c.Files, Folder: source.Trail, Source: source.Name, Log: c.log, ReadOnly: true,
		})
		if err != nil {
			return c.fault(ctx, source.Name+": the trail cannot be read", err)
		}
		defer trail.Close()
		view = trail.View()
		defer view.Close()
	} else if view == nil {
		c.note(source.Name, "its trail has not been checked, as the mirror does not have it open")
		return nil
	}
	temporary, err := os.MkdirTemp("", "afterimage-")
	if err != nil {
		return fmt.Errorf("create a temporary folder: %w; set TMPDIR to one with room", err)
	}
	defer os.RemoveAll(temporary)
	stores := history.Source{Engine: c.Engine, Archive: stored}
	if stores.Queue, err = queue.Open(scratch.Files, filepath.Join(temporary, "queue"), stored, c.log); err != nil {
		return err
	}
	defer stores.Queue.Close()
	err = stores.Queue.CatchUp(ctx)
	if err == nil {
		stores.Facts, err = attribution.Open(attribution.Config{
			Files: c.Files, Facts: source.Facts, IndexFiles: scratch.Files, Index: filepath.Join(temporary, "facts"),
			ReadOnly: true, Archive: stored, Queue: stores.Queue, Log: c.log,
		})
	}
	if err != nil {
		return c.fault(ctx, source.Name+": the archive cannot be read", err)
	}
	defer stores.Facts.Close()
	if err := stores.Facts.CheckKept(); err != nil {
		return c.fault(ctx, source.Name+": the trail cannot be checked", err)
	}
	return c.fault(ctx, source.Name+": the trail cannot be checked",
		c.checkTrail(ctx, source, ruleHistory, stores, view))
}

// checkFiles finds a source that has vanished, and says what no seal vouches for.
func (c *checker) checkFiles(sources []Source) {
	var folders, dropped []string
	for _, source := range sources {
		relative, _ := filepath.Rel(c.Folder, source.Folder) // It begins with the folder.
		folders = append(folders, relative)
	}
	for _, path := range slices.Sorted(maps.Keys(c.Seals.Files)) {
		file, parts := c.Seals.Files[path], strings.SplitN(path, "/", 3)
		folder := filepath.Join(parts[:min(2, len(parts))]...)
		if len(parts) == 3 && !file.Dropped && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
			c.found(fmt.Sprintf("%s is not among the mirror's sources any more, and no seal says that it was removed",
				filepath.Join(c.Folder, folder)))
		}
		if file.Gone && file.Since {
			dropped = append(dropped, path)
		}
		if file.Unsealed > 0 && c.Views == nil {
			c.note(path, "no seal covers its last %d bytes, as happens when a mirror is killed", file.Unsealed)
		}
	}
	if len(dropped) > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("%s been deleted since the kept seal, from %s to %s, "+
			"by retention or with their source; `afterimage audit search --op admin` says why",
			english.Plural(len(dropped), "file has", "files have"), dropped[0], dropped[len(dropped)-1]))
	}
}

// checkPresence finds a file that the seals let go, and the archive still needs.
func (c *checker) checkPresence(source Source, stored *archive.Archive) {
	facts := journal.Series{Files: c.Files, Path: source.Facts}
	_, last, _ := facts.Span() // Reading them meets the same error.
	needed := []string{facts.Segment(last)}
	for _, file := range stored.State().Files() {
		needed = append(needed, stored.Path(file.End))
	}
	for _, path := range needed {
		relative, _ := filepath.Rel(c.Folder, path) // It begins with the folder.
		if file := c.Seals.Files[relative]; file.Dropped && file.Gone {
			c.found(path + " has been removed")
		}
	}
}
