package dbconn

import "context"

// Together returns a DSN whose connections take several statements in one call, and run them up to the first that
// fails. No text from a log may go there. A BINLOG must come last, as its answer says that no other follows.
func (d DSN) Together() DSN {
	d.together = true
	return d
}

// BeginLater has the next Exec or Update start a transaction first.
func (c *Conn) BeginLater() { c.unbegun = true }

// CancelBegin reports whether that has yet to happen, in which case it will not.
func (c *Conn) CancelBegin() (cancelled bool) {
	cancelled, c.unbegun = c.unbegun, false
	return cancelled
}

func (c *Conn) beginIfDue(ctx context.Context) error {
	if !c.CancelBegin() {
		return nil
	}
	return c.Exec(ctx, "START TRANSACTION")
}
