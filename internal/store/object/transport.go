package object

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
)

// transport has connections of their own for reads and for writes.
type transport struct{ reads, writes http.RoundTripper }

func newTransport(secure bool) (http.RoundTripper, error) {
	reads, readErr := newBreaker(secure, readPatience)
	writes, writeErr := newBreaker(secure, writePatience)
	return transport{reads, writes}, cmp.Or(readErr, writeErr)
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet || request.Method == http.MethodHead {
		return t.reads.RoundTrip(request)
	}
	return t.writes.RoundTrip(request)
}

func newBreaker(secure bool, patience time.Duration) (*breaker, error) {
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	transport.IdleConnTimeout = patience * 2 / 3
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatientConn{conn, patience}, nil
	}
	errSilent := fmt.Errorf("the server has not answered for %s", patience)
	return &breaker{RoundTripper: transport, errSilent: errSilent}, nil
}

// breaker fails at once for a moment after a server has been silent, so that the tries of a request do not each wait.
type breaker struct {
	http.RoundTripper
	errSilent error
	silent    atomic.Pointer[time.Time]
}

func (b *breaker) RoundTrip(request *http.Request) (*http.Response, error) {
	if since := b.silent.Load(); since != nil && time.Since(*since) < 2*time.Second {
		if request.Body != nil {
			_ = request.Body.Close() // It was not read.
		}
		return nil, b.errSilent
	}
	response, err := b.RoundTripper.RoundTrip(request)
	if os.IsTimeout(err) && request.Context().Err() == nil {
		b.silent.Store(new(time.Now()))
		return nil, b.errSilent
	}
	return response, err
}

// impatientConn fails once nothing has gone either way for a while, however large the object is.
type impatientConn struct {
	net.Conn
	patience time.Duration
}

func (c impatientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience)) // If it is closed, the read says so.
	return c.Conn.Read(p)
}

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.patience))
	return c.Conn.Write(p)
}
