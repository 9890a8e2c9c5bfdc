package ingest

import (
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// writer is a server that has written one of a source's epochs.
type writer struct {
	server string
	trace  engine.Trace
	// promotion stands in for the trace of a new primary, while the archive has nothing of its log.
	promotion *engine.PromotedLog
}

func (w writer) isWhole(seen engine.LogListing) bool {
	return w.trace.Match(seen) == engine.WholeMatch
}

func (w writer) wasPromoted(seen engine.LogListing) bool {
	return w.promotion != nil && w.promotion.Matches(seen)
}

// writers are the servers by whose logs a new identity can be known.
type writers struct {
	source writer
	// demoted are the old sources, newest first.
	demoted []writer
	// firstEvent is the offset at which a file's events begin.
	firstEvent int64
}

func (s *Servers) writers() (all writers, err error) {
	state := s.source.Archive.State()
	all.firstEvent = s.source.Engine.Format().FirstEvent()
	if all.source, err = s.writerOf(state.Epoch(state.Received).Server, state.Received.Epoch); err != nil {
		return all, err
	}
	for _, f := range s.source.Demotions() {
		w, err := s.writerOf(f.OldServer, f.Epoch.Fork.Epoch)
		if err != nil {
			return all, err
		}
		all.demoted = append(all.demoted, w)
	}
	return all, nil
}

func (s *Servers) writerOf(server string, epoch uint32) (writer, error) {
	w, state := writer{server: server}, s.source.Archive.State()
	written, err := s.source.LastWrite(epoch)
	if err != nil {
		return w, err
	}
	files := slices.DeleteFunc(s.source.CommittedFiles(), func(f archive.File) bool {
		return f.End.Epoch != epoch || f.End.Before(written) // Those before it may be far away.
	})
	last, err := s.source.Queue.LastBy(stream.Position{Epoch: epoch + 1})
	if err != nil {
		return w, err
	}
	for _, file := range slices.Backward(files[max(len(files)-tracedFiles, 0):]) {
		from := []stream.Position{file.End.At(s.source.Engine.Format().FirstEvent())}
		if last.Begin.SameFile(file.End) {
			from = append(from, last.Begin)
		}
		if err := s.addTrace(&w.trace, file, from); err != nil {
			return w, fmt.Errorf("tell which server it is: %w", err)
		}
		if w.trace.HasTransactions() {
			break
		}
	}
	for _, f := range s.source.Control.State().Failovers {
		if f.Source == s.source.Name && f.Promoted() && f.Epoch.Start.Epoch == epoch && len(w.trace.Probes) == 0 {
			w.promotion = s.promotedLog(f, state.Noticed(f.Epoch))
		}
	}
	return w, nil
}

func (s *Servers) addTrace(trace *engine.Trace, file archive.File, from []stream.Position) error {
	if file.End.Offset <= s.source.Engine.Format().FirstEvent() {
		return nil
	}
	content, err := s.source.Archive.Open(file.End)
	if err != nil {
		return err
	}
	defer content.Close()
	for _, at := range from {
		excerpt, err := s.source.Engine.ReadExcerpt(content, file.End.Offset, at)
		if excerpt == nil {
			return err
		}
		trace.Add(*excerpt)
	}
	return nil
}

func (s *Servers) promotedLog(f control.Failover, ended time.Time) *engine.PromotedLog {
	p := &engine.PromotedLog{Start: f.Epoch.Start, Began: f.Began, Ended: ended, ServerID: f.Epoch.ServerID,
		History: f.History.Set}
	if p.ServerID == 0 {
		p.ServerID = s.source.ServerIDAt(f.Epoch.Fork)
	}
	return p
}

func (all writers) probes() (probes []stream.Position) {
	for _, w := range append([]writer{all.source}, all.demoted...) {
		probes = append(probes, w.trace.Probes...)
		if w.promotion != nil {
			probes = append(probes, w.promotion.Start.At(all.firstEvent))
		}
	}
	return probes
}

// sure returns the server that has surely been seen, or nothing. An old source comes before a new
// primary without transactions, as with one server id their newest files can be the same to the byte.
func (all writers) sure(seen engine.LogListing) string {
	if seen.Follows == "" && all.source.trace.HasTransactions() && all.source.isWhole(seen) {
		return all.source.server
	}
	if i := slices.IndexFunc(all.demoted, func(w writer) bool { return w.isWhole(seen) }); i >= 0 {
		return all.demoted[i].server
	}
	return ""
}

// likely is sure for a server that has no other claim to be anyone.
func (all writers) likely(seen engine.LogListing) string {
	if server := all.sure(seen); server != "" || seen.Follows != "" {
		return server
	}
	if all.source.isWhole(seen) || all.source.wasPromoted(seen) {
		return all.source.server
	}
	i := slices.IndexFunc(all.demoted, func(w writer) bool {
		return w.trace.Match(seen) == engine.PartMatch || w.wasPromoted(seen)
	})
	if i < 0 {
		return ""
	}
	return all.demoted[i].server
}
