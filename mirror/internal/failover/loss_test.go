package failover

import (
	"testing"
	"time"
)

func TestASourceIsLostOnlyAfterItsGraceAndTwoKnocks(t *testing.T) {
	const grace = 6 * time.Second
	at := func(seconds int) time.Time { return time.Unix(int64(seconds), 0) }
	w := lossWatch{seen: at(0)}
	if w.wantsKnock(at(0)) || !w.wantsKnock(at(1)) {
		t.Error("it does not knock after just a second of silence")
	}
	if w.lost(at(1), grace) || w.lost(at(5), grace) {
		t.Error("it is lost within its grace")
	}
	if !w.sees(at(5)) || w.sees(at(4)) || w.lost(at(6), grace) || w.lost(at(10), grace) {
		t.Error("the grace does not begin anew with the last sign of life")
	}
	w.sees(at(11))
	if w.lost(at(600), grace) {
		t.Error("it is lost after one knock, during which the mirror may have been stalled")
	}
	if !w.lost(at(601), grace) {
		t.Error("it is never lost")
	}
}
