package wire

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"golang.org/x/time/rate"

	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// MaxChannels is the most connections in one link.
const MaxChannels = 32

// Dialer opens an agent's links.
type Dialer struct {
	Token Token
	Agent string
	// Server, ServerID, Host, Port and StandsBy are as in Hello.
	Server, Host, Port string
	ServerID           uint32
	StandsBy           bool
	// Look answers the mirror's. It is nil while the server is down.
	Look func(context.Context, []stream.Position) (engine.LogListing, error)
	// Channels is the number of connections in each link.
	Channels int
	// Rate limits the bytes sent over all of them. It may be nil.
	Rate *rate.Limiter
}

// Dial opens a link, and returns it with the mirror's Welcome.
func (d Dialer) Dial(ctx context.Context, address string) (Link, Welcome, error) {
	hello := Hello{
		Version: Version, Source: d.Token.Source, Secret: d.Token.Secret, Agent: d.Agent, Server: d.Server,
		ServerID: d.ServerID, Port: d.Port, StandsBy: d.StandsBy,
	}
	hello.Host, hello.Looks = d.Host, d.Look != nil
	if d.Channels > 1 {
		hello.Bundle = rand.Text()
	}
	first, err := d.connect(ctx, address, hello)
	if err != nil {
		return nil, Welcome{}, err
	}
	var link Link = first
	var bundle *Bundle
	if hello.Bundle != "" {
		bundle = NewBundle(first)
		link = bundle
	}
	defer context.AfterFunc(ctx, link.Close)()
	for {
		m, err := link.Receive()
		if err == nil && m.Look != nil && hello.Looks {
			err = d.answer(ctx, link, *m.Look)
		}
		if err != nil {
			link.Close()
			return nil, Welcome{}, err
		}
		if m.Welcome == nil {
			continue
		}
		hello.Joins = true
		if bundle != nil && m.Welcome.OldPrimary == nil {
			go d.keepChannel(bundle, first, address, hello)
			for range d.Channels - 1 {
				go d.keepChannel(bundle, nil, address, hello)
			}
		}
		return link, *m.Welcome, nil
	}
}

func (d Dialer) answer(ctx context.Context, link Link, look Look) error {
	seen, err := d.Look(ctx, look.Probes)
	if err != nil {
		return fmt.Errorf("show the mirror which server this is: %w", err)
	}
	return link.Send(Message{Sighting: &seen})
}

// Ask returns a mirror's Leadership. One that will not say is taken to lead, so that it answers a Dial in its own
// words.
func (d Dialer) Ask(ctx context.Context, address string) (Leadership, error) {
	conn, err := d.connect(ctx, address, Hello{Version: Version, Asks: true})
	if err != nil {
		return Leadership{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	m, err := conn.Receive()
	if _, refused := errors.AsType[*Failure](err); err != nil && !refused {
		return Leadership{}, err
	}
	return *cmp.Or(m.Leadership, &Leadership{Leads: true}), nil
}

// keepChannel replaces one of a bundle's connections whenever it dies.
func (d Dialer) keepChannel(bundle *Bundle, conn *Conn, address string, hello Hello) {
	for delay := retry.NewDelay(); bundle.life.Err() == nil; {
		if conn != nil {
			<-conn.closed
			delay.Reset()
			delay.Wait(bundle.life)
		}
		var err error
		if conn, err = d.connect(bundle.life, address, hello); err != nil {
			delay.Wait(bundle.life)
		} else if _, err := conn.Receive(); err != nil { // The mirror's first heartbeat says that it has joined.
			conn.Close()
		} else {
			bundle.Add(conn)
		}
	}
}

func (d Dialer) connect(ctx context.Context, address string, hello Hello) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, Silence)
	defer cancel()
	plain, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if d.Rate != nil {
		plain = newThrottled(plain, d.Rate)
	}
	secured := tls.Client(plain, d.Token.TLS())
	conn := NewConn(secured)
	err = secured.HandshakeContext(ctx)
	if err == nil {
		err = conn.Send(Message{Hello: &hello})
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	conn.KeepAlive()
	return conn, nil
}

// NewRate returns a limit on bytes per second that lets them out evenly.
func NewRate(bytesPerSecond int64) *rate.Limiter {
	return rate.NewLimiter(rate.Limit(bytesPerSecond), int(min(max(bytesPerSecond/20, 1), MaxBlock)))
}

// throttled lies under TLS, so that it counts what the network carries.
type throttled struct {
	net.Conn
	limit  *rate.Limiter
	open   context.Context
	cancel context.CancelFunc
}

func newThrottled(conn net.Conn, limit *rate.Limiter) *throttled {
	t := &throttled{Conn: conn, limit: limit}
	t.open, t.cancel = context.WithCancel(context.Background())
	return t
}

func (t *throttled) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		part := p[written:min(written+t.limit.Burst(), len(p))]
		err = t.limit.WaitN(t.open, len(part))
		if err == nil {
			var n int
			n, err = t.Conn.Write(part)
			written += n
		}
	}
	return written, err
}

func (t *throttled) Close() error {
	t.cancel()
	return t.Conn.Close()
}
