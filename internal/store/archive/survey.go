package archive

import (
	"errors"
	"fmt"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// ErrOtherServer means that a log has nothing to do with the archive.
var ErrOtherServer = errors.New("another server answers at the source's address")

// Survey describes a source's log that does not continue the archive.
type Survey struct {
	Server string `json:"server"`
	// Files are the source's, oldest first. There is at least one.
	Files []engine.LogFile `json:"files"`
	// ResetAt is where the old log ended, if the agent has its last file whole and
	// finds that the server closed it only to begin the first of Files.
	ResetAt stream.Position `json:"reset_at,omitzero"`
}

// NextEpoch works out how the surveyed log relates to the archive. FileEnded says
// that the open file ends in a rotation or a shutdown, after which more was logged.
func (a *Archive) NextEpoch(survey Survey, fileEnded bool) (Begin, error) {
	state := a.State()
	if state.Received.IsZero() || len(survey.Files) == 0 {
		return Begin{}, fmt.Errorf("a survey: %w", ErrOutOfOrder)
	}
	survey.Server = state.Server(survey.Server)
	begin := Begin{Server: survey.Server, Ends: state.Received}
	first := 0
	sameServer := survey.Server == state.Epoch(state.Received).Server
	if sameServer && survey.ResetAt == state.Received && !fileEnded {
		begin.Fork, begin.Reset = state.Received, true
	}
	// A server that comes back, from a backup or from a crash, opens a new file.
	for i, file := range slices.Backward(survey.Files[:len(survey.Files)-1]) {
		file.End.Epoch = state.epochOf(file.End)
		if !begin.Fork.IsZero() {
			break
		}
		if proven, likely, err := a.holds(state, file); err != nil {
			return begin, err
		} else if proven || likely && sameServer && survey.Files[i+1].AfterStart {
			begin.Fork, begin.Presumed, first = file.End, !proven, i+1
		}
	}
	if !sameServer && begin.Fork.IsZero() {
		return begin, ErrOtherServer
	}
	begin.Start = survey.Files[first].End.At(a.format.FirstEvent())
	begin.Start.Epoch = state.Received.Epoch + 1
	return begin, nil
}

// HoldsWhole reports whether the file is one that the current epoch has closed.
func (a *Archive) HoldsWhole(file engine.LogFile) (bool, error) {
	state := a.State()
	file.End.Epoch = state.Received.Epoch
	proven, _, err := a.holds(state, file)
	ours := state.FileFrom(file.End)
	return proven && ours.Closed && ours.End == file.End, err
}

// epochOf returns the epoch that a file of the source's would be in: the current
// one, or an earlier one if the source has gone back and kept its older files.
func (s State) epochOf(file stream.Position) uint32 {
	file.Epoch = s.Received.Epoch
	for begin := s.Epoch(file); file.File < begin.Start.File && !begin.Reset && !begin.Promoted &&
		!begin.Fork.IsZero(); begin = s.Epoch(file) {
		file.Epoch = begin.Fork.Epoch
	}
	return file.Epoch
}

// holds reports whether the source's file is the archive's, or the start of it. Where
// the bytes cannot be compared, a file that was opened at the same moment likely is.
func (a *Archive) holds(state State, file engine.LogFile) (proven, likely bool, err error) {
	ours := state.FileFrom(file.End)
	if ours.End.At(file.End.Offset) != file.End || ours.End.Before(file.End) {
		return false, false, nil
	}
	summary, err := a.summaryOf(ours)
	if err != nil {
		return false, false, err
	}
	dated, sameMoment := !summary.Header.Opened.IsZero(), summary.Header.Opened.Equal(file.Opened)
	switch _, filtered := state.Filter(); {
	case filtered || file.Digest == "":
		return false, dated && sameMoment, nil
	case ours.End == file.End:
		return summary.Digest == file.Digest, false, nil
	case dated && !file.Opened.IsZero() && !sameMoment: // It only has the same name, as after a reset.
		return false, false, nil
	}
	content, err := a.Open(ours.End)
	if err != nil {
		return false, false, err
	}
	defer content.Close()
	digest, err := a.format.Digest(content, file.End.Offset)
	return digest == file.Digest, false, err
}

// Describe says, of an epoch after the first, what happened to the source.
func (b Begin) Describe() string {
	spell := func(at stream.Position) string { return fmt.Sprintf("%s of epoch %d", at.Short(), at.Epoch) }
	ends, fork := spell(b.Ends), spell(b.Fork)
	what := fmt.Sprintf("the source's log was reset or replaced after %s, and changes may be missing in between", ends)
	switch {
	case !b.Beyond.IsZero():
		what = fmt.Sprintf("the standby became the source at %s, and the archive lacks what it had after %s",
			spell(b.Beyond), ends)
	case b.Whole:
		what = fmt.Sprintf("the standby became the source at %s, with nothing lost", fork)
	case b.Promoted:
		what = fmt.Sprintf("the standby became the source at %s, without what the old source may have had after that",
			fork)
	case b.Reset:
		what = fmt.Sprintf("the source's log was reset after %s, with nothing lost", ends)
	case !b.Fork.IsZero():
		what = fmt.Sprintf("the source went back from %s to %s, in a restore or a crash, "+
			"and no longer has what lay between", ends, fork)
	}
	return fmt.Sprintf("%s; epoch %d begins at %s", what, b.Start.Epoch, b.Start.Short())
}
