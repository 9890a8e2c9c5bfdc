// Package admin changes a mirror's sources, users and profiles.
//
// Invariant: no lock of the whole mirror is held while a client, a server or a stage is waited for.
package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/monitor"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// Registry has the open sources.
type Registry interface {
	// OpenSource opens a source, starts it and lists it.
	OpenSource(settings control.Source)
	// DropSource takes a source off the list, but leaves alone a new one that has taken its name.
	DropSource(s *source.Source)
}

// SourceService is the part of api.Mirror that adds, changes and removes sources.
type SourceService struct {
	source.Shared
	Sources   source.Set[*monitor.Monitor]
	Registry  Registry
	Sealer    *sealing.Sealer
	Authority *wire.Authority
	// Listen is the address for agents.
	Listen string
}

// RemoveSource implements api.Mirror.
func (m *SourceService) RemoveSource(ctx context.Context, name string) error {
	s, err := m.Sources.Find(name)
	if err != nil {
		return err
	}
	err = s.Source.Commands.InTurn(ctx, func() error {
		if err := checkUnsynced(s); err != nil {
			return err
		}
		// The seal comes first: a source that is gone without one has been tampered with.
		if err := m.Sealer.Seal(s.Source.Folders.All); err != nil {
			return err
		}
		err := m.Control.Apply(control.Command{Time: time.Now().UTC(), By: access.Of(ctx).Actor(), Remove: name,
			Note: "the source was removed, with its archive and its trail"})
		if err != nil {
			return err
		}
		m.Registry.DropSource(s.Source)
		s.Source.End(refusal.NotFound.Errorf("the source %s has been removed", name))
		return nil
	})
	if err != nil {
		return err
	}
	defer m.Volume.FavorClosing(s.Source.Folders.All)()
	s.Pipeline.Close()
	if err := deleteFolder(m.Shared, s.Source.Folders.All); err != nil {
		return fmt.Errorf("the source %s has been removed, but not its folder: %w; the mirror's next start tries again",
			name, err)
	}
	return nil
}

// checkUnsynced keeps a server from waiting for a mirror that has forgotten it.
func checkUnsynced(s *monitor.Monitor) error {
	name := s.Source.Name
	if opened := s.Source.OpenErr == nil; !opened {
		return nil // Its settings cannot be changed either.
	}
	if s.Source.Settings.Get().Sync.On() {
		return refusal.Conflict.Errorf("the commits of %s wait for the mirror, and would go on waiting; "+
			"run `afterimage source set %[1]s --sync off` first", name)
	}
	if in := s.Pipeline.Ingest; !in.Sync.InForce() && in.Link.State.Get().Agent != nil && !in.Outages.Current().Down() {
		return refusal.Conflict.Errorf("the agent of %s has yet to turn --sync off; run `afterimage wait %[1]s` first",
			name)
	}
	return nil
}

func deleteFolder(m source.Shared, folder string) error {
	if err := m.Files.RemoveAll(folder); err != nil {
		return err
	}
	return disk.SyncFolder(m.Files, filepath.Dir(folder))
}

// FinishRemovals deletes what a crash has left of the sources that the control journal says were removed.
func FinishRemovals(m source.Shared) {
	state := m.Control.State()
	for _, removed := range state.Removed {
		folder := removed.Folders(m.Data).All
		if now, exists := state.Sources[removed.Name]; exists && now.Folders(m.Data).All == folder {
			continue
		}
		if _, err := m.Files.Stat(folder); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := deleteFolder(m, folder); err != nil {
			m.Log.Error("cannot delete the folder of a removed source; delete it by hand", "folder", folder, "cause",
				err)
		} else {
			m.Log.Info("finished the removal of a source", "source", removed.Name, "folder", folder)
		}
	}
}

// AddSource implements api.Mirror.
func (m *SourceService) AddSource(ctx context.Context, request api.NewSource) (api.Added, error) {
	token := wire.NewToken(m.Authority, request.Name)
	settings := control.Source{
		Name: request.Name, ID: strings.ToLower(rand.Text()), SecretHash: control.HashSecret(token.Secret),
		Address: request.Address,
	}
	if _, _, err := net.SplitHostPort(request.Address); err != nil && request.Address != "" {
		return api.Added{}, refusal.Invalid.Errorf("the address %q is not host:port, such as db1:3306", request.Address)
	}
	if err := errors.Join(control.CheckName(request.Name),
		adjust(m.Sinks, &settings, request.SourceSettings)); err != nil {
		return api.Added{}, refusal.Invalid.Wrap(err)
	}
	if settings.AutoFailover {
		return api.Added{}, refusal.Conflict.Errorf("--auto-failover is refused: it takes a clean verification of " +
			"the standby; arm it afterwards, with `afterimage source set`")
	}
	added := api.Added{Name: request.Name, JoinToken: token.Reveal(), Listen: m.Listen}
	standby := settings.Standby(control.DefaultStandby)
	added.Apply, added.ApplyReason = probeStandby(ctx, m.Shared, standby)
	if silent := added.Apply == "" && added.ApplyReason != ""; standby.DSN != "" && !silent {
		added.Warnings = m.examineStandby(ctx, request.Name, standby.DSN)
	}
	if err := context.Cause(ctx); err != nil { // Nobody would get the token.
		return api.Added{}, err
	}
	if err := m.Control.Apply(control.Command{Time: time.Now().UTC(), By: access.Of(ctx).Actor(), Add: &settings,
		Note: "the source was added" + m.DescribeChanges(control.Source{}, settings)}); errors.Is(err,
		control.ErrExists) {
		return api.Added{}, refusal.Conflict.Wrap(err)
	} else if err != nil {
		return api.Added{}, err
	}
	m.Registry.OpenSource(settings)
	return added, nil
}

// change runs an operator's command on a source, after any other on that source.
func (m *SourceService) change(
	ctx context.Context, name string, command func(*monitor.Monitor) error,
) (api.SourceStatus, error) {
	if err := context.Cause(ctx); err != nil { // The caller's source may be gone, and its name another's.
		return api.SourceStatus{}, err
	}
	s, ctx, release, err := m.Sources.Use(ctx, name)
	if err != nil {
		return api.SourceStatus{}, err
	}
	defer release()
	err = s.Source.Commands.InTurn(ctx, func() error { return command(s) })
	return s.Status(ctx), err
}

// SetSource implements api.Mirror.
func (m *SourceService) SetSource(
	ctx context.Context, name string, change api.SourceSettings,
) (api.SourceStatus, error) {
	return m.change(ctx, name, func(s *monitor.Monitor) error {
		settings := s.Source.Settings.Get()
		if err := adjust(m.Sinks, &settings, change); err != nil {
			return refusal.Invalid.Wrap(err)
		}
		if err := m.checkChange(ctx, s, settings); err != nil {
			return err
		}
		if change.AutoFailover != nil && *change.AutoFailover {
			if err := s.Automatic().CheckArming(ctx, settings); err != nil {
				return refusal.Conflict.Wrap(err)
			}
		}
		if change.OfStandby() == (api.StandbySettings{}) {
			// It runs retention, and a snapshot that found no room has stopped it.
			defer s.Pipeline.Snapshotter.Start(s.Source.Life)
			return s.Source.Commands.StoreSettings(ctx, settings)
		}
		standby := s.Pipeline.Standbys.Named(control.DefaultStandby)
		if change.Standby == nil && !standby.Exists() && standby.HasOthers() {
			return refusal.Conflict.Errorf("that would change the standby called default, and %s has none; "+
				"change another with `afterimage standby set %[1]s NAME`", name)
		}
		return storeStandby(ctx, s, standby, settings, change.Standby != nil)
	})
}

// RotateToken implements api.Mirror. It is a revocation, so it needs no store and waits for no command or failover.
func (m *SourceService) RotateToken(ctx context.Context, name string) (api.Added, error) {
	s, err := m.Sources.Find(name)
	if err != nil {
		return api.Added{}, err
	}
	if err := s.Source.CheckShown(ctx); err != nil {
		return api.Added{}, err
	}
	token := wire.NewToken(m.Authority, name)
	err = s.Source.Commands.UpdateSettings(ctx, func(settings *control.Source) {
		settings.SecretHash = control.HashSecret(token.Secret)
	})
	if err != nil {
		return api.Added{}, err
	}
	return api.Added{Name: name, JoinToken: token.Reveal(), Listen: m.Listen}, nil
}

// checkChange keeps those who are audited from shortening the archive, or from sending it elsewhere.
func (m *SourceService) checkChange(ctx context.Context, s *monitor.Monitor, next control.Source) error {
	if now := s.Source.Settings.Get(); next.Retain != now.Retain || next.RetainSize != now.RetainSize {
		if err := m.Gate.DemandAdmin(ctx, "change how long the archive is kept"); err != nil {
			return err
		}
	}
	return checkServer(ctx, s, next.Standby(control.DefaultStandby))
}
