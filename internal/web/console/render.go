package console

import (
	"bytes"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/export"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// refreshHeader marks the requests with which the script keeps a page up to date.
const refreshHeader = "Afterimage-Refresh"

// frame is what the layout needs.
type frame struct {
	Caller                access.Caller
	Title, Section, Theme string
	path                  string
	Problem               string
	Notices               []string
	// Form is what was sent, for a form that is shown again.
	Form url.Values
	// SSOOnly says that passwords are turned off.
	SSOOnly bool
}

// May is for templates.
func (f frame) May(right access.Right) bool { return f.Caller.May(right) }

// Reads reports whether the caller may see a source's rows.
func (f frame) Reads(source string) bool { return f.Caller.MayOn(access.Read, source) }

// tab is one of a source's pages.
type tab struct {
	anchor
	Current bool
}

// Tabs lists those of a source's pages that the caller may see.
func (f frame) Tabs(source string) []tab {
	tabs := []tab{{anchor{"State", pageOf(source, "", "")}, f.path == "/recovery"}}
	add := func(text string, may bool) {
		if address := pageOf(source, strings.ToLower(text), ""); may {
			tabs = append(tabs, tab{anchor{text, address}, strings.HasPrefix(f.path, address)})
		}
	}
	add("Standbys", true)
	add("Protection", true)
	add("Restore", f.Caller.MayOn(access.Copy, source))
	add("Orphans", f.Reads(source))
	add("Settings", true)
	return tabs
}

type view[T any] struct {
	frame
	Data T
}

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(export.Words).Funcs(template.FuncMap{
		"clip": clip, "sentence": sentence, "prose": prose, "link": link, "join": strings.Join, "orBlank": orBlank,
		"bytes": func(n int64) string { return humanize.Bytes(uint64(n)) }, "count": humanize.Comma,
		"int64": func(n int) int64 { return int64(n) },
		"span":  span, "ago": ago, "time": func(t time.Time) string { return t.UTC().Format(time.DateTime) },
		"exact": func(t time.Time) string { return t.Format(time.RFC3339Nano) }, "plus": func(a, b int) int {
			return a + b
		},
		"words": func(state api.State) string { return strings.ReplaceAll(string(state), "_", " ") }, "tone": tone,
		"plural": plural, "pageOf": pageOf, "subject": subjectOf, "inEpoch": change.InEpoch,
	}).ParseFS(files, "templates/*.html"))
})

func render[T any](v *visit, name, title string, data T) error {
	f, status := frame{Caller: v.caller, Title: title, path: v.r.URL.Path, SSOOnly: v.gate.SSOOnly}, http.StatusOK
	f.Form = v.r.Form
	if v.session != nil {
		f.Form = v.session.secrets.conceal(v.r.Form)
	}
	f.Section, _, _ = strings.Cut(strings.TrimPrefix(v.r.URL.Path, "/"), "/")
	if theme, err := v.r.Cookie("afterimage_theme"); err == nil {
		f.Theme = theme.Value
	}
	if v.problem != nil {
		f.Problem, status = v.caller.Discreet(v.problem.Error()), api.StatusOf(v.problem)
	}
	if v.session != nil && v.r.Header.Get(refreshHeader) == "" {
		if notices := v.session.notices.Swap(nil); notices != nil {
			f.Notices = *notices
		}
	}
	var page bytes.Buffer
	if err := templates().ExecuteTemplate(&page, name, view[T]{f, data}); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = v.w.Write(stampForms(page.Bytes(), v.stamp())) // The browser has gone, and there is no one to tell.
	return nil
}

// link makes an address from a path, and pairs of a parameter and its value.
func link(path string, pairs ...string) string {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		values.Add(pairs[i], pairs[i+1])
	}
	return address(path, values)
}

func address(path string, values url.Values) string {
	return strings.TrimSuffix(path+"?"+values.Encode(), "?")
}

// plural words a count of something whose plural ends in s.
func plural(count int64, noun string) string {
	return humanize.Comma(count) + " " + english.PluralWord(int(count), noun, "")
}

func orBlank(values []string) []string {
	if len(values) == 0 {
		return []string{""}
	}
	return values
}

// clip keeps a page small. Exports have the whole text.
func clip(longest int, text string) string {
	if len(text) <= longest {
		return text
	}
	return fmt.Sprintf("%s… (%s in all)", strings.ToValidUTF8(text[:longest], ""), humanize.Bytes(uint64(len(text))))
}

// span words some seconds roughly.
func span(seconds float64) string {
	switch {
	case seconds == 0:
		return "0 s"
	case seconds < 1:
		return fmt.Sprintf("%.0f ms", seconds*1000)
	case seconds < 10:
		return strings.Replace(fmt.Sprintf("%.1f s", seconds), ".0", "", 1)
	case seconds < 120:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*3600:
		return fmt.Sprintf("%.0f min", seconds/60)
	case seconds < 48*3600:
		return fmt.Sprintf("%.0f h", seconds/3600)
	}
	return fmt.Sprintf("%.0f days", seconds/86400)
}

func ago(t time.Time) string {
	if time.Since(t) < time.Minute {
		return "just now"
	}
	return span(time.Since(t).Seconds()) + " ago"
}

func tone(state api.State) string {
	switch state {
	case api.Streaming:
		return "good"
	case api.Stopped, api.SourceDown, api.StandbyDown:
		return "bad"
	case api.Snapshotting, api.Loading, api.FailingOver:
		return "busy"
	}
	return "warn"
}
