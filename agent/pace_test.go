package agent

import (
	"testing"
	"time"
)

func TestOnlyABusyLogGathers(t *testing.T) {
	var p pace
	now := time.Unix(0, 0)
	for _, phase := range []struct {
		what      string
		perSecond int
		bytes     int64
		want      bool
	}{
		{"a few commits", 100, 2000, false},
		{"a few large ones", 10, 1 << 20, false},
		{"many small ones", 2000, 200, true},
		{"the same, as it is gathered", 200, 2000, true},
		{"a few again", 25, 2000, false},
		{"a fast log", 400, 5000, true},
		{"an idle one", 4, 0, false},
	} {
		var got bool
		for range phase.perSecond {
			now = now.Add(time.Second / time.Duration(phase.perSecond))
			got = p.gathers(now, phase.bytes)
		}
		if got != phase.want {
			t.Errorf("after a second of %s, gathering is %t", phase.what, got)
		}
	}
}
