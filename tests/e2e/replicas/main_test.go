// Package replicas tests native replicas and other readers: those that follow the mirror, and those on the source.
package replicas

import (
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
