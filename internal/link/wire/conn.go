package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	heartbeatInterval = 2 * time.Second
	// farewell is how long a last message has to arrive.
	farewell = 2 * time.Second
	// Silence is how long a link may carry nothing before it counts as dead.
	Silence = 10 * time.Second
)

// Conn carries messages. Any goroutine may Send, and one may Receive.
type Conn struct {
	conn   net.Conn
	in     *bufio.Reader
	buffer bytes.Buffer
	heard  atomic.Pointer[time.Time]

	sending sync.Mutex
	out     []byte

	closing sync.Once
	closed  chan struct{}
}

// NewConn takes over an established connection.
func NewConn(conn net.Conn) *Conn {
	c := &Conn{conn: conn, closed: make(chan struct{})}
	c.in = bufio.NewReaderSize(deadlineReader{c}, 32<<10)
	c.heard.Store(new(time.Now()))
	return c
}

// deadlineReader waits as long as bytes keep coming, so that a slow link is not a dead one.
type deadlineReader struct{ *Conn }

func (r deadlineReader) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(Silence)); err != nil {
		return 0, err
	}
	n, err := r.conn.Read(p)
	if n > 0 {
		r.heard.Store(new(time.Now()))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("nothing has arrived for %s", Silence)
	}
	return n, err
}

// KeepAlive sends heartbeats until the connection is closed.
func (c *Conn) KeepAlive() {
	go func() {
		beat := time.NewTicker(heartbeatInterval)
		defer beat.Stop()
		for {
			select {
			case <-c.closed:
				return
			case <-beat.C:
				if err := c.Send(Message{}); err != nil {
					return // The receiver learns of it too.
				}
			}
		}
	}()
}

// Send writes a message. It does not keep m.
func (c *Conn) Send(m Message) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	frame, err := appendMessage(c.out[:0], m)
	c.out = frame
	if err != nil {
		return err
	}
	_, err = c.conn.Write(frame)
	return err
}

func (c *Conn) sendFrame(frame []byte) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	_, err := c.conn.Write(frame)
	return err
}

// Receive reads a message. A Failure is returned as the error.
func (c *Conn) Receive() (Message, error) { return c.receive(MaxFrame) }

// ReceiveHello reads the first message, for which a stranger gets little room.
func (c *Conn) ReceiveHello() (*Hello, error) {
	m, err := c.receive(maxHello)
	if err == nil && m.Hello == nil {
		err = fmt.Errorf("%w: the first must be a hello", ErrMalformed)
	}
	return m.Hello, err
}

func (c *Conn) receive(limit int) (Message, error) {
	kind, payload, err := c.readFrame(limit)
	if err != nil {
		return Message{}, err
	}
	return parseMessage(kind, payload)
}

// readFrame returns a payload that is valid until the next read.
func (c *Conn) readFrame(limit int) (kind byte, payload []byte, err error) {
	var header [frameHeaderSize]byte
	if _, err := io.ReadFull(c.in, header[:]); err != nil {
		return 0, nil, err
	}
	kind, size := header[0], int64(binary.BigEndian.Uint32(header[1:]))
	if !slices.Contains(frameKinds, kind) {
		return 0, nil, fmt.Errorf("%w: its kind is 0x%02x; the peer is not afterimage, or the link corrupts data",
			ErrMalformed, kind)
	}
	if size > int64(limit) {
		return 0, nil, fmt.Errorf("%w: it announces %d bytes, and the limit is %d", ErrMalformed, size, limit)
	}
	c.buffer.Reset()
	_, err = io.CopyN(&c.buffer, c.in, size)
	return kind, c.buffer.Bytes(), err
}

// Fail tells the peer why the connection ends, and closes it.
func (c *Conn) Fail(failure *Failure) {
	defer time.AfterFunc(farewell, c.Close).Stop()
	if err := c.Send(Message{Failure: failure}); err == nil {
		// Closing with bytes unread would reset the connection, and lose the message.
		_, _ = io.Copy(io.Discard, c.conn)
	}
	c.Close()
}

// Close ends the connection, and unblocks Send and Receive.
func (c *Conn) Close() {
	c.closing.Do(func() {
		close(c.closed)
		// TLS would otherwise wait to send its goodbye to a peer that has gone.
		if secured, ok := c.conn.(interface{ NetConn() net.Conn }); ok {
			_ = secured.NetConn().Close()
		}
		_ = c.conn.Close()
	})
}

// Peer returns the other side's address.
func (c *Conn) Peer() string { return c.conn.RemoteAddr().String() }

// Heard implements Link.
func (c *Conn) Heard() time.Time { return *c.heard.Load() }
