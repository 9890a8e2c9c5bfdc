package receiver

import (
	"fmt"
	"os"
	"path/filepath"
)

// CheckFolder refuses a folder for files of alerts that is missing, is reached through a link, or overlaps the
// mirror's data folder.
func CheckFolder(folder, data string) error {
	resolved, err := filepath.EvalSymlinks(folder)
	if err != nil {
		return fmt.Errorf("%w; make the folder %s on each node, for the mirror's user", err, folder)
	}
	if resolved != folder {
		return fmt.Errorf("%s is reached through a link; use %s", folder, resolved)
	}
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return fmt.Errorf("%s is not a folder; name the one that is to hold the files", folder)
	}
	if data, err = filepath.Abs(data); err == nil {
		data, err = filepath.EvalSymlinks(data)
	}
	if err != nil {
		return fmt.Errorf("find the data folder: %w", err)
	}
	if holds(data, folder) || holds(folder, data) {
		return fmt.Errorf("%s is the mirror's data folder, lies in it or holds it; choose another", folder)
	}
	return nil
}

// holds compares files and not names, as a mount can give a folder a second name.
func holds(outer, inner string) bool {
	wanted, err := os.Stat(outer)
	for ; err == nil; inner = filepath.Dir(inner) {
		if info, err := os.Stat(inner); err == nil && os.SameFile(info, wanted) {
			return true
		}
		if inner == filepath.Dir(inner) {
			break
		}
	}
	return false
}
