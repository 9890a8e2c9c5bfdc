// Package proxy is a bad network on loopback: far away, narrow, and unreliable.
package proxy

import (
	"context"
	"math"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// Faults describes the network. The zero value is a perfect one.
type Faults struct {
	// RoundTrip is added to each exchange, half in each direction.
	RoundTrip time.Duration
	// Window is the most bytes that a connection carries in one round trip.
	Window int
	// Lifetime is when each connection is cut.
	Lifetime time.Duration
}

// Proxy forwards connections to one address.
type Proxy struct {
	faults   Faults
	listener net.Listener
	stop     context.CancelFunc
	running  sync.WaitGroup

	sent   atomic.Int64
	mu     sync.Mutex
	target string
	open   []*Connection
	// swallows picks the new connections that are stalled.
	swallows func(*Connection) bool
	trap     atomic.Pointer[trap]
}

type trap struct {
	request *regexp.Regexp
	sprung  chan struct{}
}

// Connection is one that is being forwarded.
type Connection struct {
	life context.Context
	// Cut closes it.
	Cut     context.CancelFunc
	stalled atomic.Bool
	client  net.Conn
	// doomed is sprung in place of the next reply.
	doomed atomic.Pointer[trap]
}

// Stall makes it swallow everything from now on, a close included.
func (c *Connection) Stall() { c.stalled.Store(true) }

// Start listens on a free port of the loopback interface.
func Start(target string, faults Faults) (*Proxy, error) {
	return StartAt("127.0.0.1:0", target, faults)
}

// StartAt listens at an address.
func StartAt(address, target string, faults Faults) (*Proxy, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Proxy{faults: faults, target: target, listener: listener, stop: stop}
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.forward(ctx, client) })
		}
	})
	return p, nil
}

// Addr is where the proxy listens.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Sent counts the bytes that have reached the target.
func (p *Proxy) Sent() int64 { return p.sent.Load() }

// Connections returns all that there have been, oldest first.
func (p *Proxy) Connections() []*Connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open[:len(p.open):len(p.open)]
}

// Redirect cuts every connection, and forwards later ones to another address.
func (p *Proxy) Redirect(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
	for _, c := range p.open {
		c.Cut()
	}
}

// CutAll cuts every connection, and lets new ones through.
func (p *Proxy) CutAll() {
	for _, c := range p.Connections() {
		c.Cut()
	}
}

// Swallow stalls each connection of a process, or of any if pid is zero, new ones too. Heal cuts them.
func (p *Proxy) Swallow(pid int) (heal func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.swallows = func(c *Connection) bool { return c.life.Err() == nil && (pid == 0 || belongsTo(c.client, pid)) }
	for _, c := range p.open {
		if p.swallows(c) {
			c.Stall()
		}
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.swallows = nil
		for _, c := range p.open {
			if c.stalled.Load() {
				c.Cut()
			}
		}
	}
}

// LoseReply passes on the next request that matches, and cuts its connection when the reply comes. The
// channel is closed then.
func (p *Proxy) LoseReply(request *regexp.Regexp) <-chan struct{} {
	t := &trap{request, make(chan struct{})}
	p.trap.Store(t)
	return t.sprung
}

// Close cuts every connection.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.stop()
	p.running.Wait()
}

func (p *Proxy) forward(ctx context.Context, client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	target := p.target
	p.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	c := &Connection{client: client}
	c.life, c.Cut = context.WithCancel(ctx)
	if p.faults.Lifetime > 0 {
		defer time.AfterFunc(p.faults.Lifetime, c.Cut).Stop()
	}
	p.mu.Lock()
	p.open = append(p.open, c)
	if p.swallows != nil && p.swallows(c) {
		c.Stall()
	}
	p.mu.Unlock()
	p.running.Go(func() { p.carry(c, client, server, &p.sent) })
	p.running.Go(func() { p.carry(c, server, client, new(atomic.Int64)) })
	<-c.life.Done()
}

// segmentSize divides the window, so that it slides.
const segmentSize = 8 << 10

type segment struct {
	data []byte
	due  time.Time
}

func (p *Proxy) carry(c *Connection, from, to net.Conn, count *atomic.Int64) {
	const queued = 1 << 20
	room := newWindow(p.faults.Window)
	inFlight := make(chan segment, queued/segmentSize)
	p.running.Go(func() {
		defer close(inFlight)
		for {
			data := make([]byte, segmentSize)
			n, err := from.Read(data)
			if err != nil || room.Acquire(c.life, int64(n)) != nil {
				return
			}
			time.AfterFunc(p.faults.RoundTrip, func() { room.Release(int64(n)) })
			inFlight <- segment{data[:n], time.Now().Add(p.faults.RoundTrip / 2)}
		}
	})
	for s := range inFlight {
		t := p.trap.Load()
		if t != nil && from == c.client && t.request.Match(s.data) && p.trap.CompareAndSwap(t, nil) {
			c.doomed.Store(t)
		} else if t := c.doomed.Load(); t != nil && to == c.client && c.doomed.CompareAndSwap(t, nil) {
			c.Stall()
			c.Cut()
			close(t.sprung)
		}
		time.Sleep(time.Until(s.due))
		if !c.stalled.Load() {
			n, _ := to.Write(s.data) // The other direction notices a close.
			count.Add(int64(n))
		}
	}
	if !c.stalled.Load() {
		c.Cut()
	}
}

func newWindow(size int) *semaphore.Weighted {
	if size == 0 {
		size = math.MaxInt32
	}
	return semaphore.NewWeighted(int64(size))
}
