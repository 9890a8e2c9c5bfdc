package ingest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/queue"
)

// welcome tells the agent where the archive ends, and how to know that its log is the same one.
func (in *session) welcome(ctx context.Context, order wire.SyncOrder) error {
	if err := in.source.Archive.Sync(); err != nil {
		return err
	}
	err := in.source.Queue.CatchUp(ctx)
	if queue.Unreadable(err) { // Those bytes are not committed, and the source's copy may be sound by now.
		err = in.source.Queue.TakeBack(ctx)
	}
	if err != nil {
		return err
	}
	state := in.source.Archive.State()
	welcome := &wire.Welcome{
		Ack: in.ack(), Epoch: state.Epoch(state.Received), Sync: order,
		Fenced: in.source.Failover().At(control.StepFence, control.StepDrain, control.StepPrepare),
	}
	welcome.Filter, _ = state.Filter()
	if in.Hello.Server == welcome.Epoch.Server {
		welcome.Epoch.Server = "" // The agent may know it under a newer identity, and has nothing to check.
	}
	if !welcome.Received.IsZero() {
		var receivedErr, committedErr error
		welcome.ReceivedMark, receivedErr = in.fingerprint(welcome.Received)
		welcome.CommittedMark, committedErr = in.fingerprint(welcome.Committed)
		if err := errors.Join(receivedErr, committedErr); err != nil {
			return err
		}
	}
	return in.Conn.Send(wire.Message{Welcome: welcome})
}

func (in *session) fingerprint(end stream.Position) (mark wire.Fingerprint, err error) {
	file, err := in.source.Archive.Open(end)
	if err != nil {
		return mark, err
	}
	defer file.Close()
	heads, err := in.unfilteredEvents(end)
	if err != nil {
		return mark, err
	}
	mark.Ranges, mark.Digest, err = in.source.Engine.Format().Fingerprint(file, end.Offset, heads)
	return mark, err
}

// unfilteredEvents returns where the file's header and its last transaction begin, if a filter rewrites the rest.
func (in *session) unfilteredEvents(end stream.Position) ([]int64, error) {
	if _, filtered := in.source.Archive.State().Filter(); !filtered {
		return nil, nil
	}
	offsets := []int64{in.source.Engine.Format().FirstEvent()}
	last := in.source.Progress().Last
	if !last.SameFile(end) {
		return offsets, nil
	}
	txns, err := in.source.Queue.Transactions(last.At(last.Offset-1), 1)
	if err != nil {
		return nil, err
	}
	return append(offsets, txns[0].Begin.Offset), nil
}

// noteShipping puts a change of the agent's filter on the record, before any byte that came through it.
func (in *session) noteShipping(ctx context.Context, shipping wire.Shipping) error {
	in.factless, in.syncs = !shipping.Facts, shipping.Syncs
	if err := in.acknowledge(ctx); err != nil {
		return err
	}
	if err := in.settleUnaided(); err != nil {
		return err
	}
	if before, _ := in.source.Archive.State().Filter(); before.String() != shipping.Filter.String() {
		text := "the agent's filter is off"
		if flags := shipping.Filter.String(); flags != "" {
			text = "the agent's filter is on, so the archive, the standby and the trail lack what it leaves out: " +
				flags
		}
		note := archive.Note{
			At: in.source.Progress().Committed, Time: time.Now().UTC(), Text: text, Filter: &shipping.Filter,
		}
		if err := in.source.Archive.Apply(archive.Command{Note: &note}); err != nil {
			return err
		}
	}
	if err := in.ingest.blind.noteLateAgent(shipping.Watched); err != nil {
		return err
	}
	if shipping.Lapse != nil {
		if err := in.ingest.Sync.NoteLapse(*shipping.Lapse); err != nil {
			return err
		}
	}
	if err := in.ingest.recordAddress(in.Conn.Peer(), in.Hello); err != nil {
		return err
	}
	in.source.Log.Info("the agent is shipping", "peer", in.Conn.Peer())
	in.ingest.Link.State.Set(LinkState{Agent: in.Connection})
	in.ingest.OnShipping()
	return nil
}

// beginEpoch takes up a log that does not continue the archive. It ends the link
// either way, and the agent's next one starts in the new epoch.
func (in *session) beginEpoch(ctx context.Context, survey archive.Survey) error {
	if err := in.acknowledge(ctx); err != nil {
		return err
	}
	begin, err := in.source.Archive.NextEpoch(survey, in.source.Progress().FileEnded)
	if errors.Is(err, archive.ErrOtherServer) {
		return wire.Finalf("%v, and its log does not continue the archive at %s, so nothing of it has been taken; "+
			"point --dsn at the source again, or add that server as a new source", err, begin.Ends)
	}
	if err != nil {
		return err
	}
	// The note comes first: after a crash in between, it is better to have two than none.
	note := begin.Note()
	note.Warning = !begin.Reset
	if err := in.source.Archive.Apply(archive.Command{Note: &note}); err != nil {
		return err
	}
	if err := in.source.Archive.Apply(archive.Command{Begin: &begin}); err != nil {
		return err
	}
	in.unacked = true
	return fmt.Errorf("a new epoch: %s", note.Text)
}
