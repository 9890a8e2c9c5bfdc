package agent

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/capture"
)

var memoryFormat = disk.NewFormat("agent", 1)

// memory is what an agent keeps between runs, for when the source or the mirror is away.
type memory struct {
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

func (a *agent) memoryPath() string { return filepath.Join(a.Data, "state") }
func (a *agent) spoolPath() string  { return filepath.Join(a.Data, "spool") }

func (a *agent) recall() error {
	content, err := disk.ReadFile(vfs.Default, a.memoryPath())
	if errors.Is(err, fs.ErrNotExist) {
		a.memory.Agent = rand.Text()
	} else if err != nil {
		return err
	} else if content, err = memoryFormat.Strip(a.memoryPath(), content); err != nil {
		return err
	} else if err := json.Unmarshal(content, &a.memory); err != nil {
		return fmt.Errorf("%s is damaged: %w; restore it, or use a new --data folder", a.memoryPath(), err)
	}
	a.dialer.Agent = a.memory.Agent
	a.server.Set(a.memory.Site.Server)
	if source := a.dialer.Token.Source; a.memory.Needed.IsZero() {
		a.memory.Source = source
	} else if source != a.memory.Source {
		return fmt.Errorf("the data folder %s belongs to the source %q, and the join token is for %q; "+
			"check the token, or give this agent a --data folder of its own", a.Data, a.memory.Source, source)
	}
	a.publishNeed(false)
	return a.remember()
}

func (a *agent) remember() error {
	content, err := json.Marshal(a.memory)
	if err != nil {
		return err
	}
	return disk.WriteFile(vfs.Default, a.memoryPath(), append(memoryFormat.Header(), content...))
}

// setNeeded notes that the mirror holds every file before the one that at lies in.
func (a *agent) setNeeded(at stream.Position) error {
	if a.memory.Needed == at.At(0) {
		return nil
	}
	a.remembering.Lock()
	defer a.remembering.Unlock()
	a.memory.Needed = at.At(0)
	a.publishNeed(true)
	return a.remember()
}

// settleWithheld ties each short --withhold to one epoch, so that a flag that is left on takes
// nothing out of a later log with the same file names.
func (a *agent) settleWithheld(epoch uint32) error {
	if len(a.rules.Withhold)+len(a.memory.Withheld) == 0 {
		return nil
	}
	a.remembering.Lock()
	defer a.remembering.Unlock()
	withheld := slices.Clone(a.rules.Withhold)
	for i, typed := range withheld {
		if typed.Epoch != 0 {
			continue
		}
		withheld[i].Epoch = epoch
		j := slices.IndexFunc(a.memory.Withheld, func(at stream.Position) bool { return at.Short() == typed.Short() })
		if j >= 0 {
			withheld[i] = a.memory.Withheld[j]
		}
	}
	a.memory.Withheld = withheld
	return a.remember()
}

func (a *agent) noteResets(count int) error {
	a.remembering.Lock()
	defer a.remembering.Unlock()
	if a.memory.Resets == count {
		return nil
	}
	a.memory.Resets = count
	return a.remember()
}

// resetsSince returns how many resets count has that the log has not been seen to outlast.
func (a *agent) resetsSince(count int) int {
	a.remembering.Lock()
	defer a.remembering.Unlock()
	return count - a.memory.Resets
}

func (a *agent) publishNeed(shipping bool) {
	from := a.memory.Needed
	from.Epoch = 0
	a.need.Set(capture.Need{From: from, Shipping: shipping})
}

// standsBy reports whether the server was a standby when a mirror last spoke of it.
func (a *agent) standsBy() bool {
	a.remembering.Lock()
	defer a.remembering.Unlock()
	return a.memory.Standby != "" && a.memory.Standby == a.memory.Site.Server
}
