package dbconn

import (
	"context"
	"fmt"
)

// Unlogged returns a DSN whose connections write nothing to the binary log of a server that has been a primary.
// Replicas may still hang on that one, and would take such writes for transactions of its own.
func (d DSN) Unlogged(wasPrimary func(identity string) bool) DSN {
	d.unlogged = wasPrimary
	return d
}

// KeepOutOfLog is done for each new connection. Call it again if the server may have been recognised since.
func (d DSN) KeepOutOfLog(ctx context.Context, c *Conn) error {
	if c.Unlogged || d.unlogged == nil || !d.unlogged(c.Identity) {
		return nil
	}
	if err := c.StopLogging(ctx); err != nil {
		return fmt.Errorf("keep our writes from the replicas of an old primary: %w", err)
	}
	c.Unlogged = true
	return nil
}
