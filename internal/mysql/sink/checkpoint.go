package sink

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/afterimage-db/afterimage/applier"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/mysql/dbconn"
)

var checkpointFormat = disk.NewFormat("checkpoint", 1)

const createCheckpointTable = `CREATE TABLE IF NOT EXISTS afterimage.checkpoint (
  id TINYINT NOT NULL PRIMARY KEY,
  format INT NOT NULL,
  source VARCHAR(64) NOT NULL,
  source_id VARCHAR(64) NOT NULL,
  revision BIGINT NOT NULL,
  epoch INT UNSIGNED NOT NULL,
  position VARCHAR(600) NOT NULL,
  pending LONGTEXT NOT NULL
) ENGINE = InnoDB CHARACTER SET utf8mb4`

// checkpoint is the one row of afterimage.checkpoint.
type checkpoint struct {
	// revision grows with each write, which is a compare-and-set on it.
	revision int64
	// position is the end of the last transaction applied.
	position stream.Position
	pending
}

// pending is what a successor must know besides the position.
type pending struct {
	Intent    *intent     `json:"intent,omitempty"`
	Temporary []temporary `json:"temporary,omitempty"`
	// Triggers are being dropped and created again.
	Triggers []trigger `json:"triggers,omitempty"`
}

// checkpoints reads and writes the checkpoint.
type checkpoints struct {
	*target
	// current is what this connection has last read or committed.
	current checkpoint
}

// read refuses a standby that belongs to another source.
func (c *checkpoints) read(ctx context.Context) (row checkpoint, found bool, err error) {
	const place = "the standby's afterimage.checkpoint"
	var version int
	err = c.conn.Scan(ctx, "SELECT format FROM afterimage.checkpoint", &version)
	code := dbconn.Code(err)
	if errors.Is(err, sql.ErrNoRows) || code == dbconn.ErrNoSuchTable || code == dbconn.ErrUnknownDatabase {
		return row, false, nil
	}
	if err != nil {
		return row, false, err
	}
	if err := checkpointFormat.Check(place, version); err != nil {
		return row, false, err
	}
	var source, sourceID, position, state string
	var epoch uint32
	if err := c.conn.Scan(ctx,
		"SELECT source, source_id, revision, epoch, position, pending FROM afterimage.checkpoint",
		&source, &sourceID, &row.revision, &epoch, &position, &state); err != nil {
		return row, false, err
	}
	if sourceID != c.SourceID && c.Restoring {
		return row, false, fmt.Errorf("the server %s is not empty: it is a standby, or holds part of another restore; "+
			"use another, or drop its databases, afterimage too", c.Standby)
	}
	if sourceID != c.SourceID {
		return row, false, fmt.Errorf("the standby %s already follows another source, named %q, and has reached %s; "+
			"use another standby, or if that source is gone, run DROP DATABASE afterimage there and then: "+
			"afterimage source resume %s",
			c.Standby, source, position, c.Label().Target())
	}
	row.position, err = stream.ParsePosition(position)
	row.position.Epoch = epoch
	if err == nil {
		err = json.Unmarshal([]byte(state), &row.pending)
	}
	if err != nil {
		return row, false, fmt.Errorf("%s has been altered: %w; put its row back as it was", place, err)
	}
	return row, true, nil
}

// load makes the stored checkpoint current. The lock must be held.
func (c *checkpoints) load(ctx context.Context) error {
	stored, found, err := c.read(ctx)
	if err != nil {
		return err
	}
	if !found {
		return applier.ErrEmpty
	}
	for i := range stored.Temporary {
		stored.Temporary[i].Lost = true // They went with the connection that made them.
	}
	c.current = stored
	return nil
}

func (c *checkpoints) create(ctx context.Context, at stream.Position) error {
	insert := fmt.Sprintf("INSERT INTO afterimage.checkpoint VALUES (1, %d, %s, %s, 0, %d, %s, '{}')",
		checkpointFormat.Version, dbconn.Literal(c.Source), dbconn.Literal(c.SourceID), at.Epoch,
		dbconn.Literal(at.Short()))
	statements := []string{"CREATE DATABASE IF NOT EXISTS afterimage", createCheckpointTable, insert}
	if !c.Restoring { // A restore goes on with the journal's claims.
		statements = append(statements, "DROP TABLE IF EXISTS "+change.LoadingTable)
	}
	for _, statement := range statements {
		if err := c.conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	c.current = checkpoint{position: at}
	return nil
}

// confirm checks that the stored checkpoint is still the current one.
func (c *checkpoints) confirm(ctx context.Context) error {
	stored, found, err := c.read(ctx)
	switch {
	case err != nil:
		return err
	case found && stored.revision == c.current.revision && stored.position == c.current.position:
		return nil
	case found && c.current.position.Before(stored.position):
		return applier.ErrFenced
	}
	return &applier.SetBackError{To: stored.position}
}

// write sets the checkpoint, as part of the open transaction if there is one.
// The caller makes the result current once that has been committed.
func (c *checkpoints) write(ctx context.Context, position stream.Position, p pending) (checkpoint, error) {
	next := checkpoint{revision: c.current.revision + 1, position: position, pending: p}
	state, err := json.Marshal(p)
	if err != nil {
		return next, err
	}
	changed, err := c.conn.Update(ctx, fmt.Sprintf(
		"UPDATE afterimage.checkpoint SET revision = %d, epoch = %d, position = %s, "+
			"pending = %s WHERE id = 1 AND revision = %d",
		next.revision, position.Epoch, dbconn.Literal(position.Short()), dbconn.Literal(string(state)),
		c.current.revision))
	if err == nil && changed != 1 {
		err = applier.ErrFenced
	}
	return next, err
}

// mark sets the checkpoint in a transaction of its own.
func (c *checkpoints) mark(ctx context.Context, position stream.Position, p pending) error {
	next, err := c.write(ctx, position, p)
	if err != nil {
		return err
	}
	c.current = next
	return nil
}

// advance sets the position and drops any intent, in a transaction of its own.
func (c *checkpoints) advance(ctx context.Context, to stream.Position) error {
	return c.mark(ctx, to, pending{Temporary: c.current.Temporary})
}
