package alert

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
)

const (
	// priority is the facility "log audit" and the severity "notice".
	priority        = 13*8 + 5
	longestDatagram = 60_000
	// hangUpTimeout is for a server that keeps its side open.
	hangUpTimeout = time.Second
	// tlsAlert begins the record with which a TLS server refuses what is not TLS.
	tlsAlert = "\x15\x03"
)

// syslog sends RFC 5424 messages: over TCP one to a line, and over TLS each after its length, as RFC 5425 has it.
type syslog struct {
	to      receiver.Address
	allowed receiver.Allowlist
}

// batch spares most alerts a handshake.
func (s syslog) batch() int {
	if s.to.TLS {
		return 100
	}
	return 1
}

func (s syslog) network() string {
	if s.to.URL.Scheme == "syslog+udp" {
		return "udp"
	}
	return "tcp"
}

// lines returns what is sent for a record. A server would cut a line that is too long, and say nothing.
func (s syslog) lines(body []byte) ([]string, error) {
	host, _ := os.Hostname() // The format has a word for none.
	now := time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")
	line := func(kind string, body []byte) string {
		return fmt.Sprintf("<%d>1 %s %s afterimage - %s - %s\n", priority, now, cmp.Or(host, "-"), kind, body)
	}
	longest := s.to.MaxSize
	if s.network() == "udp" {
		longest = min(longest, longestDatagram)
	}
	room := longest - len(line("change", nil))
	if len(body) <= room {
		return []string{line("change", body)}, nil
	}
	short, parts, err := divide(body, room)
	lines := []string{line("change", short)}
	for _, part := range parts {
		lines = append(lines, line("part", part))
	}
	return lines, err
}

func (s syslog) write(conn net.Conn, body []byte) error {
	lines, err := s.lines(body)
	for i := 0; i < len(lines) && err == nil; i++ {
		line := lines[i]
		if s.to.TLS {
			line = fmt.Sprintf("%d %s", len(line)-1, line[:len(line)-1])
		}
		_, err = io.WriteString(conn, line)
	}
	return err
}

// send uses a connection for one batch. The protocol has no answer, so the server's
// orderly hang-up is the only sign that it has read all of it.
func (s syslog) send(ctx context.Context, bodies [][]byte) error {
	conn, err := dial(ctx, s.network(), s.to.Places()[0], s.to.TLS, s.allowed)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for _, body := range bodies {
		if err := s.write(conn, body); err != nil {
			return err
		}
	}
	stream, isStream := conn.(interface{ CloseWrite() error })
	if !isStream {
		return nil
	}
	if err := stream.CloseWrite(); err != nil {
		return err
	}
	if err := conn.SetReadDeadline(time.Now().Add(hangUpTimeout)); err != nil {
		return err
	}
	const enough = 64 << 10
	answer, err := io.ReadAll(io.LimitReader(conn, enough))
	switch {
	case bytes.HasPrefix(answer, []byte("HTTP/")):
		return errors.New("it answers as a web server; name the syslog port, or write http:// or https://")
	case bytes.HasPrefix(answer, []byte(tlsAlert)):
		return errors.New("it expects TLS; write syslog+tls://")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil
	case err != nil && !s.to.TLS:
		return fmt.Errorf("%w; if it expects TLS, write syslog+tls://", err)
	}
	return err
}

func (syslog) close() {}
