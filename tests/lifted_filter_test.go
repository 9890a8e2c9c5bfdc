package tests

import (
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

func TestAStandbyIsNotWholeJustBecauseAFilterIsLifted(t *testing.T) {
	t.Parallel()
	source, standby := sandbox.Borrow(t, sandbox.MariaDB), sandbox.Borrow(t, sandbox.MariaDB)
	p := rig.StartMirror(t).Register("main", source, standby)
	p.StartAgent("--from", source.Position(), "--exclude", "shop.items")
	createShop(source)
	addItems(source, "1")
	p.Wait()
	p.Mirror.Must("verify", p.Name)
	p.Agent.Args = p.Agent.Args[:len(p.Agent.Args)-2]
	p.Agent.Restart()
	p.Wait()

	const lack = "may lack .*--exclude shop.items"
	wantMention(t, "the warnings", strings.Join(p.Status().Warnings, "\n"), lack, "--repair")
	wantMention(t, "the drill", p.Mirror.Run("drill", p.Name).Stdout, "FAIL +completeness .*"+lack)
	wantRefusal(t, p.Mirror.Run("switchover", p.Name, "--yes"), exitFailed, lack)
	p.Mirror.Must("verify", p.Name, "--repair")
	wantItems(t, standby, "1")
	wantMention(t, "the drill after a repair", p.Mirror.Run("drill", p.Name).Stdout, "ok +completeness")
}
