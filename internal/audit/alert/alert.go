// Package alert sends records to webhooks and syslog servers.
//
// Invariant: a receiver gets each alert at least once, and none before those ahead of it
// have been taken. Alerts wait in the trail, so a dead receiver holds up only its own.
package alert

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/retry"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// timeout bounds one attempt.
const timeout = 10 * time.Second

// message is a record, and what a receiver needs to route it and to know a repeat.
type message struct {
	ID       string   `json:"id"`
	Profiles []string `json:"profiles"`
	// Truncated says that the record has been shortened, and that the whole of it follows in so many Parts.
	Truncated bool `json:"truncated,omitempty"`
	Parts     int  `json:"parts,omitempty"`
	change.Record
}

// Compose returns the alert for a change, which is the number'th of its transaction.
func Compose(record change.Record, profiles []string, epoch uint32, number int) ([]byte, error) {
	id := fmt.Sprintf("%s/%d/%s/%d", record.Source, epoch, record.Position, number)
	return encode(message{ID: id, Profiles: profiles, Record: record})
}

// ComposeNote returns the alert for the number'th note on a source.
func ComposeNote(record change.Record, number int) ([]byte, error) {
	return encode(message{ID: fmt.Sprintf("%s/note/%d", record.Source, number), Profiles: []string{}, Record: record})
}

func encode[T message | part](m T) ([]byte, error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(m)
	return bytes.TrimSpace(body.Bytes()), err
}

// Mask returns an alert with what a masker hides, or nil if that is nothing more.
func Mask(body []byte, masker *rules.Masker) ([]byte, error) {
	var m message
	if err := json.Unmarshal(body, &m); err != nil || !masker.Mask(&m.Record) {
		return nil, err
	}
	return encode(m)
}

// Sender sends one source's alerts to one receiver.
type Sender struct {
	Trail    *trail.Trail
	Receiver string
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
	send(ctx context.Context, body []byte) error
	close()
}

// Run delivers until ctx ends. It returns an error only if the trail fails.
func (s Sender) Run(ctx context.Context) error {
	receiver, err := rules.ParseReceiver(s.Receiver)
	if err != nil {
		return err
	}
	var to transport = syslog{receiver}
	if receiver.Scheme == "http" || receiver.Scheme == "https" {
		to = newWebhook(receiver)
	}
	defer to.close()
	for ctx.Err() == nil {
		queued, complete := s.Queued(), s.Complete()
		alerts, err := s.Trail.Alerts(s.Receiver)
		for i := 0; err == nil && i < len(alerts) && s.deliver(ctx, to, alerts[i]); i++ {
			s.Sent(alerts[i].Key)
			err = s.Trail.Delivered(s.Receiver, alerts[i])
		}
		if err != nil {
			return err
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

// deliver tries until the alert is taken, or ctx ends.
func (s Sender) deliver(ctx context.Context, to transport, alert trail.Alert) bool {
	if bytes.Compare(alert.Key, s.Passed) <= 0 {
		return true
	}
	for delay := retry.NewDelay(); ; delay.Wait(ctx) {
		body, err := s.Mask(alert.Body)
		if s.Allowed() != nil {
			return false
		}
		attempt, cancel := context.WithTimeout(ctx, timeout)
		if err == nil {
			err = to.send(attempt, body)
		}
		cancel()
		if ctx.Err() != nil {
			return err == nil
		}
		s.Report(err)
		if err == nil {
			return true
		}
	}
}
