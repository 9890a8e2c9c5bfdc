package failover

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// orphanChoice holds the filters of one request against orphaned changes.
type orphanChoice struct {
	query trail.Query
	// filter is the query's. The other two lack its accounts, or its keys and its text.
	filter, anyAccount, anyValue trail.Filter
	// throughMasks has the filters look at true values. Without it, their answer never depends on a masked one.
	throughMasks bool

	seen, taken int
	// unnamed counts those that only the lack of an account may keep from matching.
	unnamed int
	// presumed counts those that only the lack of one may have let match.
	presumed int
}

func newOrphanChoice(query trail.Query, sql engine.SQL, throughMasks bool) (c *orphanChoice, err error) {
	c = &orphanChoice{query: query, throughMasks: throughMasks}
	now, anyAccount, anyValue := time.Now(), query, query
	if c.filter, err = query.Compile(now, sql); err != nil {
		return nil, refusal.Invalid.Wrap(err)
	}
	anyAccount.Accounts, anyValue.Keys, anyValue.Text = nil, nil, ""
	c.anyAccount, _ = anyAccount.Compile(now, sql) // These are parts of one that is right.
	c.anyValue, _ = anyValue.Compile(now, sql)
	return c, nil
}

// transaction returns the position that is asked for, or zero. Its epoch is zero if none was typed.
func (c *orphanChoice) transaction() (stream.Position, error) {
	if !c.query.ByPosition() {
		return stream.Position{}, nil
	}
	at, err := stream.ParseTyped(c.query.Transaction)
	if err != nil {
		return at, refusal.Invalid.Errorf("--transaction: %w", err)
	}
	return at, nil
}

func (c *orphanChoice) narrowTo(at stream.Position) {
	for _, filter := range []*trail.Filter{&c.filter, &c.anyAccount, &c.anyValue} {
		*filter = filter.At(recorder.PlaceOf(at))
	}
}

func (c *orphanChoice) full() bool { return c.filter.Reached(c.taken) }

// takes must see each change once, in order.
func (c *orphanChoice) takes(t orphaned, o orphanedChange) (bool, error) {
	c.seen++
	record := o.shown
	if c.throughMasks {
		record = o.plain
	}
	switch column := c.maskedKey(record); {
	case c.full():
		return false, nil
	case column != "" && t.matches(c.anyValue, record):
		return false, refusal.Forbidden.Errorf("--key: a rule masks %s of %s, so it cannot be looked for; "+
			"an admin can, or leave that table out with --table", trail.Harmless(column), tableOf(record).Printable())
	case t.matches(c.filter, record):
		c.taken++
		if c.query.PresumesUnnamed() && record.Actor.Account == "" {
			c.presumed++
		}
		return true, nil
	case c.query.HidesUnnamed() && record.Actor.Account == "" && t.matches(c.anyAccount, record):
		c.unnamed++
	}
	return false, nil
}

func (c *orphanChoice) maskedKey(record change.Record) string {
	if i := slices.IndexFunc(record.Masked, c.filter.HasKeyOn); i >= 0 {
		return record.Masked[i]
	}
	return ""
}

// checkWhole refuses an answer that would pass for all of an account's orphans.
func (c *orphanChoice) checkWhole() error {
	if c.unnamed == 0 {
		return nil
	}
	return refusal.Conflict.Errorf("--account %s cannot judge %s with no known account, as is each orphan that "+
		"never reached the archive; use the other filters, or add --account unknown to take them too",
		trail.Harmless(strings.Join(c.query.Accounts, ", ")), english.Plural(c.unnamed, "change", ""))
}

// warnings word what has been left out, and what has been taken in doubt.
func (c *orphanChoice) warnings() (warnings []string) {
	if c.taken < c.seen {
		warnings = append(warnings, fmt.Sprintf("the filters leave out %d of %s, which only the old source has",
			c.seen-c.taken, english.Plural(c.seen, "orphaned change", "")))
	}
	if c.presumed > 0 {
		warnings = append(warnings, fmt.Sprintf("this script has %s with no known account, which may be by %s",
			english.Plural(c.presumed, "change", ""), trail.Harmless(strings.Join(c.query.ExceptAccounts, ", "))))
	}
	return warnings
}

func (t orphaned) matches(filter trail.Filter, record change.Record) bool {
	return filter.WithTypes(func(r change.Record, column string) (string, change.Collation) {
		return t.definitions.ColumnType(tableOf(r), column, t.txn.Begin)
	}).MatchesAt(record, recorder.PlaceOf(t.txn.Begin))
}

func tableOf(r change.Record) change.TableName {
	return change.TableName{Database: r.Database, Table: r.Table}
}
