package api

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"

	"github.com/afterimage-db/afterimage/internal/base/userfile"
)

// Client calls a mirror.
type Client struct {
	URL, Token string
	// HTTP may be nil.
	HTTP *http.Client
}

// NewClient checks an address. Authority is a PEM file of those to trust for HTTPS, or empty for the system's.
func NewClient(address, token, authority string) (c Client, err error) {
	c = Client{URL: address, Token: strings.TrimSpace(token)}
	if !strings.Contains(address, "://") {
		c.URL = "http://" + address
	}
	if parsed, err := url.Parse(c.URL); err != nil || parsed.Host == "" || parsed.User != nil {
		return c, errors.New("the address must be like http://127.0.0.1:7080")
	}
	if authority != "" {
		c.HTTP, err = trusting(authority)
	}
	return c, err
}

func trusting(path string) (*http.Client, error) {
	certificates, err := userfile.Read(path, userfile.Document)
	if err != nil {
		return nil, err
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("%s holds no certificate in PEM", path)
	}
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: authorities},
		},
	}, nil
}

// Startup is how far a mirror has come with its start.
type Startup uint8

// The stages of a start. Anything else that can go wrong counts as Started, for a later call to report.
const (
	NotListening Startup = iota
	// NotReady is a node without its vote, or without a leader.
	NotReady
	Started
)

// Startup needs no token.
func (c Client) Startup(ctx context.Context) Startup {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(c.URL, "/")+"/healthz", nil)
	if err != nil {
		return Started
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return NotListening
	} else if err != nil {
		return Started
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusServiceUnavailable {
		return NotReady
	}
	return Started
}

func sourcePath(name string) string { return "/sources/" + url.PathEscape(name) }

func call[Out, In any](ctx context.Context, c Client, method, path string, in In) (out Out, err error) {
	var body []byte
	if method != http.MethodGet && method != http.MethodDelete {
		if body, err = json.Marshal(in); err != nil {
			return out, err
		}
	}
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return out, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&out); err != nil {
		return out, fmt.Errorf("read the answer from %s: %w; check that AFTERIMAGE_URL names a mirror", c.URL, err)
	}
	return out, nil
}

func (c Client) download(ctx context.Context, path string, out io.Writer) error {
	response, err := c.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return copyAnswer(response, out)
}

func copyAnswer(response *http.Response, out io.Writer) error {
	if _, err := io.Copy(out, response.Body); err != nil {
		return fmt.Errorf("the answer is incomplete: %w", err)
	}
	if message, err := strconv.Unquote(response.Trailer.Get(errorTrailer)); err == nil {
		return fmt.Errorf("the answer is incomplete: %s", message)
	}
	return nil
}

func (c Client) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.URL, "/")+prefix+path,
		bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	if shown := shownIn(ctx); shown != "" && method != http.MethodGet {
		request.Header.Set(revisionHeader, strconv.Quote(string(shown)))
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if errors.Is(err, io.EOF) { // A reader of the answer would take that for its end.
		err = &url.Error{Err: io.ErrUnexpectedEOF}
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("cannot reach the mirror at %s: %w; check that it runs, and AFTERIMAGE_URL", c.URL,
			urlErr.Err)
	}
	if err != nil || response.StatusCode == http.StatusOK {
		return response, err
	}
	defer response.Body.Close()
	var failure Error
	if json.NewDecoder(io.LimitReader(response.Body, MaxRequestBytes)).Decode(&failure) != nil ||
		failure.Message == "" {
		return nil, fmt.Errorf("%s answered %s; check that AFTERIMAGE_URL names a mirror's --http address", c.URL,
			response.Status)
	}
	return nil, failure.withStatus(response.StatusCode)
}
