package inventory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

// Database is one that is in the snapshot, or was created since.
type Database struct {
	Name string
	// Objects are the routines, views and events that were dropped with it, in an order in which they can be made.
	Objects []*Object

	create Definition
	// defaults are the options that give its character set and collation. Unsaid marks those that create lacks.
	defaults string
	unsaid   bool
}

// Definitions returns the statement that makes it as it was. MySQL cannot prepare an ALTER DATABASE.
func (d *Database) Definitions() []Definition {
	definition := d.create
	if !d.unsaid || d.defaults == "" {
		return []Definition{definition}
	}
	p := definition.parser()
	p.DatabaseName(p.Head(), "")
	definition.Text = "CREATE DATABASE " + sqltext.QuoteName(d.Name) + " " + d.defaults
	for !p.Done() {
		start := p
		if !p.AcceptAny("ENCRYPTION", "COMMENT") {
			p.Skip()
			continue
		}
		p.Accept("=")
		p.Skip()
		definition.Text += " " + p.Since(start)
	}
	return []Definition{definition}
}

// readDefaults returns the options on character set and collation among those that follow.
func readDefaults(p sqltext.Parser) string {
	var options []string
	for !p.Done() && !p.Is("PARTITION") {
		option := "CHARSET"
		switch {
		case p.Accept("COLLATE"):
			option = "COLLATE"
		case !p.Accept("CHARSET") && !p.Accept("CHARACTER", "SET") && !p.Accept("CHAR", "SET"):
			p.Skip()
			continue
		}
		p.Accept("=")
		if name, _ := p.Value(); !strings.EqualFold(name, "default") {
			options = append(options, option+" = "+sqltext.QuoteName(name))
		}
	}
	return strings.Join(options, " ")
}

func (a *application) database() {
	name := a.storedDatabase(a.p.DatabaseName(a.head, a.Definition.Database))
	old, given := a.databases[name], readDefaults(a.p)
	switch verb := a.head.Verb; {
	case a.Logged.Failed:
		for _, t := range a.tablesIn(name) {
			a.spoil(t, "a "+verb+" DATABASE failed part of the way through")
		}
		return
	case verb == "ALTER" && old != nil && given != "":
		old.defaults, old.unsaid = given, true
	case verb == "DROP", a.head.OrReplace:
		a.dropDatabase(name)
	}
	if a.head.Verb == "CREATE" && (!a.head.Conditional || old == nil && a.whole) {
		d := &Database{Name: name, create: a.Definition, defaults: given, unsaid: given == ""}
		d.create.Text = "CREATE DATABASE " + sqltext.QuoteName(name) + " " + rest(a.p)
		if d.unsaid && a.Logged.ServerCollation != "" {
			d.defaults = "COLLATE = " + a.Logged.ServerCollation
		}
		a.databases[name] = d
	}
}

func (i *Inventory) tablesIn(database string) []*Table {
	return slices.DeleteFunc(i.Tables(), func(t *Table) bool { return t.Name.Database != database })
}

func (a *application) dropDatabase(name string) {
	for _, t := range a.tablesIn(name) {
		a.drop(t)
	}
	d := cmp.Or(a.databases[name], &Database{})
	for key, o := range a.objects {
		if o.Name.Database == name {
			d.Objects = append(d.Objects, o)
			delete(a.objects, key)
		}
	}
	d.Objects = inOrder(d.Objects)
	if a.databases[name] != nil {
		a.effects = append(a.effects, Effect{Kind: DatabaseDropped, Database: d})
	}
	delete(a.databases, name)
}
