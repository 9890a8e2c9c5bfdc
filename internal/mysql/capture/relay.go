package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

// errLeft means that the source's log no longer continues the files that have been fetched.
var errLeft = errors.New("the source's log does not continue what was fetched from it")

// Relay fetches the log as a replica does, and writes it into the spool as the
// server's own files would be, less their encryption.
type Relay struct {
	Source *Source
	Spool  *Spool
	// ID tells this agent from the source's other replicas.
	ID string

	state watch.Value[relayState]

	purging sync.Mutex
	// shippedAt stands in for the age of a file, which the protocol does not tell.
	shippedAt map[uint32]time.Time
}

type relayState struct {
	// first is the oldest file of this line, and end is how far it has been fetched.
	first, end stream.Position
	final      bool
	// resets is the server's count when its log was last seen to be this one.
	resets int
	// failure is an error that only an operator can mend.
	failure error
}

// serves reports whether the line has, or is about to have, the file that at lies in.
func (s relayState) serves(at stream.Position) bool {
	return at.Base == s.first.Base && s.first.File <= at.File && at.File <= s.end.File
}

// Keep implements Binlog.
func (r *Relay) Keep(ctx context.Context) {
	for ctx.Err() == nil {
		need, err := r.Spool.Need.Wait(ctx, func(need Need) bool { return !need.From.IsZero() })
		if err != nil {
			return
		}
		copied, err := openCopy(r.Spool, need.From)
		if err != nil {
			r.state.Set(relayState{failure: wire.Finalf("cannot write the agent's spool: %v; check --data", err)})
			return
		}
		r.state.Set(relayState{first: need.From, end: copied.end})
		line, abandon := context.WithCancel(ctx)
		var fetching sync.WaitGroup
		fetching.Go(func() { r.fetchLine(line, copied) })
		r.dropShipped(ctx)
		abandon()
		fetching.Wait()
		copied.close()
	}
}

// dropShipped returns when the mirror needs a file that this line will not give.
func (r *Relay) dropShipped(ctx context.Context) {
	for ctx.Err() == nil {
		need, changed := r.Spool.Need.Watch()
		if !r.state.Get().serves(need.From) {
			return
		}
		r.state.Update(func(s *relayState) { s.first = need.From })
		if _, err := r.Spool.drop(func(file File) bool { return file.Name.File >= need.From.File }); err != nil {
			r.Spool.Log.Warn("cannot delete a shipped file from the spool", "cause", err)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (r *Relay) fetchLine(ctx context.Context, copied *logCopy) {
	delay, problem := retry.NewDelay(), ""
	for ; ctx.Err() == nil; delay.Wait(ctx) {
		before := copied.end
		err := r.diagnose(ctx, copied, r.dump(ctx, copied))
		if copied.end != before {
			delay.Reset()
		}
		switch {
		case errors.Is(err, errLeft):
			r.state.Update(func(s *relayState) { s.final = true })
			return
		case wire.IsFinal(err):
			r.state.Update(func(s *relayState) { s.failure = err })
			return
		case errors.Is(err, errMaybeReset):
		case err != nil && err.Error() != problem && ctx.Err() == nil:
			problem = err.Error()
			r.Spool.Log.Warn("cannot fetch the log; will keep trying", "cause", err)
		}
	}
}

// diagnose works out from the source's list of files what the end of a dump means.
func (r *Relay) diagnose(ctx context.Context, copied *logCopy, cause error) error {
	if errors.Is(cause, errLeft) || wire.IsFinal(cause) {
		return cause
	}
	brief, cancel := Briefly(ctx)
	defer cancel()
	files, err := r.Source.files(brief)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(files, func(f engine.LogFile) bool { return f.End.At(0) == copied.end.At(0) })
	switch {
	case i < 0 || files[i].End.Before(copied.end):
		return errLeft
	case errors.Is(cause, errTorn) && i+1 < len(files):
		r.Spool.Log.Info("passing over the torn end of a file that the source was writing when it crashed", "at",
			copied.end)
		return copied.begin(files[i+1].End.At(0))
	}
	return fmt.Errorf("at %s: %w", copied.end, cause)
}

// Reach implements Binlog.
func (r *Relay) Reach(ctx context.Context, at stream.Position) error {
	at.Epoch, at.Offset = 0, max(at.Offset, binlog.FirstEvent+1) // Only an event proves that the source has the file.
	for delay := retry.NewDelay(); ; {
		state, changed := r.state.Watch()
		if state.failure != nil || state.serves(at) && (state.final || !state.end.Before(at)) {
			return state.failure
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		case <-time.After(delay.NextBackOff()):
			// It may be that the source has no more.
			brief, cancel := Briefly(ctx)
			end, err := r.Source.Position(brief)
			cancel()
			if !errors.Is(err, ErrLogBusy) && (err != nil || state.serves(at) && !state.end.Before(end)) {
				return err
			}
		}
	}
}

// View implements Binlog.
func (r *Relay) View() (View, error) {
	state := r.state.Get()
	if state.failure != nil {
		return View{}, state.failure
	}
	files, err := r.Spool.list()
	// A file that the source never had leaves only its stub.
	files = slices.DeleteFunc(files, func(file File) bool {
		return state.final && file.Name.File == state.end.File && state.end.Offset <= binlog.FirstEvent
	})
	return View{Files: files, Final: state.final, Index: r.Spool.Path}, err
}

// End implements Binlog.
func (r *Relay) End(ctx context.Context) (stream.Position, error) {
	end, err := r.Source.Position(ctx)
	if err != nil {
		return end, err
	}
	resets, err := r.Source.Resets(ctx)
	if err == nil && resets != r.state.Get().resets {
		err = errMaybeReset
	}
	return end, err
}

// Survey implements Binlog. It has no digests, as those would take fetching whole files.
func (r *Relay) Survey(ctx context.Context) ([]engine.LogFile, error) {
	const mostFetched = 50
	files, err := r.Source.files(ctx)
	for i := max(len(files)-mostFetched, 0); i < len(files) && err == nil; i++ {
		var format *binlog.Format
		format, err = r.fetchFormat(ctx, files[i].End)
		if err == nil {
			files[i].Opened, files[i].AfterStart = format.Opened, format.AfterStart
		}
	}
	return files, err
}

// Purge implements Binlog.
func (r *Relay) Purge(ctx context.Context, held Held, before time.Time) error {
	r.purging.Lock()
	defer r.purging.Unlock()
	files, err := r.Source.files(ctx)
	if err != nil {
		return err
	}
	names, shippedAt := make([]stream.Position, len(files)), map[uint32]time.Time{}
	for i, file := range files {
		names[i] = file.End
		if since, seen := r.shippedAt[file.End.File]; seen {
			shippedAt[file.End.File] = since
		} else if file.End.File < held.Next {
			shippedAt[file.End.File] = time.Now()
		}
	}
	r.shippedAt = shippedAt
	return r.Source.purge(ctx, names, held, func(i int) bool { return shippedAt[names[i].File].Before(before) })
}
