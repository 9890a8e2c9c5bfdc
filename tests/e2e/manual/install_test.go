package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func runIn(t *testing.T, folder string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), args[0], args[1:]...)
	command.Dir = folder
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestItWorksWhenInstalledFromAClone(t *testing.T) {
	e2e.LongOnly(t)
	t.Parallel()
	checkout, err := filepath.Abs("../../..")
	e2e.Check(t, err)
	clone, bin := t.TempDir(), t.TempDir()
	runIn(t, "", "git", "clone", "--quiet", "--depth=1", "file://"+checkout, clone)
	runIn(t, clone, "env", "GOBIN="+bin, "CGO_ENABLED=0", "go", "install", "-buildvcs=auto", "./cmd/afterimage")
	commit := runIn(t, clone, "git", "describe", "--tags", "--always", "--abbrev=12")
	e2e.Check(t, os.RemoveAll(clone))
	program := filepath.Join(bin, "afterimage")
	e2e.WantMention(t, "the version", runIn(t, bin, program, "version"), strings.Trim(commit, "v\n"), "protocol: 1",
		"archive 1")
	wantLookedAfter(newSite(t, sandbox.MariaDB, program).setUp().reader, "admin$", "db1")
}

func TestEachCommentedSettingIsOneThatItsCommandTakes(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"mirror", "agent"} {
		help := rig.Run(t, rig.Command{Args: []string{command, "--help"}}).Stdout
		settings := regexp.MustCompile(`(?m)^#?([a-z-]+): `).FindAllSubmatch(e2e.ReadFile(t, "../../../configs",
			command+".yaml"), -1)
		for _, setting := range settings {
			e2e.WantMention(t, "the help", help, "--"+string(setting[1])+" ")
		}
		if len(settings) < 10 {
			t.Errorf("%s.yaml has only %d settings", command, len(settings))
		}
	}
}
