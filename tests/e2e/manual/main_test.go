// Package manual runs the commands of the manual's task pages, and holds their output to what the pages show.
package manual

import (
	"testing"

	"github.com/afterimage-db/afterimage/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
