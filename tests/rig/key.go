package rig

import (
	"os"
	"path/filepath"
	"sync"

	"filippo.io/age"
)

// encrypted gives every mirror a data key, and every check of a stopped one too.
var encrypted = os.Getenv("AFTERIMAGE_TEST_ENCRYPTED") != ""

var identity = sync.OnceValues(age.GenerateX25519Identity)

// DataKey returns a file with the one data key of this run, which any user can read.
func DataKey(t T) string {
	t.Helper()
	key, err := identity()
	check(t, err)
	path := filepath.Join(TempDir(t), "data.key")
	check(t, os.WriteFile(path, []byte(key.String()+"\n"), 0o644))
	check(t, os.Chmod(filepath.Dir(path), 0o755))
	return path
}

// keyEnvironment is what a command needs for a run with a key.
func (c Command) keyEnvironment(t T) []string {
	if !encrypted || len(c.Args) == 0 || c.Args[0] != "mirror" && c.Args[0] != "audit" {
		return nil
	}
	return []string{"AFTERIMAGE_DATA_KEY=" + DataKey(t)}
}
