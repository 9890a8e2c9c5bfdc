package rig

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/afterimage-db/afterimage/tests/child"
)

// MoveToDisk restarts a mirror with its data folder on a Disk that outlasts it, and returns the root of that.
func (m *Mirror) MoveToDisk(bytes int) string {
	m.t.Helper()
	folder := TempDir(m.t)
	holder, err := child.Start(Disk{folder, bytes}.around("sh", "-c", `mkdir "$0/data" && exec sleep 3600`, folder))
	check(m.t, err)
	m.t.Cleanup(holder.Kill)
	m.t.Cleanup(m.Kill)
	root := filepath.Join(fmt.Sprintf("/proc/%d/root", holder.PID()), folder)
	data := filepath.Join(root, "data")
	Eventually(m.t, func() error {
		_, err := os.Stat(data)
		return err
	})
	m.Stop()
	check(m.t, os.CopyFS(data, os.DirFS(m.DataDir)))
	check(m.t, os.RemoveAll(m.DataDir))
	check(m.t, os.Symlink(data, m.DataDir))
	m.Restart()
	return root
}
