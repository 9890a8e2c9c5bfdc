package pipeline

import (
	"bytes"
	"context"
	"maps"

	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/internal/audit/alert"
	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/base/watch"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
	"github.com/afterimage-db/afterimage/mirror/internal/stage"
)

// Alerts is the output that sends the alerts which wait in a source's trail.
type Alerts struct {
	source   *source.Source
	recorder *Recorder
	stage    stage.Stage
	// Undelivered says why each failing receiver is not taking alerts. The map is replaced, and never changed.
	Undelivered watch.Value[map[string]error]
	Delivered   watch.Value[Deliveries]
}

// run runs a sender for each receiver that the rules name. New rules get new senders, as they may mask what one is
// carrying, and so do a new allowlist and an erasure.
func (a *Alerts) run(ctx context.Context) error {
	for policy := (*rules.Policy)(nil); ctx.Err() == nil; policy = a.recorder.Status.Get().Policy {
		running, dismiss := context.WithCancel(ctx)
		senders, running := errgroup.WithContext(running)
		state := a.terms()
		senders.Go(func() error {
			a.awaitChange(running, state)
			dismiss()
			return nil
		})
		if policy != nil {
			for _, receiver := range policy.Receivers() {
				senders.Go(func() error { return a.sender(running, state, policy.Revision, receiver).Run(running) })
			}
		}
		// The senders say why it ended.
		_, _ = a.recorder.Status.Wait(running, func(status recorder.Status) bool { return status.Policy != policy })
		dismiss()
		err := senders.Wait()
		a.Undelivered.Set(nil)
		if err != nil {
			return err
		}
	}
	return nil
}

// terms are what senders begin under.
type terms struct {
	control.State
	erasures int
	// ruled and noted are closed when they may have changed.
	ruled, noted <-chan struct{}
}

func (a *Alerts) terms() terms {
	state, ruled := a.source.Control.Watch()
	archived, noted := a.source.Archive.Watch()
	return terms{state, len(archived.Noted.Erasures), ruled, noted}
}

// outdates reports whether senders that began under some terms must not go on under these.
func (t terms) outdates(began terms) bool {
	return len(t.Profiles) != len(began.Profiles) || t.AllowlistRevision != began.AllowlistRevision ||
		t.erasures != began.erasures
}

// await returns false if ctx ends before they may have changed.
func (t terms) await(ctx context.Context) bool {
	select {
	case <-t.ruled:
	case <-t.noted:
	case <-ctx.Done():
		return false
	}
	return true
}

// awaitChange does not wait for the recorder, since a Kafka client goes on trying by itself what it has been given.
func (a *Alerts) awaitChange(ctx context.Context, began terms) {
	for now := a.terms(); !now.outdates(began) && now.await(ctx); {
		now = a.terms()
	}
}

// awaitRight holds alerts back from the moment that no rule may send them. The recorder may hear of that much later.
func (a *Alerts) awaitRight(ctx context.Context, began terms, receiver string) error {
	for {
		now := a.terms()
		if now.Sends(a.source.Name, receiver) && !now.outdates(began) {
			return a.source.Role.Confirm()
		}
		if !now.await(ctx) {
			return context.Cause(ctx)
		}
	}
}

func (a *Alerts) sender(ctx context.Context, began terms, revision int, receiver string) alert.Sender {
	return alert.Sender{
		Trail: a.source.Trail, Receiver: receiver, Report: func(err error) { a.reportReceiver(receiver, err) },
		Allowlist: began.Allowlist, Data: a.source.Data,
		Allowed: func() error { return a.awaitRight(ctx, began, receiver) },
		Passed:  a.Delivered.Get().Under(revision)[receiver], Sent: func(key []byte) {
			a.noteDelivery(revision, receiver, key)
		},
		Mask: a.masker(ctx),
		Complete: func() []byte {
			// Only other nodes have a use for it.
			status := a.recorder.Status.Get()
			if status.Revision == revision && a.source.Role.Name() != source.Single {
				place := recorder.PlaceOf(status.Final)
				return place[:]
			}
			return nil
		},
		Queued: func() <-chan struct{} {
			_, changed := a.recorder.Status.Watch()
			return changed
		},
	}
}

func (a *Alerts) reportReceiver(receiver string, err error) {
	if _, failing := a.Undelivered.Get()[receiver]; err == nil && !failing {
		return
	} else if err != nil && !failing {
		a.source.Log.Warn("a receiver is not taking alerts; will keep trying", "receiver", rules.ReceiverName(receiver),
			"cause", err)
	}
	a.Undelivered.Update(func(failures *map[string]error) {
		next := map[string]error{}
		maps.Copy(next, *failures)
		delete(next, receiver)
		if err != nil {
			next[receiver] = err
		}
		*failures = next
	})
}

// Deliveries has the key up to which each receiver has taken all alerts. Other rules may add earlier ones.
type Deliveries struct {
	Revision int               `json:"revision"`
	Keys     map[string][]byte `json:"keys"`
}

func (d Deliveries) Under(revision int) map[string][]byte {
	if d.Revision != revision {
		return nil
	}
	return d.Keys
}

func (a *Alerts) noteDelivery(revision int, receiver string, key []byte) {
	if bytes.Compare(key, a.Delivered.Get().Under(revision)[receiver]) <= 0 {
		return
	}
	a.Delivered.Update(func(d *Deliveries) {
		keys := map[string][]byte{}
		maps.Copy(keys, d.Under(revision))
		keys[receiver], *d = key, Deliveries{revision, keys}
	})
}

// masker returns what masks an alert as it is sent.
func (a *Alerts) masker(ctx context.Context) func(body []byte) ([]byte, error) {
	live, facts := &Masker{ctx: ctx, recorder: a.recorder, load: a.recorder.awaitLineage}, 0
	return func(body []byte) ([]byte, error) {
		if status := a.recorder.Status.Get(); status.Facts != facts || !status.Traced {
			facts, live.masker = status.Facts, nil
		}
		masker, err := live.Current()
		if err != nil || !masker.Masks() && masker.Eraser == nil {
			return body, err
		}
		masked, err := alert.Mask(body, masker)
		if masked == nil {
			return body, err
		}
		return masked, err
	}
}
