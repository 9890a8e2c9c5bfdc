package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// Limits on a frame's payload.
const (
	MaxFrame = 4 << 20
	// MaxHello is all that a peer may send before it has shown its secret.
	MaxHello = 4 << 10
)

const (
	heartbeatInterval = 2 * time.Second
	// Silence is how long a link may carry nothing before it counts as dead.
	Silence = 10 * time.Second
)

// A frame is its kind, its payload's length in four bytes, and the payload.
const (
	frameHeaderSize = 5
	controlFrame    = 'C' // a Message in JSON
	blockFrame      = 'B'
)

// ErrMalformed means that the peer sent something that is not this protocol.
var ErrMalformed = errors.New("malformed frame")

// Conn carries messages. Any goroutine may Send, and one may Receive.
type Conn struct {
	conn   net.Conn
	in     *bufio.Reader
	buffer bytes.Buffer

	sending sync.Mutex
	out     []byte

	closing sync.Once
	closed  chan struct{}
}

// NewConn takes over an established connection.
func NewConn(conn net.Conn) *Conn {
	return &Conn{conn: conn, in: bufio.NewReaderSize(patientReader{conn}, 32<<10), closed: make(chan struct{})}
}

// patientReader waits as long as bytes keep coming, so that a slow link is not a dead one.
type patientReader struct{ conn net.Conn }

func (r patientReader) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(Silence)); err != nil {
		return 0, err
	}
	n, err := r.conn.Read(p)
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
				if c.Send(Message{}) != nil {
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
	c.out = append(c.out[:0], controlFrame, 0, 0, 0, 0)
	if m.Block != nil {
		c.out[0] = blockFrame
		c.out = appendBlock(c.out, m.Block)
	} else {
		payload, err := json.Marshal(m)
		if err != nil {
			return err
		}
		c.out = append(c.out, payload...)
	}
	binary.BigEndian.PutUint32(c.out[1:], uint32(len(c.out)-frameHeaderSize))
	_, err := c.conn.Write(c.out)
	return err
}

// Receive reads a message of at most limit bytes. A Failure is returned as the error.
func (c *Conn) Receive(limit int) (Message, error) {
	var m Message
	var header [frameHeaderSize]byte
	if _, err := io.ReadFull(c.in, header[:]); err != nil {
		return m, err
	}
	kind, size := header[0], int64(binary.BigEndian.Uint32(header[1:]))
	if kind != controlFrame && kind != blockFrame {
		return m, fmt.Errorf("%w: its kind is 0x%02x; the peer is not afterimage, or the link corrupts data", ErrMalformed, kind)
	}
	if size > int64(limit) {
		return m, fmt.Errorf("%w: it announces %d bytes, and the limit is %d", ErrMalformed, size, limit)
	}
	c.buffer.Reset()
	_, err := io.CopyN(&c.buffer, c.in, size)
	if err != nil {
		return m, err
	}
	if kind == blockFrame {
		m.Block, err = parseBlock(c.buffer.Bytes())
	} else {
		err = json.Unmarshal(c.buffer.Bytes(), &m)
	}
	if err != nil {
		return Message{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if m.Failure != nil {
		return Message{}, m.Failure
	}
	return m, nil
}

// Fail tells the peer why the connection ends, and closes it.
func (c *Conn) Fail(failure *Failure) {
	const patience = 2 * time.Second
	defer time.AfterFunc(patience, c.Close).Stop()
	if c.Send(Message{Failure: failure}) == nil {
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
