package alert

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

const (
	// kafkaFrame is more than a batch of one record takes besides its key and value.
	kafkaFrame = 512
	longestKey = 1024
)

// rowKey is the key of a Kafka record.
type rowKey struct {
	Source   string     `json:"source"`
	Database string     `json:"database,omitempty"`
	Table    string     `json:"table,omitempty"`
	Key      change.Row `json:"key,omitzero"`
	// Hash stands in for a key that is too long.
	Hash string `json:"key_sha256,omitempty"`
}

// kafkaKey reads the alert as it goes out, so a masked column is masked in the key too.
func kafkaKey(body []byte) ([]byte, error) {
	var m message
	if err := json.Unmarshal(body, &m); err != nil {
		return nil, err
	}
	key := rowKey{Source: m.Source, Database: m.Database, Table: m.Table}
	for _, column := range m.Key {
		field, logged := m.After.Get(column)
		if !logged {
			field, logged = m.Before.Get(column)
		}
		if logged {
			key.Key = append(key.Key, field)
		}
	}
	encoded, err := encode(key)
	if err != nil || len(encoded) <= longestKey {
		return encoded, err
	}
	key.Key, key.Hash = nil, fmt.Sprintf("%x", sha256.Sum256(key.Key.AppendJSON(nil)))
	return encode(key)
}

// kafkaRecords returns an alert as records that each fit a batch. Parts go before their shortened record: a broker
// that finds them too large then refuses the first, and not one after it has taken some.
func kafkaRecords(body []byte, limit int) (records []*kgo.Record, err error) {
	key, err := kafkaKey(body)
	if err != nil {
		return nil, err
	}
	if room := limit - kafkaFrame - len(key); len(body) > room {
		var parts [][]byte
		body, parts, err = divide(body, room)
		for _, part := range parts {
			records = append(records, kgo.KeySliceRecord(key, part))
		}
	}
	return append(records, kgo.KeySliceRecord(key, body)), err
}
