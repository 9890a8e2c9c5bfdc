package alert

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func newFile(t *testing.T) *file {
	folder, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	check(t, os.Mkdir(folder+"/log", 0o700))
	return &file{path: folder + "/log/alerts.jsonl", data: t.TempDir()}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want || err != nil {
		t.Errorf("%s has %q, want %q (%v)", path, got, want, err)
	}
}

func TestAFileFollowsItsRotationAndEndsACutLine(t *testing.T) {
	f := newFile(t)
	check(t, f.send(t.Context(), [][]byte{[]byte("1"), []byte("2")}))
	check(t, os.Rename(f.path, f.path+".1"))
	check(t, f.send(t.Context(), [][]byte{[]byte("3")}))
	wantContent(t, f.path+".1", "1\n2\n")
	wantContent(t, f.path, "3\n")
	check(t, os.WriteFile(f.path, []byte("cut"), 0o600))
	check(t, f.send(t.Context(), [][]byte{[]byte("4")}))
	wantContent(t, f.path, "cut\n4\n")
}

func TestAFileLeadsNowhereElse(t *testing.T) {
	for name, plant := range map[string]func(other, path string) error{
		"a symbolic link": os.Symlink,
		"a hard link":     os.Link,
		"a pipe":          func(_, path string) error { return unix.Mkfifo(path, 0o600) },
		"a linked folder": func(other, path string) error {
			check(t, os.Remove(filepath.Dir(path)))
			return os.Symlink(filepath.Dir(other), filepath.Dir(path))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, other := newFile(t), filepath.Join(t.TempDir(), "alerts.jsonl")
			check(t, os.WriteFile(other, nil, 0o600))
			check(t, plant(other, f.path))
			wantError(t, f.send(t.Context(), [][]byte{[]byte("1")}), "a link")
			wantContent(t, other, "")
		})
	}
	f := newFile(t)
	f.data = filepath.Dir(f.path) // As it may be on another node.
	wantError(t, f.send(t.Context(), [][]byte{[]byte("1")}), "data folder")
}
