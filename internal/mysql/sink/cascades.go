package sink

import (
	"context"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/mysql/rowsql"
)

// cascades refuses a filter that would hide a cascade: the log has only the parent's rows.
type cascades struct {
	*target
	// checked is the agent's filter as it was at the last check. DDL clears it.
	checked *string
}

func (c *cascades) check(ctx context.Context) error {
	filter, _ := c.Archive.State().Filter()
	flags := filter.String()
	if c.checked != nil && *c.checked == flags {
		return nil
	}
	shipped, err := newSelection(filter.Include, filter.Exclude)
	if err != nil || c.selection.tables.KeepsAll() && shipped.tables.KeepsAll() {
		c.checked = &flags
		return err
	}
	if err := c.context.forOwnUse(ctx); err != nil {
		return err
	}
	keys, err := rowsql.ReadForeignKeys(ctx, c.conn)
	for _, key := range keys {
		switch {
		case !key.UpdatesCascade && !key.DeletesCascade, !c.selection.keeps(key.Child) || !shipped.keeps(key.Child):
		case !shipped.keeps(key.Parent):
			return fmt.Errorf("changes to %s cascade to %s, and the agent ships only the second; "+
				"have it ship both or neither, or leave out the second with `%s --exclude`",
				key.Parent, key.Child, c.Label().Set())
		case !c.selection.keeps(key.Parent):
			return c.selection.crossing(fmt.Sprintf("changes to %s cascade to %s, and %s keeps only the second",
				key.Parent,
				key.Child, c.selection.flags()),
				fmt.Sprintf("keep both or neither, with `%s`", c.Label().Set()), key.Parent)
		}
	}
	if err == nil {
		c.checked = &flags
	}
	return err
}
