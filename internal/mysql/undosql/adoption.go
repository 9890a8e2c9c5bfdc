package undosql

import (
	"fmt"
	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/mysql/rowvalue"
	"slices"

	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/past"
)

// waiting is what a statement has logged with foreign keys off since its last other row. A server that logs cascades
// puts all of a row's descendants just before it, so a wanted row adopts them, whatever the filters say.
type waiting struct {
	// events are those with rows that are not wanted.
	events    []waitingEvent
	anyWanted bool
}

type waitingEvent struct {
	first place
	table change.TableName
	op    change.Op
	rows  int
}

func (w *waiting) add(r change.Record, at place, wanted bool) {
	switch last := len(w.events) - 1; {
	case wanted:
		w.anyWanted = true
	case last >= 0 && w.events[last].first.event == at.event:
		w.events[last].rows++
	default:
		w.events = append(w.events, waitingEvent{at, tableOf(r), r.Op, 1})
	}
}

func (p place) eventKey() []byte { return place{p.transaction, p.event, 0}.key(0) }

// cascadesToItself is true of a table whose events may hold a row together with its children.
func (p *Plan) cascadesToItself(table change.TableName) bool {
	return slices.Contains(p.below(table, func(k engine.ForeignKey) bool {
		return k.OnDelete != engine.Restrict || k.OnUpdate != engine.Restrict
	}), table)
}

// below returns the tables that some of the foreign keys lead to, to any depth.
func (p *Plan) below(table change.TableName, leads func(engine.ForeignKey) bool) []change.TableName {
	found := []change.TableName{table}
	for i := 0; i < len(found); i++ {
		for _, child := range p.present.Children(found[i], p.end) {
			if leads(child.Key) && !slices.Contains(found[1:], child.Name) {
				found = append(found, child.Name)
			}
		}
	}
	return found[1:]
}

// settle gives the waiting rows to the one that follows them.
func (p *Plan) settle(r change.Record, at place, wanted bool) {
	s, w := &p.statement, p.statement.waiting
	if s.waiting = (waiting{}); w.events == nil {
		return
	}
	certain := r.Op != change.Insert && !p.cascadesToItself(tableOf(r))
	// A key that has moved cascades back by itself, also to the children that it has got since.
	lost := p.below(tableOf(r), func(k engine.ForeignKey) bool {
		return r.Op == change.Delete && k.OnDelete != engine.Restrict || k.OnUpdate == engine.SetNull
	})
	for _, event := range w.events {
		if wanted && certain && slices.Contains(lost, event.table) {
			p.adopted.Set(event.first.eventKey(), pack.String(nil, string(at.key(loggedRow))))
			p.needs.adopted[p.table(event.table).name] += event.rows
			s.adopts = true
			s.want(event.table, event.op, event.first)
			continue
		}
		s.missed[event.table] = true
		if wanted || w.anyWanted || !certain {
			s.unplaced[event.table] = true
		}
	}
}

// adopter returns the entry of the wanted row that a logged change is a cascade of, or nil.
func (f *follower) adopter(c *past.Change) *entry {
	if c.Cause != nil || f.unadopted[c.Name] == 0 {
		return nil
	}
	key := f.adopted.Get(placeOf(c).eventKey())
	if key == nil {
		return nil
	}
	if in := f.entries.Get([]byte(key.Text())); in != nil {
		return f.readEntry(in)
	}
	return nil
}

func (f *follower) adopt(c *past.Change, parent *entry) error {
	e, err := f.childOf(c, parent)
	if e != nil {
		f.unadopted[c.Name]--
		e.flags |= keysWereOff | cascadesLogged | inCascade | adopted
		f.keep(placeOf(c), loggedRow, *e)
		f.noteWanted(e)
	}
	return err
}

func (f *follower) warnOfUnadopted(*past.State) error {
	for _, t := range f.sorted {
		if f.unadopted[t.name] > 0 {
			f.warnings.add(undo.Cascades, fmt.Sprintf("some rows of %s that a cascade has changed cannot be read, "+
				"and are not restored", t.name))
		}
	}
	return nil
}

// mendLoop is for a row that may be its own descendant. Its delete is logged with the image from before its cascade,
// even if that has updated or deleted it. It reports whether the entry is still a change.
func (p *Plan) mendLoop(e *entry) bool {
	s := &p.statement
	if e.shape.identity == nil || !p.cascadesToItself(e.shape.table.name) {
		return true
	}
	keyOf := func(row rowvalue.Row) []byte {
		return append(place{s.first.transaction, s.number, 0}.key(0), e.shape.keyOf(row)...)
	}
	if e.after != nil {
		p.looped.Set(keyOf(e.after), e.after.Append(nil))
		return true
	}
	key := keyOf(e.before)
	if in := p.looped.Get(key); in != nil {
		e.before = rowvalue.Read(in, nil)
	}
	p.looped.Set(key, rowvalue.Row(nil).Append(nil))
	return len(e.before) > 0
}
