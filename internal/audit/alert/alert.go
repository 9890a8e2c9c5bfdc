// Package alert sends records to webhooks, syslog servers, files and Kafka.
//
// Invariant: a receiver gets each alert at least once, and in order: Kafka within each
// partition. Alerts wait in the trail, so a dead receiver holds up only its own.
package alert

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

// message is a record, and what a receiver needs to route it and to know a repeat.
type message struct {
	ID       string   `json:"id"`
	Profiles []string `json:"profiles"`
	// Truncated says that the record has been shortened, and that the whole of it follows in so many Parts.
	Truncated bool `json:"truncated,omitempty"`
	Parts     int  `json:"parts,omitempty"`
	// Summary is set in the one alert for a transaction.
	Summary *summary `json:"summary,omitempty"`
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

func encode[T message | part | rowKey](m T) ([]byte, error) {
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
