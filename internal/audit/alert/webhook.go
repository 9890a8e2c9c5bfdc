package alert

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
)

type webhook struct {
	to     receiver.Address
	client *http.Client
}

func newWebhook(to receiver.Address, allowed receiver.Allowlist) webhook {
	trust := allowed.TLS(to.Places()[0])
	trust.ServerName = "" // A proxy has another.
	return webhook{to, &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust},
		// Records go where the rule says, and nowhere else.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (webhook) batch() int { return 1 }

func (w webhook) send(ctx context.Context, bodies [][]byte) error {
	target := *w.to.URL
	target.Fragment = "" // It has the options.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(bodies[0]))
	if err != nil {
		return errors.New("its URL cannot be requested")
	}
	request.Header.Set("Content-Type", "application/json")
	if name, value := w.to.TokenHeader(); name != "" {
		request.Header.Set(name, value)
	}
	response, err := w.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err // The rest repeats the URL, which may hold a secret.
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // It lets the connection be used again.
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answers with status %d", response.StatusCode)
	}
	return nil
}

func (w webhook) close() { w.client.CloseIdleConnections() }
