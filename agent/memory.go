package agent

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
)

var memoryFormat = disk.NewFormat("agent", 1)

// memory is what an agent keeps between runs, for when the source or the mirror is away.
type memory struct {
	path string
	// mu guards each change, and each read beside the agent's own goroutine.
	mu sync.Mutex
	remembered
}

type remembered struct {
	// Agent lets the mirror tell this agent, restarted, from a second one.
	Agent  string       `json:"agent"`
	Source string       `json:"source"`
	Site   capture.Site `json:"site"`
	// Relayed says that the spool holds fetched files, and not links to the server's own.
	Relayed bool `json:"relayed"`
	// Resets is the source's count of RESET statements, from when its log was last seen whole.
	Resets int `json:"resets"`
	// Needed is the first file that the mirror did not hold whole.
	Needed stream.Position `json:"needed"`
	Fence  *fence          `json:"fence,omitempty"`
	Sync   syncMemory      `json:"sync,omitzero"`
	// Standby is the identity of the server, while that is one.
	Standby string `json:"standby,omitempty"`
	// Withheld are the positions of --withhold, each in the epoch in which it was first used.
	Withheld []stream.Position `json:"withheld,omitempty"`
}

// recall reads the file, which must be of this source unless the agent has shipped nothing.
func (m *memory) recall(source string) error {
	content, err := disk.ReadFile(vfs.Default, m.path)
	if errors.Is(err, fs.ErrNotExist) {
		m.Agent = rand.Text()
	} else if err != nil {
		return err
	} else if content, err = memoryFormat.Strip(m.path, content); err != nil {
		return err
	} else if err := json.Unmarshal(content, &m.remembered); err != nil {
		return fmt.Errorf("%s is damaged: %w; restore it, or use a new --data folder", m.path, err)
	}
	if !m.Needed.IsZero() && source != m.Source {
		return fmt.Errorf("the data folder %s belongs to the source %q, and the join token is for %q; "+
			"check the token, or give this agent a --data folder of its own", filepath.Dir(m.path), m.Source, source)
	}
	return m.store(func() { m.Source = source })
}

// note makes a change that the next store writes.
func (m *memory) note(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

// store makes a change, and returns once it is on disk.
func (m *memory) store(change func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	content, err := json.Marshal(m.remembered)
	if err != nil {
		return err
	}
	return disk.WriteFile(vfs.Default, m.path, append(memoryFormat.Header(), content...))
}

func (m *memory) storeNoted() error { return m.store(func() {}) }

// now is for any goroutine.
func (m *memory) now() remembered {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.remembered
}

func (m *memory) setFence(f *fence) error { return m.store(func() { m.Fence = f }) }

// settleWithheld ties each short --withhold to one epoch, so that a flag that is left on takes
// nothing out of a later log with the same file names.
func (m *memory) settleWithheld(flags []stream.Position, epoch uint32) error {
	if len(flags)+len(m.Withheld) == 0 {
		return nil
	}
	withheld := slices.Clone(flags)
	for i, typed := range withheld {
		if typed.Epoch != 0 {
			continue
		}
		withheld[i].Epoch = epoch
		j := slices.IndexFunc(m.Withheld, func(at stream.Position) bool { return at.Short() == typed.Short() })
		if j >= 0 {
			withheld[i] = m.Withheld[j]
		}
	}
	return m.store(func() { m.Withheld = withheld })
}

func (m *memory) noteResets(count int) error {
	if m.resetsSince(count) == 0 {
		return nil
	}
	return m.store(func() { m.Resets = count })
}

// resetsSince returns how many resets count has that the log has not been seen to outlast.
func (m *memory) resetsSince(count int) int { return count - m.now().Resets }

// standsBy reports whether the server was a standby when a mirror last spoke of it.
func (m *memory) standsBy() bool {
	now := m.now()
	return now.Standby != "" && now.Standby == now.Site.Server
}

// lapse returns the one that no mirror has on record yet, or nil.
func (m *memory) lapse() *engine.Lapse {
	if lapse := m.now().Sync.Lapse; !lapse.From.IsZero() {
		return &lapse
	}
	return nil
}
