package trail

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// Filter is a Query that has been checked.
type Filter struct {
	query        Query
	tables       tableFilter
	accounts     accountFilter
	excepted     []change.AccountPattern
	keys         keys
	text         *regexp.Regexp
	since, until time.Time
	// doubts are the runs of the log that may lie between those times, whatever they have logged.
	doubts []Doubt
	// causes are the parents' records that stand for rows with the keys. onlyCascades is for finding those.
	causes       *causes
	onlyCascades bool
	within       span
	where        func(change.Record, Place) bool
}

// All returns the filter that matches every record.
func All() Filter { return Filter{within: span{to: End}} }

// Check says what is wrong with a query.
func (q Query) Check() error {
	_, err := q.compile(time.Now())
	return err
}

// Compile checks a query, and returns its filter. Ages count back from now.
func (q Query) Compile(now time.Time, sql engine.SQL) (Filter, error) {
	f, err := q.compile(now)
	f.tables.sql = sql
	return f, err
}

func (q Query) compile(now time.Time) (f Filter, err error) {
	f.query, f.within.to = q, End
	if q.Limit < 0 {
		return f, fmt.Errorf("--limit %d: give a positive number, or 0 for no limit", q.Limit)
	}
	f.query.Ops = SplitOps(q.Ops)
	for _, op := range f.query.Ops {
		if !slices.Contains(change.Ops, change.Op(op)) {
			return f, fmt.Errorf("--op %q: choose from %v", op, change.Ops)
		}
	}
	if f.tables, err = parseTables(q.Tables); err != nil {
		return f, fmt.Errorf("--table: %w", err)
	}
	if f.accounts, err = parseAccounts(q.Accounts); err != nil {
		return f, fmt.Errorf("--account: %w", err)
	}
	if f.excepted, err = parseExcepted(q.ExceptAccounts); err != nil {
		return f, fmt.Errorf("--except-account: %w", err)
	}
	if f.keys, err = parseKeys(q.Keys); err != nil {
		return f, err
	}
	f.tables.cascades = len(f.keys) == 0
	if q.Text != "" {
		if f.text, err = regexp.Compile("(?i)" + regexp.QuoteMeta(q.Text)); err != nil {
			return f, fmt.Errorf("--text: it must be UTF-8: %w", err)
		}
	}
	if f.since, f.until, err = when.Span(q.Since, q.Until, now); err != nil {
		return f, err
	}
	switch {
	case q.Transaction == "":
		return f, nil
	case len(q.Sources) > 1:
		return f, errors.New("a transaction belongs to one source; name just that")
	case q.ByPosition():
		return f, nil
	}
	at, err := parseID(q.Transaction)
	return f.At(at), err
}

// At narrows the filter to the groups at one place.
func (f Filter) At(at Place) Filter { return f.Within(at, at.withOffset(at.offset()+1)) }

// Reached reports whether count records are all that was asked for.
func (f Filter) Reached(count int) bool { return f.query.Limit > 0 && count >= f.query.Limit }

// Within narrows the filter to the groups from one place up to, and without, another.
func (f Filter) Within(from, to Place) Filter {
	f.within = span{
		slices.MaxFunc([]Place{from, f.within.from}, Place.Compare),
		slices.MinFunc([]Place{to, f.within.to}, Place.Compare),
	}
	return f
}

// Where returns the filter with a further condition on stored records.
func (f Filter) Where(condition func(change.Record, Place) bool) Filter {
	earlier := f.where
	f.where = func(r change.Record, at Place) bool { return (earlier == nil || earlier(r, at)) && condition(r, at) }
	return f
}

// Span returns the times that are asked for. Either may be zero, for no bound.
func (f Filter) Span() (since, until time.Time) { return f.since, f.until }

// Matches reports whether a record is wanted, wherever it lies.
func (f Filter) Matches(r change.Record) bool {
	return f.covers(r) && f.matchesOperation(r) && f.matchesRow(r) && f.matchesRest(r)
}

// MatchesAt reports whether a record that lies at a place is wanted.
func (f Filter) MatchesAt(r change.Record, at Place) bool {
	return !at.Before(f.within.from) && at.Before(f.within.to) && (f.covers(r) || f.mayCover(r, at)) &&
		f.matchesOperation(r) && (f.matchesRow(r) || f.causes.has(r, at)) && f.matchesRest(r) &&
		(f.where == nil || f.where(r, at))
}

func (f Filter) matchesRow(r change.Record) bool {
	if f.onlyCascades {
		return slices.ContainsFunc(r.Cascades, f.tables.has)
	}
	return f.tables.match(r) && f.keys.match(r)
}

func (f Filter) matchesRest(r change.Record) bool {
	return (f.query.Transaction == "" || r.Op != change.Admin) && among(f.query.Sources, r.Source) && f.matchesText(r)
}

func (f Filter) matchesOperation(r change.Record) bool {
	return among(f.query.Ops, string(r.Op)) && f.accounts.match(r) && !r.Actor.MatchesAny(f.excepted)
}

func (f Filter) covers(r change.Record) bool {
	if f.query.ByReadTime && !r.ReadAt.IsZero() {
		return f.includes(r.ReadAt)
	}
	return f.includes(r.Time)
}

func (f Filter) includes(t time.Time) bool {
	return !t.Before(f.since) && (f.until.IsZero() || !t.After(f.until))
}

func among(wanted []string, value string) bool {
	return len(wanted) == 0 || slices.Contains(wanted, value)
}

func (f Filter) matchesText(r change.Record) bool {
	if f.text == nil {
		return true
	}
	inValue := func(field change.Field) bool { return f.text.MatchString(field.Value) }
	return f.text.MatchString(r.SQL) || f.text.MatchString(r.Note) || slices.ContainsFunc(r.Before, inValue) ||
		slices.ContainsFunc(r.After, inValue) || slices.ContainsFunc(r.Context, inValue) ||
		slices.ContainsFunc(r.Edits, func(e change.Edit) bool { return f.text.MatchString(e.Value) })
}
