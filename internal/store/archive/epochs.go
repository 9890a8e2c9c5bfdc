package archive

import (
	"time"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Spell words a position so that it names one place: in the long form, once there is a second epoch.
func (s State) Spell(at stream.Position) string {
	at.Epoch = s.NamedEpoch(at)
	return at.Long()
}

// NamedEpoch returns a position's epoch, or zero while there is no other to tell it from.
func (s State) NamedEpoch(at stream.Position) uint32 {
	if len(s.Epochs) < 2 {
		return 0
	}
	return at.Epoch
}

// Places returns each position up to end that a typed one may mean, oldest first. One that has
// been dropped counts, since the trail and people's notes outlast the files.
func (s State) Places(typed, end stream.Position) (places []stream.Position) {
	for i, begin := range s.Epochs {
		at, last := typed, end
		at.Epoch = begin.Start.Epoch
		if i+1 < len(s.Epochs) {
			last = s.Epochs[i+1].Ends
		}
		named := typed.Epoch == 0 || typed.Epoch == at.Epoch
		if !named || at.Base != begin.Start.Base || at.File < begin.Start.File || last.Before(at) {
			continue
		}
		if file := s.FileFrom(at); s.Dropped(at) || file.End.SameFile(at) && (!file.Closed ||
			at.Offset <= file.End.Offset) {
			places = append(places, at)
		}
	}
	return places
}

// Dropped reports whether retention has dropped the file that a position lies in.
func (s State) Dropped(at stream.Position) bool { return at.Before(s.Trimmed.Before) }

// Noticed returns when the mirror began an epoch after the first. That is now if its note is missing.
func (s State) Noticed(epoch Begin) time.Time {
	for _, note := range s.Noted.Epochs {
		if note.Epoch == epoch.Start.Epoch && note.At == epoch.Ends {
			return note.Time
		}
	}
	return time.Now()
}

// Note returns the one that announces an epoch after the first, as of now.
func (b Begin) Note() Note {
	return Note{At: b.Ends, Time: time.Now().UTC(), Text: b.Describe(), Epoch: b.Start.Epoch}
}
