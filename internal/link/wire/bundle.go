package wire

import (
	"context"
	"encoding/binary"
	"net"
	"sync"
	"time"
)

const (
	// window is how many messages may be sent and not yet taken. It bounds both sides' memory.
	window = 128
	// overdueAfter is when an idle channel sends a second copy of what another has not delivered.
	overdueAfter = 500 * time.Millisecond
)

// Bundle is one link over several connections, its channels. Messages are numbered,
// sent on whichever channel is free, and put back in order. What a dead or stalled
// channel holds is sent again on another, so it costs only speed. The bundle ends
// with its last channel.
type Bundle struct {
	peer string
	life context.Context
	end  context.CancelCauseFunc

	// numbering makes giving a message its number and queueing it one step.
	numbering sync.Mutex

	mu sync.Mutex
	// changed is signalled at every change of what follows.
	changed  *sync.Cond
	channels map[*channel]bool

	undelivered []*sentFrame // in the order of their numbers
	sent        uint64       // how many messages have been numbered
	peerTook    uint64       // how many the peer has taken

	arrived map[uint64]receivedFrame
	took    uint64
}

// sentFrame is a numbered frame that the peer has not confirmed.
type sentFrame struct {
	number uint64
	frame  []byte
	// carriers are the live channels that have been given it.
	carriers []*channel
	sentAt   time.Time
}

type receivedFrame struct {
	message Message
	err     error
}

// NewBundle starts a bundle with one channel.
func NewBundle(first *Conn) *Bundle {
	b := &Bundle{peer: first.Peer(), channels: map[*channel]bool{}, arrived: map[uint64]receivedFrame{}}
	b.changed = sync.NewCond(&b.mu)
	b.life, b.end = context.WithCancelCause(context.Background())
	b.Add(first)
	go b.tick()
	return b
}

// tick wakes idle channels, since a sentFrame becomes overdue with nothing else changing.
func (b *Bundle) tick() {
	ticker := time.NewTicker(overdueAfter / 4)
	defer ticker.Stop()
	for b.life.Err() == nil {
		<-ticker.C
		b.changed.Broadcast()
	}
}

// Add takes over a connection as one more channel.
func (b *Bundle) Add(conn *Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life.Err() != nil || len(b.channels) >= 2*MaxChannels { // Dead ones take a while to be noticed.
		conn.Close()
		return
	}
	c := &channel{Bundle: b, conn: conn}
	b.channels[c] = true
	go func() { c.drop(c.read()) }()
	go func() { c.drop(c.write()) }()
}

// Send queues a message, and blocks while the window is full.
func (b *Bundle) Send(m Message) error {
	b.numbering.Lock()
	defer b.numbering.Unlock()
	frame, err := appendMessage(binary.BigEndian.AppendUint64(appendHeader(nil, numberedFrame), b.sent), m)
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.life.Err() == nil && b.sent >= b.peerTook+window {
		b.changed.Wait()
	}
	if err := context.Cause(b.life); err != nil {
		return err
	}
	b.undelivered = append(b.undelivered, &sentFrame{number: b.sent, frame: finish(frame, 0)})
	b.sent++
	b.changed.Broadcast()
	return nil
}

// Receive returns the next message in order. All that has arrived comes before the bundle's end does.
func (b *Bundle) Receive() (Message, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for {
		if next, ok := b.arrived[b.took]; ok {
			delete(b.arrived, b.took)
			b.took++
			if b.took%(window/8) == 0 {
				for c := range b.channels {
					c.confirm(b.took - 1) // On every channel, as any of them may be stalled.
				}
			}
			return next.message, next.err
		}
		if err := context.Cause(b.life); err != nil {
			return Message{}, err
		}
		b.changed.Wait()
	}
}

// Fail tells the peer why the link ends, and closes it.
func (b *Bundle) Fail(failure *Failure) {
	defer time.AfterFunc(farewell, b.Close).Stop()
	if err := b.Send(Message{Failure: failure}); err == nil {
		b.mu.Lock()
		for b.life.Err() == nil && len(b.undelivered) > 0 {
			b.changed.Wait()
		}
		b.mu.Unlock()
	}
	b.Close()
}

// Close ends every channel.
func (b *Bundle) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closeWith(net.ErrClosed)
}

func (b *Bundle) closeWith(cause error) {
	b.end(cause)
	for c := range b.channels {
		c.conn.Close()
	}
	b.changed.Broadcast()
}

// Peer returns the other side's address.
func (b *Bundle) Peer() string { return b.peer }

// Heard implements Link.
func (b *Bundle) Heard() (last time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for c := range b.channels {
		if heard := c.conn.Heard(); heard.After(last) {
			last = heard
		}
	}
	return last
}
