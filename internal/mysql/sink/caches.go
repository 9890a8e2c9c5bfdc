package sink

import (
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// caches lists all that remembers something of the standby's definitions.
type caches struct {
	context     *sessionContext
	rows        *rowPath
	lanes       *lanes
	mergeTables *mergeTables
	recheck     *recheck
	keys        *keys
	zone        *systemZone
	conversions *conversions
	engines     *engines
	cascades    *cascades
	triggers    *triggerGuard
	clock       *fixedClock
}

// forgetAfter drops what is known of the standby, as far as q may have changed it.
func (c *caches) forgetAfter(q *binlog.Query) {
	c.context.forgetDatabase()
	if q.Class() != sqltext.Definition {
		return
	}
	c.forgetDefinitions()
	c.conversions.track(q)
	c.rows.selection.remote.forgetAfter(q)
	c.keys.doubted, c.zone.installed = true, nil
	c.cascades.checked, c.clock.known = nil, nil
	c.triggers.done = c.triggers.done && q.Summary().Object != "TRIGGER"
}

func (c *caches) forgetAll() {
	c.context.forgetDatabase()
	c.forgetDefinitions()
	c.keys.related, c.zone.installed, c.conversions.through = nil, nil, nil
	c.engines.forget()
	c.rows.selection.remote.forget()
	c.clock.known = nil
	c.cascades.checked, c.triggers.done = nil, false
}

func (c *caches) forgetDefinitions() {
	c.rows.forgetDefinitions()
	c.lanes.forgetDefinitions()
	c.mergeTables.forget()
	c.recheck.forget()
}
