package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// schemaPages show the definitions of tables.
type schemaPages struct{ *visit }

func schemaRoutes() []Route {
	return []Route{
		{"GET /schema", page(access.Watch, "read table definitions"), on(schemaPages.schema)},
	}
}

// database is some tables of one.
type database struct {
	Name   string
	Tables []api.Table
}

// byDatabase groups tables by name, with the server's own last.
func byDatabase(tables []api.Table) (databases []database) {
	order := func(t api.Table) []string {
		return []string{strconv.FormatBool(t.Database == "mysql" || t.Database == "sys"), t.Database, t.Table}
	}
	slices.SortFunc(tables, func(a, b api.Table) int { return slices.Compare(order(a), order(b)) })
	tables = slices.CompactFunc(tables, func(a, b api.Table) bool { return a.TableName == b.TableName })
	for _, table := range tables {
		if len(databases) == 0 || databases[len(databases)-1].Name != table.Database {
			databases = append(databases, database{Name: table.Database})
		}
		last := &databases[len(databases)-1]
		last.Tables = append(last.Tables, table)
	}
	return databases
}

const versionsPerPage = 200

type schemaPage struct {
	choice
	Databases []database
	Table     string
	// Now is the newest version, and Versions are one page of them, newest first.
	Now      *api.Version
	Versions []version
	// Skipped counts those on earlier pages, and Older those on later ones.
	Skipped, Older int
}

// Filter names the table for a search.
func (p schemaPage) Filter() string { return trail.TableFor(p.Now.Name()) }

// Rows leads to those that the table has.
func (p schemaPage) Rows() string { return asOfLink(p.Source.Name, p.Filter(), nil, "") }

// RowsBefore leads to those that it had before it was dropped, or lost its name. It is empty for any other version.
func (p schemaPage) RowsBefore(v api.Version) string {
	end, err := stream.ParseTyped(v.Since)
	if !v.Dropped || v.Break || err != nil || end.Offset == 0 {
		return ""
	}
	// A version begins where its transaction ends, and one byte earlier that has not happened.
	at := change.InEpoch(v.SinceEpoch, end.At(end.Offset-1).Short())
	return asOfLink(p.Source.Name, trail.TableFor(v.Name()), nil, at)
}

// version is a definition, and how it differs from the one before.
type version struct {
	api.Version
	Lines   []line
	Changed bool
}

// line is one of a diff. Its Change is "added", "removed" or empty.
type line struct{ Change, Text string }

func linesOf(d api.Definition) (lines []string) {
	for _, c := range d.Columns {
		parts := []string{
			c.Name, c.Type, c.Charset, map[bool]string{true: "generated"}[c.Generated],
			map[bool]string{true: "invisible"}[c.Invisible],
		}
		lines = append(lines, strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " "))
	}
	if len(d.PrimaryKey) > 0 {
		lines = append(lines, "PRIMARY KEY ("+strings.Join(d.PrimaryKey, ", ")+")")
	}
	return lines
}

func diff(before, after []string) (lines []line) {
	add := func(change string, texts []string) {
		for _, text := range texts {
			lines = append(lines, line{change, text})
		}
	}
	done := 0
	for _, d := range lcs.DiffLines(before, after) {
		add("", before[done:d.Start])
		add("removed", before[d.Start:d.End])
		add("added", after[d.ReplStart:d.ReplEnd])
		done = d.End
	}
	add("", before[done:])
	return lines
}

func (v schemaPages) schema() (err error) {
	p := schemaPage{Table: v.r.Form.Get("table")}
	if p.choice, err = v.choose(v.r.Form.Get("source")); err != nil {
		return err
	}
	if p.Source != nil {
		v.problem = v.describe(&p)
	}
	return render(v.visit, "schema", "Schema", p)
}

func (v schemaPages) describe(p *schemaPage) error {
	tables, err := v.mirror.Tables(v.ctx, p.Source.Name)
	p.Databases = byDatabase(tables)
	if err != nil || len(tables) == 0 {
		return err
	}
	if p.Table == "" {
		p.Table = tables[0].String()
	}
	versions, err := v.mirror.Versions(v.ctx, p.Source.Name, p.Table)
	if err != nil || len(versions) == 0 {
		return err
	}
	skipped, _ := strconv.Atoi(v.r.Form.Get("skip")) // Anything else is the first page.
	p.Now, p.Table, p.Skipped = &versions[0], versions[0].Name().String(), min(max(skipped, 0), len(versions)-1)
	end := min(p.Skipped+versionsPerPage, len(versions))
	for i := p.Skipped; i < end; i++ {
		before, after := linesOf(predecessor(versions[i], versions[i+1:])), linesOf(versions[i].Definition)
		p.Versions = append(p.Versions, version{versions[i], diff(before, after), !slices.Equal(before, after)})
	}
	p.Older = len(versions) - end
	return nil
}

// predecessor returns the definition that a version replaced: that under its own name, or else under its former one.
func predecessor(v api.Version, older []api.Version) api.Definition {
	for _, name := range []change.TableName{v.Name(), cmp.Or(v.RenamedFrom, v.Name())} {
		i := slices.IndexFunc(older, func(o api.Version) bool {
			return o.Name() == name && !o.Break && (o.Since != v.Since || o.SinceEpoch != v.SinceEpoch)
		})
		if i >= 0 && !older[i].Dropped {
			return older[i].Definition
		}
	}
	return api.Definition{}
}
