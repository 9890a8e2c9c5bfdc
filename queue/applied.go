package queue

import (
	"encoding/json"

	"github.com/cockroachdb/pebble/v2"

	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/disk"
)

var appliedKey = []byte("a")

// Applied returns the standby's position as it was last seen, or zero. The standby's
// own checkpoint is the truth; this copy serves while the standby is out of reach.
func (q *Queue) Applied() (binlog.Position, error) {
	var at binlog.Position
	stored, err := disk.Get(q.db, appliedKey)
	if err == nil && stored != nil {
		err = json.Unmarshal(stored, &at)
	}
	return at, err
}

// SetApplied stores what Applied returns.
func (q *Queue) SetApplied(at binlog.Position) error {
	stored, err := json.Marshal(at)
	if err != nil {
		return err
	}
	return q.db.Set(appliedKey, stored, pebble.NoSync)
}
