package archive

import (
	"slices"

	"github.com/afterimage-db/afterimage/internal/store/fact"
)

// keptBlindSpots is how many of the latest are kept one by one. It is more than an agent remembers.
const keptBlindSpots = 1000

func (d *Noted) foldBlindSpot(n Note) {
	if n.BlindSpot == nil {
		return
	}
	spot := *n.BlindSpot
	if spot.Kind == fact.UnloggedSession {
		d.UnloggedSession = n.Time
	}
	if i := slices.IndexFunc(d.BlindSpots, func(known fact.BlindSpot) bool {
		return known.Open() && known.Cause() == spot.Cause() && known.From.Equal(spot.From)
	}); i >= 0 {
		d.BlindSpots = slices.Clone(d.BlindSpots)
		d.BlindSpots[i] = spot
		return
	}
	d.BlindSpots = append(d.BlindSpots, spot)
	if old := len(d.BlindSpots) - keptBlindSpots; old >= keptBlindSpots && old%keptBlindSpots == 0 {
		d.BlindSpots = append(joinByCause(d.BlindSpots[:old]), d.BlindSpots[old:]...)
	}
}

// joinByCause makes one of all that have ended and have the same cause, from the first to the last.
func joinByCause(spots []fact.BlindSpot) (joined []fact.BlindSpot) {
	places := map[fact.BlindCause]int{}
	for _, spot := range spots {
		i, known := places[spot.Cause()]
		if spot.Open() || !known {
			if !spot.Open() {
				places[spot.Cause()] = len(joined)
			}
			joined = append(joined, spot)
			continue
		}
		if spot.Until.After(joined[i].Until) {
			joined[i].Until = spot.Until
		}
	}
	return joined
}
