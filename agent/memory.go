package agent

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/disk"
)

var memoryFormat = disk.Format{Name: "agent", Version: 1}

// memory is what an agent keeps between runs.
type memory struct {
	path string
	// Agent lets the mirror tell this agent, restarted, from a second one.
	Agent string `json:"agent"`
	// Folder lets it ship the last bytes of a source that no longer answers.
	Folder logFolder `json:"folder"`
}

func (m *memory) load(data string) error {
	m.path = filepath.Join(data, "state")
	content, err := disk.ReadFile(vfs.Default, m.path)
	if errors.Is(err, fs.ErrNotExist) {
		m.Agent = rand.Text()
		return m.save()
	} else if err != nil {
		return err
	}
	if content, err = memoryFormat.Strip(m.path, content); err != nil {
		return err
	}
	if err := json.Unmarshal(content, m); err != nil {
		return fmt.Errorf("%s is damaged: %w; delete it, as it holds nothing that cannot be found again", m.path, err)
	}
	return nil
}

func (m *memory) save() error {
	content, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return disk.WriteFile(vfs.Default, m.path, append(memoryFormat.Header(), content...))
}
