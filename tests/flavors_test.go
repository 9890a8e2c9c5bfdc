package tests

import (
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// eachFlavor runs test on each chosen flavor, in parallel with all other tests.
func eachFlavor(t *testing.T, test func(t *testing.T, flavor sandbox.Flavor)) {
	t.Parallel()
	sandbox.Each(t, func(t *testing.T, flavor sandbox.Flavor) {
		t.Parallel()
		test(t, flavor)
	})
}

// quickFlavor leaves all but MariaDB, which starts fastest, to the long form.
func quickFlavor(t *testing.T, test func(t *testing.T, flavor sandbox.Flavor)) {
	eachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) {
		if flavor != sandbox.MariaDB {
			longOnly(t)
		}
		test(t, flavor)
	})
}

// longFlavor leaves every flavor to the long form.
func longFlavor(t *testing.T, test func(t *testing.T, flavor sandbox.Flavor)) {
	longOnly(t)
	eachFlavor(t, test)
}

func longOnly(t *testing.T) {
	t.Helper()
	if !sandbox.Long() {
		t.Skip("only in the long form")
	}
}

// eachShop runs test on a streaming pipeline that has just replicated createShop.
func eachShop(t *testing.T, test func(t *testing.T, p *rig.Pipeline)) {
	eachFlavor(t, func(t *testing.T, flavor sandbox.Flavor) { test(t, streamShop(t, flavor)) })
}

func quickShop(t *testing.T, test func(t *testing.T, p *rig.Pipeline)) {
	quickFlavor(t, func(t *testing.T, flavor sandbox.Flavor) { test(t, streamShop(t, flavor)) })
}

func streamShop(t *testing.T, flavor sandbox.Flavor) *rig.Pipeline {
	p := rig.StartPipeline(t, flavor)
	createShop(p.Source)
	p.Wait()
	return p
}
