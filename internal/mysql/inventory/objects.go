package inventory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Object is a trigger, view, routine or event.
type Object struct {
	// Kind is the word that DROP takes.
	Kind string
	Name change.TableName
	// Definitions are its CREATE, and each ALTER since.
	Definitions []Definition
	// Sound is false if those would not make it as it was.
	Sound bool
	// Trigger is set for one.
	Trigger *Trigger

	number  int
	program *sqltext.Program
}

type objectKey struct {
	kind string
	name change.TableName
}

func keyOf(kind string, name change.TableName) objectKey {
	if kind != "VIEW" {
		name.Table = strings.ToLower(name.Table)
	}
	return objectKey{kind, name}
}

// Has reports whether there is an object of the same kind and name.
func (i *Inventory) Has(o *Object) bool {
	if o.Trigger != nil {
		return i.triggers[o.Name] != nil
	}
	return i.objects[keyOf(o.Kind, o.Name)] != nil
}

// readObjectName consumes the head of a statement, and the name after it.
func (i *Inventory) readObjectName(p *sqltext.Parser, database string) (kind string, name change.TableName) {
	start := *p
	kind = p.Head().Object
	if kind == "PACKAGE" && strings.Contains(strings.ToUpper(p.Since(start)), "PACKAGE BODY") {
		kind += " BODY"
	}
	name, _ = p.TableName(database)
	if kind == "VIEW" {
		return kind, i.stored(name)
	}
	name.Database = i.storedDatabase(name.Database)
	return kind, name
}

func (i *Inventory) createObject(d Definition, database string) *Object {
	p := d.parser()
	i.made++
	o := &Object{Definitions: []Definition{d}, Sound: !d.Spoiled, number: i.made}
	o.Kind, o.Name = i.readObjectName(&p, database)
	if o.Kind == "TRIGGER" {
		i.addTrigger(o, p)
	} else {
		i.objects[keyOf(o.Kind, o.Name)] = o
	}
	return o
}

func (a *application) object() {
	if !slices.Contains([]string{"TRIGGER", "VIEW", "PROCEDURE", "FUNCTION", "PACKAGE", "EVENT"}, a.head.Object) {
		return
	}
	d, p := a.Definition, a.Definition.parser()
	database := cmp.Or(a.summary.Database, d.Database)
	kind, name := a.readObjectName(&p, database)
	old := a.objects[keyOf(kind, name)]
	switch verb := a.head.Verb; {
	case a.Logged.Failed, verb == "CREATE" && a.head.Conditional && (old != nil || a.triggers[name] != nil):
	case verb == "CREATE":
		a.createObject(d, database)
	case verb == "ALTER" && old != nil:
		old.Definitions, old.program = append(old.Definitions, d), nil
		old.Sound = old.Sound && !d.Spoiled && (kind != "EVENT" || !p.SkipTo("RENAME"))
	case verb == "DROP" && kind == "TRIGGER":
		a.dropTrigger(name)
	case verb == "DROP" && kind == "VIEW":
		for _, view := range a.summary.Tables {
			delete(a.objects, keyOf(kind, view))
		}
	case verb == "DROP":
		delete(a.objects, keyOf(kind, name))
	}
}

func (a *application) renameView(view *Object, to change.TableName) {
	rename := Definition{Text: "RENAME TABLE " + Qualified(view.Name) + " TO " + Qualified(to)}
	delete(a.objects, keyOf(view.Kind, view.Name))
	view.Name, view.Definitions = to, append(view.Definitions, rename)
	a.objects[keyOf(view.Kind, to)] = view
}

// Program returns what it may do.
func (o *Object) Program() *sqltext.Program {
	if o.program == nil {
		o.program = &sqltext.Program{}
		for _, d := range o.Definitions {
			text, database := d.Text, o.Name.Database
			if o.Trigger != nil {
				text = o.Trigger.Body
			} else if o.Kind == "VIEW" {
				database = cmp.Or(d.Database, database)
			}
			part := sqltext.ReadProgram(text, d.Dialect, database)
			o.program.Steps = append(o.program.Steps, part.Steps...)
			o.program.Calls = append(o.program.Calls, part.Calls...)
		}
	}
	return o.program
}

// inOrder puts routines first, and each view after those that it reads.
func inOrder(objects []*Object) (ordered []*Object) {
	slices.SortFunc(objects, func(a, b *Object) int { return cmp.Compare(a.number, b.number) })
	placed := map[*Object]bool{}
	var place func(o *Object)
	place = func(o *Object) {
		if placed[o] {
			return
		}
		placed[o] = true
		for _, other := range objects {
			reads := func(s sqltext.Step) bool { return slices.Contains(s.Tables, other.Name) }
			if o.Kind == "VIEW" && (other.Kind != "VIEW" || slices.ContainsFunc(o.Program().Steps, reads)) {
				place(other)
			}
		}
		ordered = append(ordered, o)
	}
	for _, o := range objects {
		place(o)
	}
	return ordered
}
