package access

import (
	"slices"
	"time"
)

// Grant lets an operator read and recover rows for a while.
type Grant struct {
	ID string `json:"id"`
	// Sources limits it. Without any, it is all of them.
	Sources []string  `json:"sources,omitempty"`
	Reason  string    `json:"reason"`
	By      string    `json:"by"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"`
}

// These stand where a source's name does, and are no source's.
const (
	anySource  = ""
	allSources = "*"
)

// Covers reports whether it is for a source.
func (g Grant) Covers(source string) bool {
	return len(g.Sources) == 0 || source == anySource || slices.Contains(g.Sources, source)
}

// Grants are one operator's, oldest first. They add up.
type Grants []Grant

// At returns a copy with those that have not expired by some time.
func (all Grants) At(now time.Time) Grants {
	return slices.DeleteFunc(slices.Clone(all), func(g Grant) bool { return !now.Before(g.Until) })
}

// until returns when the last one for a source expires, or zero.
func (all Grants) until(source string) (last time.Time) {
	for _, g := range all {
		if g.Covers(source) && g.Until.After(last) {
			last = g.Until
		}
	}
	return last
}

func (all Grants) open(source string) bool { return time.Now().Before(all.until(source)) }

// sources returns those that are open now, or allSources alone.
func (all Grants) sources() (names []string) {
	if all.open(allSources) {
		return []string{allSources}
	}
	for _, g := range all.At(time.Now()) {
		names = append(names, g.Sources...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// NeedsGrant reports whether the user reads rows only under one.
func (u User) NeedsGrant() bool { return u.Role == Operator }

// MayGrant reports whether the user may give a grant, or end it: they read all of its sources themselves.
func (u User) MayGrant(g Grant) bool {
	beyond := func(source string) bool { return !slices.Contains(u.Sources, source) }
	return slices.Contains(Audit.Holders(), u.Role) &&
		(len(u.Sources) == 0 || len(g.Sources) > 0 && !slices.ContainsFunc(g.Sources, beyond))
}
