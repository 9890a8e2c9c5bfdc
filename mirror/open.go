package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/afterimage-db/afterimage/internal/mysql"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/seal"
	"github.com/afterimage-db/afterimage/mirror/internal/admin"
	"github.com/afterimage-db/afterimage/mirror/internal/node"
	"github.com/afterimage-db/afterimage/mirror/internal/sealing"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// host implements node.Host.
type host struct {
	config Config
	volume *disk.Volume
}

func (h host) newMirror(role node.Role, files vfs.FS) *mirror {
	return &mirror{config: h.config, role: role, shared: source.Shared{
		Data: h.config.Data, Files: files, Volume: h.volume, Role: role, Encrypted: h.config.ring != nil,
		Engine: mysql.Engine{}, Sinks: mysqlSinks{h.config.ApplyConnections}, Log: h.config.Log,
	}}
}

func (h host) openSingle() (*mirror, error) {
	return h.openToWrite(node.Single{}, source.DataFiles(h.volume, h.config.Data))
}

func (h host) openToWrite(role node.Role, files vfs.FS) (*mirror, error) {
	m := h.newMirror(role, files)
	if err := m.open(); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Found makes what the data folder lacks, and finds what is wrong with it.
func (h host) Found() ([]byte, error) {
	m, err := h.openSingle()
	if err != nil {
		return nil, err
	}
	defer m.Close()
	return m.authority.MemberCredential(rand.Text(), h.config.Node)
}

func (h host) Lead(role node.Role, files vfs.FS) (node.Mirror, error) {
	return h.openToWrite(role, files)
}

func (h host) Follow(role node.Role, files vfs.FS, leader node.Leader) (_ node.Mirror, err error) {
	m, data := h.newMirror(role, files), h.config.Data
	if err := m.openBucket(); err != nil {
		return nil, err
	}
	if m.shared.Control, err = control.OpenToRead(files, control.Path(data)); err != nil {
		return nil, err
	}
	m.sealNow = leader.Seal
	return m, m.openGate(access.FollowLog(files, data, leader.KeepAccess))
}

// open reads the data folder of a mirror that writes to it.
func (m *mirror) open() error {
	if err := m.openBucket(); err != nil {
		return err
	}
	if err := m.openJournals(); err != nil {
		return err
	}
	if err := m.openReplication(); err != nil {
		return err
	}
	if err := m.profiles.AddFirstProfile(); err != nil {
		return err
	}
	// A crash may have come between a user's change and this.
	if _, err := m.profiles.StopLapsedAlerts(context.Background()); err != nil {
		m.shared.Log.Error("cannot stop the alerts of a user who has lost the right to them", "cause", err)
	}
	if err := (admin.ReceiverService{Shared: m.shared}).AllowNamedReceivers(context.Background()); err != nil {
		m.shared.Log.Error("cannot allow the receivers that the profiles name, so their alerts wait", "cause", err)
	}
	admin.FinishRemovals(m.shared)
	for _, settings := range m.shared.Control.State().SortedSources() {
		parts := m.openParts(settings)
		m.sources.add(parts)
		// Damage stops one source. A newer format means that the wrong release was started.
		if errors.Is(parts.source.OpenErr, disk.ErrNewer) {
			return parts.source.OpenErr
		}
	}
	return nil
}

func (m *mirror) openJournals() error {
	s, single := &m.shared, m.role.Name() == source.Single
	seals, err := seal.Open(seal.Config{Files: s.Files, Folder: s.Data, KeyPath: m.config.SealKey, Alone: single})
	if err != nil {
		return err
	}
	if single { // A cluster's files refuse the same cuts, and are then mended from a peer.
		s.Files = seals.Guard()
	}
	if s.Control, err = control.Open(s.Files, control.Path(s.Data)); err != nil {
		return err
	}
	if err := m.openAuthority(); err != nil {
		return err
	}
	if err := seals.Resume(); err != nil {
		return err
	}
	accesses, err := access.OpenLog(s.Files, s.Data)
	if err != nil {
		return err
	}
	if err := m.openGate(accesses); err != nil {
		return err
	}
	m.sealer = sealing.New(seals, *s)
	m.sealNow = func() error { return m.sealer.Seal() }
	s.Control.BeforeAck(m.sealer.SealControl)
	return nil
}

func (m *mirror) openGate(accesses *access.Log) error {
	err := admin.OpenGate(&m.shared, accesses, m.config.BehindProxy)
	m.shared.Gate.SSOOnly = m.config.SSO.Only
	m.profiles = &admin.ProfileService{Shared: m.shared, Sources: m.Pipelines()}
	return err
}

// openAuthority goes on without a lost one, since a promotion needs no agent.
func (m *mirror) openAuthority() (err error) {
	s := m.shared
	path := filepath.Join(s.Data, wire.AuthorityFile)
	if _, err := s.Files.Stat(path); errors.Is(err, fs.ErrNotExist) && len(s.Control.State().Sources) > 0 {
		s.Log.Error("the certificate authority is missing, and no agent trusts the one that takes its place; "+
			"restore the file and restart, or give each agent a new `afterimage source token`", "file", path)
	}
	m.authority, err = wire.OpenAuthority(s.Files, path)
	return err
}
