package control

import (
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/audit/proof"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
)

// Folder is a mirror's data folder, as a proof.Control.
type Folder struct {
	Files vfs.FS
	Data  string
}

// Path implements proof.Control.
func (f Folder) Path() string { return Path(f.Data) }

// Read implements proof.Control.
func (f Folder) Read() (sources []proof.Source, ruleProfiles rules.History, err error) {
	state, err := Read(f.Files, f.Path())
	for _, source := range state.SortedSources() {
		in := source.Folders(f.Data)
		sources = append(sources, proof.Source{Name: source.Name, ID: source.ID,
			Folder: in.All, Archive: in.Archive, Facts: in.Facts, Trail: in.Trail})
	}
	return sources, state.Profiles, err
}
