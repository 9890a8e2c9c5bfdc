package archive

import (
	"errors"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// CrashedSince reports whether the source has crashed after a position, or its log has otherwise broken off.
func (a *Archive) CrashedSince(at stream.Position) (bool, error) {
	state := a.State()
	for _, last := range state.Closed[state.indexFrom(at):] {
		next := state.FileFrom(stream.Position{Epoch: last.End.Epoch, File: last.End.File + 1})
		if last.End.Before(at) {
			continue
		}
		if last.End.Epoch != next.End.Epoch {
			if !state.Epoch(next.End).Continues() {
				return true, nil
			}
		} else if crashed, err := a.recallCrash(last, next); crashed || err != nil {
			return crashed, err
		}
	}
	return false, nil
}

// recallCrash is crashedBetween, which it asks once for each file, as every status wants to know.
func (a *Archive) recallCrash(last, next File) (bool, error) {
	if next.End.Offset <= a.format.FirstEvent() {
		return false, nil
	}
	if known, has := a.crashes.Load(last.End); has {
		return known == true, nil
	}
	crashed, err := a.crashedBetween(last, next)
	if err == nil {
		a.crashes.Store(last.End, crashed)
	}
	return crashed, err
}

// crashedBetween looks for a start of the server that no stop event comes before.
func (a *Archive) crashedBetween(last, next File) (bool, error) {
	after, err := a.summaryOf(next)
	if err == nil && after.Header.Opened.IsZero() {
		err = errNoHeader
	}
	if err != nil || !after.Header.AfterStart {
		return false, err
	}
	before, err := a.summaryOf(last)
	return !before.Shutdown && err == nil, err
}

var errNoHeader = errors.New("the header of a log file has yet to arrive")
