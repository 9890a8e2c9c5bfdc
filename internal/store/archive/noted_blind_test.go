package archive

import (
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/store/fact"
)

func TestOldBlindSpotsAreJoinedAndNoneIsForgotten(t *testing.T) {
	var d Noted
	lasting := fact.BlindSpot{Kind: fact.LoginRefused, From: time.Unix(1, 0)}
	d.foldBlindSpot(Note{BlindSpot: &lasting})
	const count = 5 * keptBlindSpots
	for i := range int64(count) {
		spot := fact.BlindSpot{Kind: fact.UnloggedSession, From: time.Unix(10*i+10, 0), Until: time.Unix(10*i+11, 0)}
		d.foldBlindSpot(Note{BlindSpot: &spot})
	}
	lasting.Until = time.Unix(2, 0)
	d.foldBlindSpot(Note{BlindSpot: &lasting})
	spots := d.BlindSpots
	if len(spots) > 2*keptBlindSpots || spots[0] != lasting {
		t.Fatalf("there are %d, and the first is %+v", len(spots), spots[0])
	}
	if joined := spots[1]; joined.From.Unix() != 10 || spots[2].From.Sub(joined.Until) != 9*time.Second {
		t.Errorf("%+v is followed by %+v", joined, spots[2])
	}
}
