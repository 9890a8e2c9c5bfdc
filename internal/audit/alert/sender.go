package alert

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/retry"
)

// timeout bounds one attempt.
const timeout = 10 * time.Second

// Outbox is where alerts wait.
type Outbox interface {
	Alerts(receiver string) ([]trail.Alert, error)
	Delivered(receiver string, alert trail.Alert) error
}

// Sender sends one source's alerts to one receiver.
type Sender struct {
	Trail    Outbox
	Receiver string
	// Allowlist holds for as long as the sender runs. Data is the mirror's data folder, where no alert may go.
	Allowlist receiver.Allowlist
	Data      string
	// Queued returns a channel that is closed when there may be new alerts.
	Queued func() <-chan struct{}
	// Report is told why the receiver is not taking an alert, and nil once it does.
	Report func(error)
	// Allowed is asked before each attempt. After an error from it, the context must end.
	Allowed func() error
	// Mask returns an alert as the rules of the moment let it go out.
	Mask func(body []byte) ([]byte, error)
	// Complete returns a key up to which all alerts have been queued, or nil.
	Complete func() []byte
	// Passed is the key up to which another node has delivered, and Sent is told how far this one has.
	Passed []byte
	Sent   func(key []byte)
}

type transport interface {
	// batch is how many alerts it takes at once.
	batch() int
	// send returns nil once the receiver has them all. After an error it is given the same alerts again.
	send(ctx context.Context, bodies [][]byte) error
	close()
}

func (s Sender) open(address receiver.Address) transport {
	switch address.Kind {
	case receiver.Syslog:
		return syslog{address, s.Allowlist}
	case receiver.Kafka:
		return newKafka(address, s.Allowlist)
	case receiver.File:
		return &file{path: address.URL.Path, data: s.Data}
	}
	return newWebhook(address, s.Allowlist)
}

// Run delivers until ctx ends. It returns an error only if the trail fails.
func (s Sender) Run(ctx context.Context) error {
	address, err := receiver.Parse(s.Receiver)
	if err != nil {
		return err
	}
	to := s.open(address)
	defer to.close()
	for ctx.Err() == nil {
		queued, complete := s.Queued(), s.Complete()
		alerts, err := s.Trail.Alerts(s.Receiver)
		if err != nil {
			return err
		}
		for batch := range slices.Chunk(alerts, to.batch()) {
			if !s.deliver(ctx, address, to, batch) {
				break
			}
			s.Sent(batch[len(batch)-1].Key)
			for _, alert := range batch {
				if err := s.Trail.Delivered(s.Receiver, alert); err != nil {
					return err
				}
			}
		}
		if len(alerts) == 0 {
			s.Sent(complete) // Another node's trail may have alerts that this one had got rid of before.
			select {
			case <-queued:
			case <-ctx.Done():
			}
		}
	}
	return nil
}

// deliver tries until the alerts are taken, or ctx ends.
func (s Sender) deliver(ctx context.Context, address receiver.Address, to transport, alerts []trail.Alert) bool {
	for len(alerts) > 0 && bytes.Compare(alerts[0].Key, s.Passed) <= 0 {
		alerts = alerts[1:]
	}
	if len(alerts) == 0 {
		return true
	}
	for delay := retry.NewDelay(); ctx.Err() == nil; delay.Wait(ctx) {
		bodies, err := s.mask(alerts)
		if s.Allowed() != nil {
			return false
		}
		if err == nil {
			err = s.attempt(ctx, address, to, bodies)
		}
		if ctx.Err() != nil {
			return err == nil
		}
		s.Report(err)
		if err == nil {
			return true
		}
	}
	return false
}

func (s Sender) mask(alerts []trail.Alert) (bodies [][]byte, err error) {
	bodies = make([][]byte, len(alerts))
	for i := 0; i < len(alerts) && err == nil; i++ {
		bodies[i], err = s.Mask(alerts[i].Body)
	}
	return bodies, err
}

func (s Sender) attempt(ctx context.Context, address receiver.Address, to transport, bodies [][]byte) error {
	if err := s.Allowlist.Check(address.Places()...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := to.send(ctx, bodies)
	if err == nil {
		return nil
	}
	if _, unknown := errors.AsType[*tls.CertificateVerificationError](err); unknown {
		err = fmt.Errorf("%w; an admin can name its authority with `afterimage receiver allow %s --ca FILE`",
			err, address.Places()[0])
	}
	return errors.New(address.Scrub(err.Error()))
}

// dial connects only to a place that is allowed.
func dial(ctx context.Context, network, place string, secure bool, allowed receiver.Allowlist) (net.Conn, error) {
	if err := allowed.Check(place); err != nil {
		return nil, err
	}
	dialer := &net.Dialer{Timeout: timeout}
	if secure {
		return (&tls.Dialer{NetDialer: dialer, Config: allowed.TLS(place)}).DialContext(ctx, network, place)
	}
	return dialer.DialContext(ctx, network, place)
}

func sameBodies(a, b [][]byte) bool { return slices.EqualFunc(a, b, bytes.Equal) }
