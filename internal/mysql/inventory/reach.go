package inventory

import (
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Writes are the tables that something may change, and how.
type Writes map[change.TableName]sqltext.Events

// Reach follows a program through the views, triggers and routines that it uses. It errs on the side of too much.
func (i *Inventory) Reach(program *sqltext.Program) Writes {
	r := reach{Inventory: i, writes: Writes{}, entered: map[*Object]bool{}}
	r.run(program)
	return r.writes
}

type reach struct {
	*Inventory
	writes  Writes
	entered map[*Object]bool
}

func (r reach) enter(o *Object) {
	if o != nil && !r.entered[o] {
		r.entered[o] = true
		r.run(o.Program())
	}
}

func (r reach) run(program *sqltext.Program) {
	for _, call := range program.Calls {
		call.Database = r.storedDatabase(call.Database)
		for _, kind := range []string{"FUNCTION", "PROCEDURE", "PACKAGE BODY"} {
			r.enter(r.objects[keyOf(kind, call)])
		}
	}
	for _, step := range program.Steps {
		for _, name := range step.Tables {
			r.enter(r.objects[keyOf("VIEW", r.stored(name))])
		}
		for _, name := range step.Written {
			r.write(r.stored(name), step.Events)
		}
	}
}

func (r reach) write(name change.TableName, events sqltext.Events) {
	if old, seen := r.writes[name]; seen && old|events == old {
		return
	}
	r.writes[name] |= events
	if view := r.objects[keyOf("VIEW", name)]; view != nil {
		for _, step := range view.Program().Steps {
			for _, below := range step.Tables {
				r.write(r.stored(below), events)
			}
		}
	}
	if t := r.tables[name]; t != nil {
		for _, trigger := range t.Triggers {
			if trigger.Trigger.Events&events != 0 {
				r.enter(trigger)
			}
		}
	}
}
