package source

import (
	"context"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/queue"
)

// CommittedFiles leaves out of the open file what could still be taken back.
func (s *Source) CommittedFiles() []archive.File {
	committed := s.Progress().Committed
	files := s.Archive.State().Files()
	if last := len(files) - 1; last >= 0 {
		if files[last].End.SameFile(committed) && committed.Offset > 0 {
			files[last].End, files[last].InUse = committed, !s.Progress().FileEnded
		} else {
			files = files[:last]
		}
	}
	return files
}

// Within returns a position, or where the archive's log of its epoch ends if that is sooner.
func (s *Source) Within(at stream.Position) stream.Position {
	state, end := s.Archive.State(), s.Progress().Committed
	if int(at.Epoch) < len(state.Epochs) {
		end = state.Epochs[at.Epoch].Ends
	}
	if end = Latest(end, state.Epoch(at).Start); end.Before(at) {
		return end
	}
	return at
}

// IsBeyond reports whether the archive does not reach a position. After a recovery, a standby can be there.
func (s *Source) IsBeyond(at stream.Position) bool {
	return s.Within(at) != at && s.Archive.State().Received.Before(at)
}

func (s *Source) ServerIDAt(at stream.Position) uint32 {
	at = s.Within(at)
	if header, err := s.Archive.Header(at); err == nil && !header.Opened.IsZero() {
		return header.ServerID
	}
	return s.Archive.State().Epoch(at).ServerID // Its file has no bytes yet.
}

// AwaitQueue returns once the queue, which may be being rebuilt, has all that is committed.
func (s *Source) AwaitQueue(ctx context.Context) error {
	if err := s.Queue.CatchUp(ctx); !queue.Unreadable(err) { // Such bytes have never been committed.
		return err
	}
	return nil
}

// Spell words a position for a person, who may paste it back.
func (s *Source) Spell(at stream.Position) string { return s.Archive.State().Spell(at) }

func (s *Source) AwaitBeginning(ctx context.Context) bool {
	for {
		state, changed := s.Archive.Watch()
		if len(state.Epochs) > 0 {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// Reach counts a consumer that has the last transaction as having what follows it too, such as a rotation.
func (s *Source) Reach(at stream.Position) stream.Position {
	if progress := s.Progress(); !at.IsZero() && !at.Before(progress.Last) && at.Before(progress.Committed) {
		at = progress.Committed
	}
	return at
}

func (s *Source) DescribeReach(at stream.Position) (position string, epoch uint32) {
	at = s.Reach(at)
	return Describe(at), s.Archive.State().NamedEpoch(at)
}

func Describe(at stream.Position) string {
	if at.IsZero() {
		return ""
	}
	return at.Short()
}

func (s *Source) Progress() queue.Progress {
	progress, _ := s.Queue.Watch()
	return progress
}

func Latest(a, b stream.Position) stream.Position {
	if a.Before(b) {
		return b
	}
	return a
}

// SameState reports whether no transaction ends between two positions.
func (s *Source) SameState(earlier, later stream.Position) (bool, error) {
	next, err := s.Queue.Transactions(earlier, 1)
	return len(next) == 0 || later.Before(next[0].End()), err
}

func (s *Source) EachDefinition(after, through stream.Position, visit func(stream.Transaction) error) error {
	return EachOf(s.Queue.Definitions, after, func(txn stream.Transaction) (bool, error) {
		if through.Before(txn.End()) {
			return false, nil
		}
		return true, visit(txn)
	})
}

// EachOf pages through one of the queue's lists, for as long as visit says to go on.
func EachOf(
	list func(
		stream.Position, int,
	) ([]stream.Transaction, error), after stream.Position, visit func(stream.Transaction) (bool, error),
) error {
	const page = 1000
	for {
		txns, err := list(after, page)
		for _, txn := range txns {
			if more, err := visit(txn); err != nil || !more {
				return err
			}
			after = txn.End()
		}
		if err != nil || len(txns) < page {
			return err
		}
	}
}

// LogBegan returns the time of the oldest transaction in the archive, or now.
func (s *Source) LogBegan() time.Time {
	if first, err := s.Queue.Transactions(s.Archive.State().Start(), 1); err == nil && len(first) > 0 {
		_, latest := s.TimeOf(first[0])
		return latest
	}
	return time.Now()
}

// TimeOf returns the span in which a transaction happened, whatever time it has logged.
func (s *Source) TimeOf(txn stream.Transaction) (earliest, latest time.Time) {
	view := s.Trail.View()
	defer view.Close()
	return view.TimeOf(recorder.PlaceOf(txn.Begin), txn.Time)
}
