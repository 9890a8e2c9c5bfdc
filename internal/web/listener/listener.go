// Package listener serves the console and the API over HTTP.
//
// Invariant: nothing is served in the clear off loopback, unless a proxy in front ends TLS.
package listener

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/connlimit"
	"github.com/afterimage-db/afterimage/internal/base/userfile"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// Config says where and how.
type Config struct {
	Address string
	// Cert and Key are PEM files, or empty for no TLS.
	Cert, Key string
	// BehindProxy allows an address off loopback without TLS.
	BehindProxy bool
	Log         *slog.Logger
}

const maxHeaderBytes = 64 << 10

// Listen opens the address.
func (c Config) Listen() (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", c.Address)
	var settings *tls.Config
	switch {
	case err != nil:
		return nil, fmt.Errorf("--http: %w", err)
	case c.Cert != "" || c.Key != "":
		if settings, err = c.httpTLS(); err != nil {
			return nil, err
		}
	case !address.IP.IsLoopback() && !c.BehindProxy:
		return nil, fmt.Errorf("--http %s is not on loopback, and passwords, "+
			"tokens and rows would cross the network in the clear; "+
			"give --http-cert and --http-key for TLS, or --behind-proxy if only a proxy that ends TLS can reach it",
			c.Address)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen for HTTP: %w; choose another address with --http", err)
	}
	if settings != nil {
		return tls.NewListener(listener, settings), nil
	}
	return listener, nil
}

func (c Config) httpTLS() (*tls.Config, error) {
	current, err := Renewing(c.Cert, c.Key)
	if err != nil {
		return nil, fmt.Errorf("--http-cert and --http-key must name a certificate and its key, in PEM: %w", err)
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current() },
	}, nil
}

// Renewing returns a function that reads a certificate each time, so that a renewed one needs no restart.
func Renewing(certificatePath, keyPath string) (func() (*tls.Certificate, error), error) {
	var current atomic.Pointer[tls.Certificate]
	load := func() error {
		certificate, err := readKeyPair(certificatePath, keyPath)
		if err == nil {
			current.Store(&certificate)
		}
		return err
	}
	return func() (*tls.Certificate, error) {
		_ = load() // While the two files are being replaced, the last pair serves.
		return current.Load(), nil
	}, load()
}

func readKeyPair(certificatePath, keyPath string) (tls.Certificate, error) {
	certificate, err := userfile.Read(certificatePath, userfile.Document)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := userfile.Read(keyPath, userfile.Document) // It may be the same file.
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

// Serve serves a handler, /healthz and /metrics until ctx ends.
func (c Config) Serve(ctx context.Context, listener net.Listener, health func() error, handler http.Handler) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		r = r.Clone(r.Context())
		r.URL.Path = api.MetricsPath
		handler.ServeHTTP(w, r)
	})
	mux.Handle("/", handler)
	var idle connlimit.Pending
	server := &http.Server{
		Handler: mux,
		ConnState: func(conn net.Conn, state http.ConnState) {
			idle.Remove(conn)
			if state == http.StateNew || state == http.StateIdle {
				idle.Add(conn)
			}
		},
		ReadTimeout:       30 * time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(c.Log.Handler(), slog.LevelWarn),
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close() // A client has stopped reading.
	}
	return nil
}
