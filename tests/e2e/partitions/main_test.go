// Package partitions has automatic failovers happen on hosts in network namespaces, with partitions between them.
package partitions

import (
	"testing"

	"github.com/afterimage-db/afterimage/tests/netns"
	"github.com/afterimage-db/afterimage/tests/rig"
)

// noNamespaces is why the tests cannot run on this machine.
var noNamespaces error

func TestMain(m *testing.M) {
	noNamespaces = netns.Enter()
	rig.Main(m)
}
