package rules

import (
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// Policy is the union of all rules for one source. It never changes, so goroutines may share it.
type Policy struct {
	// Revision is that of the history of the profiles.
	Revision int
	// MaskRevision is the revision that last changed the masks.
	MaskRevision int
	versions     []*version // all, oldest first
	current      []*version
	masking      []*rule
	sql          engine.SQL
}

// version has only the rules that bear on the source.
type version struct {
	profile string
	rules   []*rule
	from    trail.Place
	// previous is what the profile was before. A new version goes on wanting what both of them match.
	previous *version
	moves    []Move
}

func (e *version) before() []*rule {
	if e.previous == nil {
		return nil
	}
	return e.previous.rules
}

// formerly returns the URL that a receiver had in the previous version.
func (e *version) formerly(receiver string) string {
	if i := slices.IndexFunc(e.moves, func(m Move) bool { return m.To == receiver }); i >= 0 {
		return e.moves[i].From
	}
	return receiver
}

// Policy returns the rules for a source.
func (b History) Policy(source, id string, sql engine.SQL) *Policy {
	p, newest, last := &Policy{Revision: len(b), sql: sql}, map[string]*version{}, map[string][]Rule{}
	for _, given := range b {
		e := &version{profile: given.Profile.Name, from: given.From[id], previous: newest[given.Profile.Name]}
		e.moves, last[e.profile] = moves(last[e.profile], given.Profile.Rules, source), given.Profile.Rules
		for _, r := range given.Profile.Rules {
			if compiled, err := r.compile(); err == nil && r.Covers(source) { // Each was checked before it was stored.
				compiled.sql = sql
				e.rules = append(e.rules, &compiled)
			}
		}
		p.versions, newest[e.profile] = append(p.versions, e), e
		if !slices.EqualFunc(hiding(e.before()), hiding(e.rules), sameHiding) {
			p.MaskRevision = len(p.versions)
		}
	}
	for _, name := range b.Names() {
		p.current = append(p.current, newest[name])
		for _, r := range newest[name].rules {
			if len(r.masks) > 0 {
				p.masking = append(p.masking, r)
			}
		}
	}
	return p
}

// Covers reports whether a rule bears on a source.
func (r Rule) Covers(source string) bool {
	return len(r.Sources) == 0 || slices.Contains(r.Sources, source) || slices.Contains(r.Sources, "*")
}

// Keeps reports whether the trail is to hold a record now. Its age counts from when it was
// read, as a session could choose a logged time at which it has expired already.
func (p *Policy) Keeps(r *change.Record, at trail.Place, now time.Time) bool {
	return r.Op == change.Admin || slices.ContainsFunc(p.current, func(e *version) bool { return e.keeps(r, at, now) })
}

// KeepsAllRows reports whether the trail is to hold every change of a table's rows from a place on, which was read at
// some time.
func (p *Policy) KeepsAllRows(table change.TableName, at trail.Place, read, now time.Time) bool {
	var ofAnyone func(*version) *version
	ofAnyone = func(e *version) *version {
		if e == nil {
			return nil
		}
		narrow := func(c *rule) bool { return len(c.accounts)+len(c.except) > 0 }
		wide := slices.DeleteFunc(slices.Clone(e.rules), narrow)
		return &version{from: e.from, rules: wide, previous: ofAnyone(e.previous)}
	}
	return !slices.ContainsFunc([]change.Op{change.Insert, change.Update, change.Delete}, func(op change.Op) bool {
		r := &change.Record{Op: op, Database: table.Database, Table: table.Table, Time: read, ReadAt: read}
		return !slices.ContainsFunc(p.current, func(e *version) bool { return ofAnyone(e).keeps(r, at, now) })
	})
}

// KeepsFor is Keeps for some of the profiles.
func (p *Policy) KeepsFor(profiles []string, r *change.Record, at trail.Place, now time.Time) bool {
	return r.Op != change.Admin &&
		slices.ContainsFunc(p.current, func(e *version) bool {
			return slices.Contains(profiles, e.profile) && e.keeps(r, at, now)
		})
}

func (e *version) keeps(r *change.Record, at trail.Place, now time.Time) bool {
	for ; e != nil; e, now = e.previous, (time.Time{}) {
		inherits := false
		for _, c := range e.rules {
			switch {
			case c.Keep == KeepNone, c.KeepSeconds > 0 && !now.Before(r.ReadAt.Add(c.keep())), !c.selects(r):
			case !c.Since.IsZero() && Reaches(c.Since, r.Time, r.ReadAt):
				return true
			case r.ReadAt.Before(c.Since):
			case !at.Before(e.from):
				return true
			default:
				inherits = true
			}
		}
		if !inherits {
			break
		}
	}
	return false
}

// Reaches reports whether a change may be of since or later. A session can fake the logged time, but not the reading's.
func Reaches(since, logged, read time.Time) bool { return !logged.Before(since) || !read.Before(since) }

func (c *rule) selects(r *change.Record) bool {
	return (len(c.Ops) == 0 || r.Op == change.Unknown || slices.Contains(c.Ops, string(r.Op))) &&
		(len(c.accounts) == 0 || r.Actor.MatchesAny(c.accounts)) && !r.Actor.MatchesAny(c.except) &&
		(len(c.tables) == 0 || r.Op == change.Account && len(c.Ops) > 0 || c.concerns(r))
}

// concerns reports whether a record names one of the rule's tables, or may have changed one.
func (c *rule) concerns(r *change.Record) bool {
	matches := func(name change.TableName) bool { return name.MatchesAny(c.tables) }
	switch {
	case matches(change.TableName{Database: r.Database, Table: r.Table}), r.Op == change.Unknown && r.Table == "":
		return true
	case r.Op == change.DDL && r.Table == "":
		return c.databases.KeepsDatabase(r.Database) && c.sql.DefinesDatabase(r.SQL)
	}
	return slices.ContainsFunc(r.Tables, matches) || slices.ContainsFunc(r.Cascades, matches)
}

// Concerning returns a test of whether a record names one of some tables, or may have changed one.
func Concerning(tables []string, sql engine.SQL) (func(*change.Record) bool, error) {
	c, err := Rule{Tables: tables}.compile()
	c.sql = sql
	return c.selects, err
}

// Ages returns the ages at which some record expires.
func (p *Policy) Ages() []time.Duration {
	var ages []time.Duration
	for _, e := range p.current {
		for _, c := range e.rules {
			if c.KeepSeconds > 0 && !slices.Contains(ages, c.keep()) {
				ages = append(ages, c.keep())
			}
		}
	}
	return ages
}

// Receivers returns where alerts go.
func (p *Policy) Receivers() []string {
	var receivers []string
	for _, e := range p.current {
		for _, c := range e.rules {
			receivers = append(receivers, c.Alert...)
		}
	}
	slices.Sort(receivers)
	return slices.Compact(receivers)
}

// Alerting returns the profiles that send a record to a receiver, and those that count it in one alert for its
// transaction. None does so for what came before it named that receiver.
func (p *Policy) Alerting(receiver string, r *change.Record, at trail.Place) (sending, counting []string) {
	for _, newest := range p.current {
		named := receiver
		alerts := func(c *rule) bool {
			return slices.Contains(c.Alert, named) && c.selects(r) && !r.ReadAt.Before(c.Since)
		}
		var sends, counts bool
		for _, c := range newest.rules {
			if alerts(c) {
				sends, counts = sends || c.AlertPer != PerTransaction, counts || c.AlertPer == PerTransaction
			}
		}
		for e := newest; (sends || counts) && at.Before(e.from); {
			e, named = e.previous, e.formerly(named)
			if e == nil || !slices.ContainsFunc(e.rules, alerts) {
				sends, counts = false, false
			}
		}
		if sends {
			sending = append(sending, newest.profile)
		}
		if counts {
			counting = append(counting, newest.profile)
		}
	}
	return sending, counting
}

// Impact is what changes of the rules mean for what has been recorded.
type Impact struct {
	// From is the first place at which a new version holds.
	From trail.Place
	// Purge says that records may have to go, or to be masked.
	Purge bool
	// Reread says that any record in the archive may be wanted anew. Otherwise only those
	// of Since or later are, if that is set.
	Reread bool
	Since  time.Time
	// Moves are those whose old URL no rule names any more, oldest first.
	Moves []Move
}

// After returns the impact since an earlier revision.
func (p *Policy) After(revision int) Impact {
	// Only the archive can say in which other tables' statements a hidden value stands.
	u := Impact{From: trail.End, Reread: p.MaskRevision > revision}
	for _, e := range p.versions[min(revision, len(p.versions)):] {
		before := e.before()
		for _, move := range e.moves {
			if !slices.Contains(p.Receivers(), move.From) {
				u.Moves = append(u.Moves, move)
			}
		}
		if len(e.rules) > 0 && e.from.Before(u.From) {
			u.From = e.from
		}
		u.Purge = u.Purge || len(before) > 0 || u.Reread
		for _, c := range e.rules {
			u.Reread = u.Reread || slices.ContainsFunc(before, func(b *rule) bool { return c.outlasts(b.Rule) })
			if !c.Since.IsZero() && (u.Since.IsZero() || c.Since.Before(u.Since)) {
				u.Since = c.Since
			}
		}
	}
	return u
}

func hiding(all []*rule) []*rule {
	return slices.DeleteFunc(slices.Clone(all), func(c *rule) bool { return len(c.masks) == 0 })
}

func sameHiding(a, b *rule) bool {
	return slices.Equal(a.Mask, b.Mask) && slices.Equal(a.Tables, b.Tables)
}
