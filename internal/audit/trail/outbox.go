package trail

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
)

// An alert is a message about a record that waits for its receiver. It is stored in the
// same commit as the record, and outlives it if need be.

// Alert is one message.
type Alert struct {
	// Key orders a receiver's alerts as their records are. It is the same if the alert is written again.
	Key  []byte
	Body []byte
}

const outboxSize = 1 + 16

func outbox(receiver string) []byte {
	sum := sha256.Sum256([]byte(receiver))
	return append([]byte{alertPrefix}, sum[:outboxSize-1]...)
}

// AddAlert leaves an alert about one of the changes of the group that is being written.
func (t *Trail) AddAlert(receiver string, number int, body []byte) error {
	return t.AddAlertAt(receiver, t.group, number, body)
}

// AddAlertAt is AddAlert for any group.
func (t *Trail) AddAlertAt(receiver string, group Key, number int, body []byte) error {
	err := t.batch.Set(binary.BigEndian.AppendUint64(append(outbox(receiver), group...), uint64(number)), body, nil)
	if err != nil {
		return err
	}
	return t.spill()
}

// DropAlerts removes those for every receiver but the given ones.
func (t *Trail) DropAlerts(except []string) error {
	alerts, err := t.store().Scan([]byte{alertPrefix})
	if err != nil {
		return err
	}
	for more := alerts.First(); more && err == nil; {
		box := bytes.Clone(alerts.Key()[:outboxSize])
		beyond := slices.Concat(box, End[:])
		if !slices.ContainsFunc(except, func(receiver string) bool { return bytes.Equal(outbox(receiver), box) }) {
			err = t.batch.DeleteRange(box, beyond, nil)
		}
		more = alerts.SeekGE(beyond)
	}
	return errors.Join(err, alerts.Close())
}

// CopyAlerts gives one receiver those that wait for another, and commits.
func (t *Trail) CopyAlerts(from, to string) error {
	alerts, err := t.store().Range(outbox(from), slices.Concat(outbox(from), End[:]))
	if err != nil {
		return err
	}
	box := outbox(to)
	for more := alerts.First(); more && err == nil; more = alerts.Next() {
		err = t.batch.Set(slices.Concat(box, alerts.Key()[outboxSize:]), alerts.Value(), nil)
		if err == nil && t.Full() {
			err = t.Commit()
		}
	}
	if err := errors.Join(err, alerts.Close()); err != nil {
		return err
	}
	return t.Commit()
}

// ReviseAlerts replaces each waiting alert for which revise returns another, and commits.
func (t *Trail) ReviseAlerts(revise func(body []byte) ([]byte, error)) error {
	alerts, err := t.store().Scan([]byte{alertPrefix})
	if err != nil {
		return err
	}
	for more := alerts.First(); more && err == nil; more = alerts.Next() {
		var body []byte
		body, err = revise(alerts.Value())
		if body != nil && err == nil {
			err = t.batch.Set(alerts.Key(), body, nil)
		}
		if err == nil && t.Full() {
			err = t.Commit()
		}
	}
	if err := errors.Join(err, alerts.Close()); err != nil {
		return err
	}
	return t.Commit()
}

// Alerts returns a receiver's oldest alerts. Any goroutine may call it.
func (t *Trail) Alerts(receiver string) (found []Alert, err error) {
	box := outbox(receiver)
	alerts, err := t.store().Range(box, slices.Concat(box, End[:]))
	if err != nil {
		return nil, err
	}
	for more, size := alerts.First(), 0; more && size < batchBytes; more = alerts.Next() {
		found = append(found, Alert{Key: bytes.Clone(alerts.Key()[outboxSize:]), Body: bytes.Clone(alerts.Value())})
		size += len(alerts.Value())
	}
	return found, alerts.Close()
}

// Delivered removes an alert. Any goroutine may call it.
func (t *Trail) Delivered(receiver string, alert Alert) error {
	return t.store().Delete(append(outbox(receiver), alert.Key...))
}

// DeliveredUpTo removes a receiver's alerts up to a key. Any goroutine may call it.
func (t *Trail) DeliveredUpTo(receiver string, key []byte) error {
	first, beyond := outbox(receiver), slices.Concat(outbox(receiver), key, []byte{0})
	alerts, err := t.store().Range(first, beyond)
	if err != nil {
		return err
	}
	if alerts.First() {
		err = t.store().DeleteRange(first, beyond)
	}
	return errors.Join(err, alerts.Close())
}
