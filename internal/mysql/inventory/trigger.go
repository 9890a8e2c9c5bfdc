package inventory

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Trigger is the parts of a CREATE TRIGGER, as they were written.
type Trigger struct {
	// Definer is the whole clause, and Timing is all between the name and ON.
	Definer, Timing, Body string
	Before                bool
	Events                sqltext.Events
}

// addTrigger takes a cursor after its name.
func (i *Inventory) addTrigger(o *Object, p sqltext.Parser) {
	d, trigger := o.Definitions[0], &Trigger{Before: p.Is("BEFORE")}
	_, trigger.Events, _ = sqltext.ReadTrigger(d.Text, d.Dialect, "")
	if definer := d.parser(); definer.SkipTo("DEFINER", "TRIGGER") {
		start := definer
		definer.SkipTo("TRIGGER")
		trigger.Definer = definer.Since(start)
	}
	start := p
	p.SkipTo("ON")
	trigger.Timing = p.Since(start)
	p.Next()
	on, _ := p.TableName(o.Name.Database)
	p.Accept("FOR", "EACH", "ROW")
	i.dropTrigger(o.Name)
	t := i.Table(i.stored(on))
	place := len(t.Triggers)
	if follows := p.Is("FOLLOWS"); p.AcceptAny("FOLLOWS", "PRECEDES") {
		other, _ := p.Value()
		place = max(slices.IndexFunc(t.Triggers, func(o *Object) bool { return o.Name.Table == other }), 0)
		if follows {
			place = min(place+1, len(t.Triggers))
		}
	}
	// An executable comment may end after it, as in a dump.
	body, end := p, p.Start
	for ; p.Kind != sqltext.End; p.Next() {
		if !p.Is(";") {
			end = p.Start + len(p.Text)
		}
	}
	trigger.Body = d.Text[body.Start:end]
	o.Trigger, t.Triggers, i.triggers[o.Name] = trigger, slices.Insert(t.Triggers, place, o), t
}

func (i *Inventory) dropTrigger(name change.TableName) {
	if t := i.triggers[name]; t != nil {
		t.Triggers = slices.DeleteFunc(t.Triggers, func(o *Object) bool { return o.Name == name })
		delete(i.triggers, name)
	}
}

// Assigns reports whether a trigger may set a column of the row that fires it.
func (o *Object) Assigns(column string) bool {
	for p := sqltext.NewParser(o.Trigger.Body, o.Definitions[0].Dialect); p.Kind != sqltext.End; {
		if !p.AcceptAny("SET", ",") {
			p.Next()
			continue
		}
		name, _ := p.TableName("")
		if strings.EqualFold(name.Database, "NEW") && strings.EqualFold(name.Table, column) && p.IsAny("=", ":") {
			return true
		}
	}
	return false
}
