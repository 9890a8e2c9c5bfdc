package console

import (
	"net/url"
	"slices"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// choices are what a form offers to someone who reads rows.
type choices struct {
	Sources, Tables []string
	// Readable has the status of each source whose rows the caller may see.
	Readable []api.SourceStatus
}

func (v *visit) choices() (c choices) {
	const mostTables = 500
	for _, status := range v.mirror.Status(v.ctx).Sources {
		if !v.caller.MayOn(access.Read, status.Name) {
			continue
		}
		c.Sources, c.Readable = append(c.Sources, status.Name), append(c.Readable, status)
		tables, _ := v.mirror.Tables(v.ctx, status.Name) // They are only suggestions.
		for _, table := range tables[:min(len(tables), mostTables-len(c.Tables))] {
			c.Tables = append(c.Tables, table.String())
		}
	}
	c.Tables = slices.Compact(slices.Sorted(slices.Values(c.Tables)))
	c.Sources = withGiven(c.Sources, filled(v.r.Form)["source"])
	return c
}

// withGiven keeps a choice that is gone or wrong, as the next search would otherwise drop its filter in silence.
func withGiven[T ~string](choices []T, given []string) []T {
	for _, name := range given {
		if !slices.Contains(choices, T(name)) {
			choices = append(slices.Clip(choices), T(name))
		}
	}
	return choices
}

// choice is the caller's sources, and the one that a page is about. That is nil if there are none.
type choice struct {
	Sources []api.SourceStatus
	Source  *api.SourceStatus
}

// choose takes the first source if none is named.
func (v *visit) choose(name string) (choice, error) {
	c := choice{Sources: v.mirror.Status(v.ctx).Sources}
	if i := slices.IndexFunc(c.Sources, func(s api.SourceStatus) bool { return name == "" || s.Name == name }); i >= 0 {
		c.Source = &c.Sources[i]
	} else if name != "" {
		return c, refusal.NotFound.Wrap(control.NoSource(name))
	}
	return c, nil
}

// source returns the status of the one in the path.
func (v *visit) source() (api.SourceStatus, error) {
	c, err := v.choose(v.r.PathValue("source"))
	if err != nil {
		return api.SourceStatus{}, err
	}
	return *c.Source, nil
}

// pageOf returns the address of one of a source's pages, for a standby if one is named.
func pageOf(source, name, target string) string {
	values := filled(url.Values{"target": {target}})
	if name == "" {
		values.Set("source", source)
		return address("/recovery", values)
	}
	return address("/recovery/"+url.PathEscape(source)+"/"+name, values)
}
