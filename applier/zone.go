package applier

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/binlog"
	"github.com/afterimage-db/afterimage/internal/dbconn"
	"github.com/afterimage-db/afterimage/internal/globals"
	"github.com/afterimage-db/afterimage/internal/sqltext"
)

// systemZone gives the standby what the source meant by the time zone SYSTEM.
type systemZone struct {
	side *side
	// own is the standby's. It has no periods until it has been read.
	own globals.Zone
	// source is nil where no agent has told it, and the standby's is then taken for it.
	source *globals.Settings
	// installed has the names that are known to be in the standby's tables.
	installed []string
}

func (z *systemZone) differs(ctx context.Context) (bool, error) {
	if z.source == nil {
		return false, nil
	}
	if z.own.Periods == nil {
		conn, err := z.side.get(ctx)
		if err != nil {
			return false, err
		}
		if z.own, err = globals.ReadZone(ctx, conn); err != nil {
			return false, err
		}
	}
	return !z.source.Zone.Agrees(z.own), nil
}

// forStatement returns the zone in which the standby converts as the source did. It is empty if any will do.
func (z *systemZone) forStatement(ctx context.Context, q *binlog.Query, variables []binlog.Variable) (string, error) {
	if q.Session.TimeZone == "" {
		return z.likely(ctx, q)
	} else if q.Session.TimeZone != globals.System || z.source == nil {
		return q.Session.TimeZone, nil
	}
	differs, err := z.differs(ctx)
	if err != nil {
		return "", err
	}
	readsOtherwise := z.source.Zone.TakesSecond != (z.own.TakesSecond && !differs)
	switch {
	case differs && q.Defines() && q.Summary().Object == "EVENT":
		// An event keeps its zone, and by this name a verification knows it for SYSTEM.
		return z.install(ctx, z.source.Zone)
	case readsOtherwise && z.mayReadRepeated(q, variables, differs):
		return z.forRepeated(ctx, q)
	case differs:
		return z.name(ctx)
	}
	return globals.System, nil
}

// inText returns a statement in which CONVERT_TZ gets the source's SYSTEM too.
func (z *systemZone) inText(ctx context.Context, q *binlog.Query, text string) (string, error) {
	differs, err := z.differs(ctx)
	if err != nil || !differs || q.Class() != sqltext.Data && !q.Summary().Selects {
		return text, err
	}
	if sqltext.ReplaceSystemZone(text, q.Dialect, "") == text {
		return text, nil
	}
	name, err := z.name(ctx)
	return sqltext.ReplaceSystemZone(text, q.Dialect, name), err
}

// likely returns a zone that needs no tables, and has the offset that q's session probably had.
// It is empty if there is none. A server logs the zone only where it has noticed its use.
func (z *systemZone) likely(ctx context.Context, q *binlog.Query) (string, error) {
	zone := q.Session.TimeZone
	if zone == "" && z.source != nil {
		zone, _ = z.source.Variables.Get(globals.TimeZone)
	}
	if strings.IndexAny(zone, "+-") == 0 {
		return zone, nil
	} else if zone != globals.System {
		return q.Session.TimeZone, nil
	}
	differs, err := z.differs(ctx)
	if err != nil || !differs {
		return zone, err
	}
	if offset, ok := globals.SpellOffset(z.source.Zone.OffsetAt(int64(q.Session.Seconds))); ok {
		return offset, nil
	}
	return "", nil
}

// name returns a value of time_zone that converts every moment as the source's SYSTEM does.
func (z *systemZone) name(ctx context.Context) (string, error) {
	if periods := z.source.Zone.Periods; len(periods) == 1 {
		if offset, ok := globals.SpellOffset(periods[0].Offset); ok {
			return offset, nil
		}
	}
	return z.install(ctx, z.source.Zone)
}

// install adds a zone to the standby's time zone tables, which a server reads when a name is first used.
// The rows stay, for the events that have this zone and for whoever replays the standby's own log.
func (z *systemZone) install(ctx context.Context, zone globals.Zone) (string, error) {
	periods := zone.Through(z.own.Until)
	var packed []byte
	for _, period := range periods {
		packed = binary.AppendVarint(binary.AppendVarint(packed, period.From), period.Offset)
	}
	sum := crc32.ChecksumIEEE(packed)
	name := fmt.Sprintf("%s%08x", globals.CopyPrefix, sum)
	if slices.Contains(z.installed, name) {
		return name, nil
	}
	found, err := z.side.rows(ctx, "SELECT 1 FROM mysql.time_zone_name WHERE name = '"+name+"'")
	if err == nil && len(found) == 0 {
		// The id lies far above those that the source's own zones may arrive with.
		err = z.side.exec(ctx, zoneRows(name, 1<<30|sum>>2, periods)...)
	}
	if dbconn.Denied(err) {
		return "", fmt.Errorf("the time zone SYSTEM is another on the source than on the standby, whose account may not "+
			"add the source's to its time zone tables (%w); grant it SELECT and INSERT on mysql.*, or start the standby "+
			"in the source's time zone", err)
	} else if err != nil {
		return "", fmt.Errorf("add the source's time zone to the standby's time zone tables: %w", err)
	}
	z.installed = append(z.installed, name)
	return name, nil
}

// zoneRows returns statements that are safe to run again. The name comes last, so no server finds half a zone.
func zoneRows(name string, id uint32, periods []globals.Period) []string {
	var offsets []int64
	var types, transitions []string
	for _, period := range periods {
		if !slices.Contains(offsets, period.Offset) {
			types = append(types, fmt.Sprintf("(%d, %d, %d, 0, '')", id, len(offsets), period.Offset))
			offsets = append(offsets, period.Offset)
		}
		if period.From > 0 { // Before the first transition, the first type holds.
			transitions = append(transitions, fmt.Sprintf("(%d, %d, %d)", id, period.From, slices.Index(offsets, period.Offset)))
		}
	}
	var statements []string
	insert := func(table string, rows ...string) {
		if len(rows) > 0 {
			statements = append(statements, "INSERT IGNORE INTO mysql."+table+" VALUES "+strings.Join(rows, ", "))
		}
	}
	insert("time_zone", fmt.Sprintf("(%d, 'N')", id))
	insert("time_zone_transition_type", types...)
	insert("time_zone_transition", transitions...)
	insert("time_zone_name", fmt.Sprintf("('%s', %d)", name, id))
	return statements
}
