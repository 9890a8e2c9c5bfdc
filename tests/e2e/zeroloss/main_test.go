// Package zeroloss tests --sync, and the failovers that happen by themselves.
package zeroloss

import (
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
