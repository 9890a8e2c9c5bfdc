package object

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
)

func newTransport(secure bool) (http.RoundTripper, error) {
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
		return impatientConn{conn}, nil
	}
	return &breaker{RoundTripper: transport}, nil
}

// breaker fails at once for a moment after a server has been silent, so that the tries of a request do not each wait.
type breaker struct {
	http.RoundTripper
	silent atomic.Pointer[time.Time]
}

var errSilent = fmt.Errorf("the server has not answered for %s", patience)

func (b *breaker) RoundTrip(request *http.Request) (*http.Response, error) {
	if since := b.silent.Load(); since != nil && time.Since(*since) < 2*time.Second {
		if request.Body != nil {
			_ = request.Body.Close() // It was not read.
		}
		return nil, errSilent
	}
	response, err := b.RoundTripper.RoundTrip(request)
	if os.IsTimeout(err) && request.Context().Err() == nil {
		b.silent.Store(new(time.Now()))
		return nil, errSilent
	}
	return response, err
}

// impatientConn fails once nothing has gone either way for a while, however large the object is.
type impatientConn struct{ net.Conn }

func (c impatientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(patience)) // If it is closed, the read says so.
	return c.Conn.Read(p)
}

func (c impatientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(patience))
	return c.Conn.Write(p)
}
