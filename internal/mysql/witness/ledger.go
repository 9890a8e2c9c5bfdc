package witness

import "github.com/afterimage-db/afterimage/internal/core/stream"

// run is the seconds within which a server ran once, at their widest. Its ids mean nothing outside.
type run struct{ since, until int64 }

// stamp is when a line was written. One that stands for several lines reaches back to the oldest.
type stamp struct {
	Time  int64 `json:"time"`
	Reach int64 `json:"reach,omitempty"`
}

func (s stamp) with(other stamp) stamp {
	last := max(s.Time, other.Time)
	return stamp{last, last - min(s.Time-s.Reach, other.Time-other.Reach)}
}

func (r run) holds(s stamp) bool { return r.since <= s.Time && s.Time-s.Reach <= r.until }

// login is a connection from a line that names its account, or puts that in doubt, until the next such line.
type login struct {
	ID uint64 `json:"id"`
	stamp
	// User is empty if the account is not known.
	User string `json:"user,omitempty"`
	Host string `json:"host,omitempty"`
	// Presumed says that the login was not seen, so the account is only what the statements' lines say.
	Presumed bool `json:"presumed,omitempty"`
	// Unwatched says that the log has missed some of the connection's statements.
	Unwatched bool   `json:"unwatched,omitempty"`
	Ended     bool   `json:"-"`
	Earlier   *login `json:"earlier,omitempty"`
	depth     int
	// openings are queries that may have begun a transaction which is still open.
	openings []uint64
}

// claim is a line's word on who ran a query. One with no login only casts doubt.
type claim struct {
	login *login
	stamp
	earlier *claim
}

// ledger is what a connection log has said. Text in such a log can be made to look like a line of
// it, so no line replaces another: all that were written in a run must agree, or nobody is named.
type ledger struct {
	logins recent[*login]
	claims recent[*claim]
	// forgotten has the times of the logins that have been dropped, for each block of ids. So no flood of lines makes
	// one vanish.
	forgotten map[uint32]stamp
	doubts
	// added counts the entries ever made.
	added int
	// statements counts those that are not signed as the agent's.
	statements int
	sets       assignments
}

// doubts is what keeps a thread id from being believed.
type doubts struct {
	// Borrowed holds when a session last took each id for its own.
	Borrowed map[uint64]int64 `json:"borrowed,omitempty"`
	// Hiding holds the connections that may be using any id.
	Hiding map[uint64]bool `json:"hiding,omitempty"`
	// Blind is how far the log had come when the last of those had gone.
	Blind stream.Position `json:"blind,omitzero"`
	// Unwatched holds the connections of that kind that have run statements since.
	Unwatched map[uint64]unwatched `json:"unwatched,omitempty"`
}

func (l *ledger) enter(in login) *login {
	const deepest = 64
	in.Earlier = l.logins.get(in.ID)
	if earlier := in.Earlier; earlier != nil {
		in.Unwatched = in.Unwatched || earlier.Unwatched && !earlier.Ended && in.User == ""
		in.depth = earlier.depth + 1
		if in.depth > deepest {
			in.Earlier, in.depth = &login{ID: in.ID, stamp: earlier.withEarlier()}, 1
		}
	} else if times, found := l.forgotten[blockOf(in.ID)]; found && in.User != "" {
		in.Earlier, in.depth = &login{ID: in.ID, stamp: times}, 1
	}
	l.added++
	l.keep(&in)
	return &in
}

// withEarlier returns the times of a login, and of all before it.
func (l *login) withEarlier() stamp {
	times := l.stamp
	for in := l.Earlier; in != nil; in = in.Earlier {
		times = times.with(in.stamp)
	}
	return times
}

// blockOf makes blocks much smaller than a generation, so that a server is long past one when it is forgotten.
func blockOf(id uint64) uint32 { return uint32(id) >> 14 }

func (l *ledger) keep(in *login) {
	dropped := l.logins.old
	if !l.logins.put(in.ID, in) {
		return
	}
	if l.forgotten == nil {
		l.forgotten = map[uint32]stamp{}
	}
	for id, gone := range dropped {
		if l.logins.get(id) == nil {
			times := gone.withEarlier()
			if others, found := l.forgotten[blockOf(id)]; found {
				times = times.with(others)
			}
			l.forgotten[blockOf(id)] = times
		}
	}
}

// active returns the login that a connection's line belongs to, which is one of no account if there is none.
func (l *ledger) active(id uint64, time int64) *login {
	current := l.logins.get(id)
	if current == nil || current.Ended {
		return l.enter(login{ID: id, stamp: stamp{Time: time}, Unwatched: true})
	}
	l.keep(current)
	return current
}

func (l *ledger) claim(query uint64, by *login, time int64) {
	earlier := l.claims.get(query)
	if earlier != nil && earlier.login == by {
		return
	}
	l.added++
	if earlier != nil && earlier.earlier != nil && earlier.earlier.earlier != nil {
		all := &claim{stamp: earlier.stamp} // This bounds the chain.
		for c := earlier.earlier; c != nil; c = c.earlier {
			all.stamp = all.with(c.stamp)
		}
		earlier = all
	}
	if !l.claims.put(query, &claim{by, stamp{Time: time}, earlier}) {
		return
	}
	// A transaction can stay open while any number of queries pass.
	for open := range l.logins.values() {
		for _, query := range open.openings {
			kept := l.claims.old[query]
			if kept != nil && !open.Ended && l.claims.young[query] == nil && len(l.claims.young) < generation/2 {
				l.claims.young[query] = kept
			}
		}
	}
}

func (l *ledger) borrow(id uint64, by *login, time int64) {
	if _, known := l.Borrowed[id]; !known && len(l.Borrowed) >= generation {
		l.hide(by)
	} else if id != by.ID {
		if l.Borrowed == nil {
			l.Borrowed = map[uint64]int64{}
		}
		l.Borrowed[id] = max(l.Borrowed[id], time)
	}
}

func (l *ledger) hide(by *login) {
	if l.Hiding == nil {
		l.Hiding = map[uint64]bool{}
	}
	l.Hiding[by.ID] = true
}

// gap puts every open connection in doubt, as it may have changed its user unseen.
func (l *ledger) gap() {
	for _, open := range l.open() {
		open.Unwatched = true
		if open.User != "" {
			l.enter(login{ID: open.ID, stamp: open.stamp})
		}
	}
}

func (l *ledger) open() (open []*login) {
	for candidate := range l.logins.values() {
		if !candidate.Ended {
			open = append(open, candidate)
		}
	}
	return open
}

// behindConnection returns the one account that a connection had, or nil.
func (l *ledger) behindConnection(id uint64, r run) (found *login) {
	for in := l.logins.get(id); in != nil; in = in.Earlier {
		if !r.holds(in.stamp) {
			continue
		}
		if in.User == "" || found != nil && (found.User != in.User || found.Host != in.Host) {
			return nil
		}
		found = in
	}
	return found
}

// behindQuery returns the one login that ran a query, or nil, and whether any line spoke of it.
func (l *ledger) behindQuery(query uint64, r run) (found *login, claimed bool) {
	for c := l.claims.get(query); c != nil; c = c.earlier {
		if !r.holds(c.stamp) {
			continue
		}
		if c.login == nil || found != nil && found != c.login {
			return nil, true
		}
		found = c.login
	}
	return found, found != nil
}

// believes reports whether a thread id in the transaction at a position must be its writer's own.
func (d *doubts) believes(thread uint64, at stream.Position, r run) bool {
	// Only the last time is kept, so one in a later run counts too.
	return len(d.Hiding) == 0 && !at.Before(d.Blind) && d.Borrowed[thread] < max(r.since, 1)
}
