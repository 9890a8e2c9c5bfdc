package ingest

import (
	"sync"
	"time"

	"github.com/afterimage-db/afterimage/internal/link/wire"
)

// Each ack wakes the agent, on the source's host. So while no commit waits for one, it gets at most one in ackEvery,
// unless it would have more than ackBytes in flight and take the link for a slow one.
const (
	ackEvery = 25 * time.Millisecond
	ackBytes = 12 << 10
)

// acks keeps those of a link in order.
type acks struct {
	mu     sync.Mutex
	sent   wire.Ack
	sentAt time.Time
	// held is nil unless one waits for its time.
	held *wire.Ack
}

// send sends the ack that read returns, at once if it is awaited.
func (a *acks) send(link wire.Link, awaited bool, read func() wire.Ack) {
	a.mu.Lock()
	defer a.mu.Unlock()
	ack, wait, timed := read(), ackEvery-time.Since(a.sentAt), a.held != nil
	a.held = &ack
	near := ack.Received.SameFile(a.sent.Received) && ack.Received.Offset-a.sent.Received.Offset < ackBytes
	switch {
	case awaited || wait <= 0 || !near || ack.FileEnded:
		a.release(link)
	case !timed:
		time.AfterFunc(wait, func() {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.release(link)
		})
	}
}

func (a *acks) release(link wire.Link) {
	if a.held != nil {
		// A broken connection shows on the receiving side, after all that came through it.
		_ = link.Send(wire.Message{Ack: a.held})
		a.sent, a.sentAt, a.held = *a.held, time.Now(), nil
	}
}
