package erasure

import (
	"math"
	"slices"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// step is a change of a row in one of the target's tables. Its number counts the records of the log.
type step struct {
	number        int
	at            stream.Position
	before, after rowKey
}

// past is a position after a step's transaction has begun, and before the next does.
func (s step) past() stream.Position { return s.at.At(s.at.Offset + 1) }

const forever = math.MaxInt

// life is the steps, from first to last, in which the row had one key.
type life struct {
	key         rowKey
	first, last int
	archive.Stretch
	// asked says that the key is the one that was asked for, whichever row had it.
	asked bool
	// unsure says that it is still being found out where it began, and cameFrom is the step that seems to be so.
	unsure   bool
	cameFrom step
}

// lives follows a row through the changes of its key. One reading of the log finds all later keys, and one earlier.
type lives struct {
	until stream.Position
	all   []*life
	byKey map[rowKey][]*life
	// earlier are the lives that the next reading has to find the beginning of.
	earlier []*life
}

func (l *lives) add(one *life) {
	l.all, l.byKey[one.key] = append(l.all, one), append(l.byKey[one.key], one)
}

// ask adds a spelling of the key that was asked for.
func (l *lives) ask(key rowKey) {
	if !l.wasAsked(key) {
		l.add(&life{key: key, last: forever, Stretch: archive.Stretch{To: l.until}, asked: true})
	}
}

func (l *lives) wasAsked(key rowKey) bool {
	return slices.ContainsFunc(l.byKey[key], func(one *life) bool { return one.asked })
}

// at returns the life that has a key in a step, or nil.
func (l *lives) at(key rowKey, number int) *life {
	for _, one := range l.byKey[key] {
		if !one.unsure && one.first <= number && number <= one.last {
			return one
		}
	}
	return nil
}

func (l *lives) has(s step) bool {
	return l.at(s.before, s.number) != nil || l.at(s.after, s.number) != nil
}

// follow takes the next step of a reading.
func (l *lives) follow(s step) {
	if s.before == s.after {
		return
	}
	l.narrow(s)
	left, came := l.at(s.before, s.number), l.at(s.after, s.number)
	if came != nil && !came.asked && came.first < s.number { // It is another row, so this one had gone unrecorded.
		came.last, came.To, came = s.number-1, s.at, nil
	}
	if left != nil && !left.asked {
		left.last, left.To = s.number, s.past()
	}
	switch {
	case left != nil && came == nil && s.after != "":
		l.add(&life{key: s.after, first: s.number, last: forever, Stretch: archive.Stretch{From: s.at, To: l.until}})
	case came != nil && came.asked && left == nil && s.before != "":
		l.goBack(s)
	}
}

// goBack has the next reading find since when the row had the key that a step took from it.
func (l *lives) goBack(s step) {
	known := func(one *life) bool { return one.key == s.before && one.last == s.number }
	if !slices.ContainsFunc(l.byKey[s.before], known) && !slices.ContainsFunc(l.earlier, known) {
		l.earlier = append(l.earlier,
			&life{key: s.before, last: s.number, Stretch: archive.Stretch{To: s.past()}, unsure: true})
	}
}

// narrow moves the beginning of an unsure life to each step in which its key went to a row, or left one.
func (l *lives) narrow(s step) {
	for _, one := range l.byKey[s.before] {
		if one.unsure && s.number < one.last {
			one.first, one.From, one.cameFrom = s.number+1, s.past(), step{}
		}
	}
	for _, one := range l.byKey[s.after] {
		if one.unsure && s.number < one.last {
			one.first, one.From, one.cameFrom = s.number, s.at, s
		}
	}
}

// settle ends a reading, and reports whether that has had all lives from its start.
func (l *lives) settle() (complete bool) {
	complete = true
	for _, one := range l.all {
		if !one.unsure {
			continue
		}
		one.unsure, complete = false, false
		if from := one.cameFrom; from.before != "" && l.at(from.before, from.number) == nil {
			l.goBack(from)
		}
	}
	for _, one := range l.earlier {
		l.add(one)
	}
	complete, l.earlier = complete && l.earlier == nil, nil
	return complete
}

// merged returns a row as a change has left it.
func merged(row change.Row, r *change.Record) change.Row {
	row = slices.Clone(row)
	if r.Op == change.Insert || len(r.Before) > len(r.Key) && len(r.Before) == len(r.After) {
		row = nil
	}
	for _, field := range slices.Concat(r.Before, r.After) {
		if i := slices.IndexFunc(row, func(old change.Field) bool { return old.Name == field.Name }); i >= 0 {
			row[i] = field
		} else {
			row = append(row, field)
		}
	}
	return row
}
