// Package rig drives the built afterimage binary the way that a user does.
//
// It knows the command line and the JSON that comes out, and imports none of the
// product's code. Whatever goes wrong fails the test, with the logs of the
// processes involved. A package that uses it must run its tests through Main.
package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/afterimage-db/afterimage/tests/s3"

	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// T is a test, or a program that stands in for one.
type T = sandbox.T

// Main runs a package's tests, and then removes the binary and servers they shared.
func Main(m *testing.M) {
	status := m.Run()
	s3.Close()
	if err := errors.Join(sandbox.ClosePool(), os.RemoveAll(buildDir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

var buildDir string

// binary is built on first use, unless AFTERIMAGE_TEST_BINARY names one.
var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("AFTERIMAGE_TEST_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	var err error
	if buildDir, err = os.MkdirTemp("", "afterimage-build-"); err != nil {
		return "", err
	}
	path := filepath.Join(buildDir, "afterimage")
	build := exec.Command("go", "build", "-o", path, "github.com/afterimage-db/afterimage/cmd/afterimage")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build afterimage: %w\n%s", err, output)
	}
	return path, nil
})

// WithBinary has work run another binary. Nothing else may use the rig meanwhile.
func WithBinary(path string, work func()) {
	own := binary
	defer func() { binary = own }()
	binary = func() (string, error) { return filepath.Abs(path) }
	work()
}

// Binary is the path of the program under test.
func Binary(t T) string {
	t.Helper()
	path, err := binary()
	check(t, err)
	return path
}

// environment is ours plus extra, less any settings of the developer's own mirror.
func environment(extra []string) []string {
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "AFTERIMAGE_") })
	return append(inherited, extra...)
}
