package source

import (
	"slices"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// MayLeave returns a test of whether routine work is done with a closed file, once trail and standbys have passed it.
// Such a file and its receipts need not be on the local disk.
//
// A server is known by the end of its log, where its GTIDs are found too. So the files from the last transaction on
// stay, both of the source and of an old primary that may come back.
func (s *Source) MayLeave() (func(archive.File) bool, error) {
	newest := s.Progress()
	epochs := []uint32{newest.Last.Epoch, newest.Committed.Epoch}
	for _, f := range s.Demotions() {
		epochs = append(epochs, f.Epoch.Fork.Epoch)
	}
	staysFrom := map[uint32]stream.Position{}
	for _, epoch := range epochs {
		from, err := s.LastWrite(epoch)
		if err != nil {
			return nil, err
		}
		staysFrom[epoch] = from
	}
	return func(file archive.File) bool {
		from, traced := staysFrom[file.End.Epoch]
		return file.Settled() && file.End.Before(newest.Committed) && (!traced || file.End.Before(from))
	}, nil
}

// LastWrite returns where the last transaction up to the end of an epoch begins, or zero. A restart is none.
func (s *Source) LastWrite(epoch uint32) (stream.Position, error) {
	last, err := s.Queue.LastBy(stream.Position{Epoch: epoch + 1})
	for err == nil && last.Ending == stream.Restarted {
		end := last.End()
		last, err = s.Queue.LastBy(end.At(end.Offset - 1))
	}
	return last.Begin, err
}

// Demotions returns the failovers whose old primaries may have to be known by their logs, newest first.
func (s *Source) Demotions() (demotions []control.Failover) {
	state := s.Control.State()
	for _, f := range slices.Backward(state.Failovers) {
		// One that has rejoined may have been promoted since, under a newer identity.
		passed := f.Rejoin == control.Rejoined && f.Epoch.Start.Epoch < s.LastPromotion().Epoch.Start.Epoch
		if last, demoted := state.Demotion(s.Name, f.OldServer); demoted && last.Began.Equal(f.Began) && !passed {
			demotions = append(demotions, f)
		}
	}
	return demotions
}
