package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
)

// openLog finds the source's log, and chooses how to capture it. If the source is
// down, its last answer serves, so that the last bytes of a dead server still ship.
func (a *agent) openLog(ctx context.Context) error {
	if a.source == nil {
		return a.openFolder()
	}
	site, err := a.site(ctx)
	a.reached = err == nil
	if errors.Is(err, capture.ErrLoginDenied) && a.memory.Site.Server == "" {
		return wire.Finalf("%v", err) // This login has never worked, so there is nothing to wait for.
	}
	if err != nil && !wire.IsFinal(err) && a.memory.Site.Server == "" && a.Dir != "" {
		return a.openFolder() // It has never seen the server, but it has been told where the last bytes lie.
	}
	if err != nil && (wire.IsFinal(err) || a.memory.Site.Server == "") {
		return err
	}
	up := err == nil
	if !up {
		site = a.memory.Site
	}
	if a.log != nil && site == a.memory.Site {
		return nil
	}
	relayed := a.Capture == "protocol" || a.Capture == "" && !up && a.memory.Relayed
	if !relayed {
		unreadable := (&capture.Files{Source: a.source, Site: site}).Check(ctx)
		switch {
		case unreadable == nil:
		case !up:
			return errors.Join(err, unreadable)
		case a.Capture == "file" || a.Dir != "":
			return wire.Finalf("%v; run the agent on the source's host, "+
				"as a user who may read its log (usually one in the group mysql), "+
				"or use --capture protocol", unreadable)
		default:
			a.Log.Info("capturing through the replication protocol, because the files cannot be read", "why",
				unreadable)
			relayed, a.unreadable = true, unreadable
		}
	}
	// A link must never be written through, so the links go before the spool is remembered to hold none.
	if relayed && !a.memory.Relayed {
		if err := a.clearSpool(); err != nil {
			return err
		}
	}
	a.memory.note(func() { a.memory.Site, a.memory.Relayed = site, relayed })
	return a.startKeeping(false)
}

func (a *agent) site(ctx context.Context) (capture.Site, error) {
	site, err := a.source.Site(ctx)
	return site.SeenAt(a.Dir), err
}

func (a *agent) openFolder() error {
	base := a.memory.Needed.Base
	if base == "" {
		base = a.from.position.Base
	}
	// A folder that has served before may be a share that is away for now.
	if _, err := os.ReadDir(a.Dir); err != nil && a.log == nil {
		return wire.Finalf("cannot read the log folder: %v; check --dir, and that this user may read it", err)
	}
	a.log = &capture.Folder{Path: a.Dir, Base: base}
	return a.readSchema()
}

// folderServerID returns zero unless the agent knows its server by nothing but a folder.
func (a *agent) folderServerID() uint32 {
	if folder, ok := a.log.(*capture.Folder); ok {
		if view, err := folder.View(); err == nil && len(view.Files) > 0 {
			if format, err := view.Files[len(view.Files)-1].Format(); err == nil {
				return format.ServerID
			}
		}
	}
	return 0
}

// startKeeping begins capturing as memory says.
func (a *agent) startKeeping(clearSpool bool) error {
	if a.source == nil {
		return nil
	}
	a.endKeeping()
	if clearSpool {
		if err := a.clearSpool(); err != nil {
			return err
		}
	}
	err := os.MkdirAll(a.spoolPath(), 0o700)
	if err == nil {
		err = a.memory.storeNoted()
	}
	if err != nil {
		return fmt.Errorf("prepare the spool: %w", err)
	}
	spool := &capture.Spool{Path: a.spoolPath(), Limit: a.SpoolLimit, Need: &a.need, Log: a.Log}
	var log capture.Binlog = &capture.Files{Source: a.source, Site: a.memory.Site, Spool: spool}
	ctx, cancel := context.WithCancel(context.Background())
	if a.memory.Relayed {
		log = &capture.Relay{Source: a.source, Spool: spool, ID: a.memory.Agent}
	}
	// Without a relay too, as the spool may have files from an earlier one.
	if err := a.encrypt(ctx, spool); err != nil {
		cancel()
		return fmt.Errorf("prepare the spool: %w", err)
	}
	var keeping sync.WaitGroup
	keeping.Go(func() { log.Keep(ctx) })
	a.witness.SetLog(log, a.memory.Site.Server)
	a.log, a.stopKeeping = log, func() {
		cancel()
		keeping.Wait()
	}
	return nil
}

// encrypt keeps a log that the source encrypts, and sends decrypted, from lying in the spool as it comes.
// The key follows from the join token, which is the one secret that outlasts a restart and is not in the data folder.
func (a *agent) encrypt(ctx context.Context, spool *capture.Spool) error {
	ring, err := crypt.RingOf(a.dialer.Token.Secret)
	if err != nil {
		return err
	}
	spool.Encrypted, spool.Encrypts = ring.Files(vfs.Default, nil), func() bool { return a.source.MayEncryptLog(ctx) }
	return spool.DropLocked()
}

func (a *agent) endKeeping() {
	if a.stopKeeping != nil {
		a.stopKeeping()
	}
	a.log, a.stopKeeping = nil, nil
}

func (a *agent) clearSpool() error {
	a.endKeeping()
	if err := os.RemoveAll(a.spoolPath()); err != nil {
		return fmt.Errorf("empty the spool: %w", err)
	}
	return nil
}

func (a *agent) closeLog() {
	if a.stopKeeping != nil {
		a.stopKeeping()
	}
	if a.source != nil {
		a.source.Close()
	}
}

func (a *agent) spoolPath() string { return filepath.Join(a.Data, "spool") }

// setNeeded notes that the mirror holds every file before the one that at lies in.
func (a *agent) setNeeded(at stream.Position) error {
	if a.memory.Needed == at.At(0) {
		return nil
	}
	return a.memory.store(func() {
		a.memory.Needed = at.At(0)
		a.publishNeed(true)
	})
}

func (a *agent) publishNeed(shipping bool) {
	from := a.memory.Needed
	from.Epoch = 0
	a.need.Set(capture.Need{From: from, Shipping: shipping})
}
