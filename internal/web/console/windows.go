package console

import (
	"cmp"
	"io"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// windowPages say whether tables have changed while a job was reading them.
type windowPages struct{ *visit }

func windowRoutes() []Route {
	return []Route{
		{"GET /windows", access.ListWindows, on(windowPages.list)},
		{"POST /windows", access.OpenWindow, on(windowPages.open)},
		{"POST /windows/{name}/close", access.CloseWindow, on(windowPages.close)},
		{"GET /windows/{name}/changes", access.ReadDuringWindow, on(windowPages.changes)},
	}
}

type windowsPage struct {
	Windows []api.Window
	Choices choices
}

func (v windowPages) list() error {
	list, err := v.mirror.Windows(v.ctx)
	v.problem = cmp.Or(v.problem, err)
	return render(v.visit, "windows", "Windows", windowsPage{list.Windows, v.choices()})
}

func (v windowPages) open() error {
	opened, err := v.mirror.OpenWindow(v.ctx,
		api.NewWindow{Name: v.typed("name"), Source: v.typed("source"), Tables: v.typedLines("tables")})
	notice := "The window " + opened.Name + " is open, from " + change.InEpoch(opened.FromEpoch, opened.From) + "."
	return v.conclude(err, v.list, "/windows", append([]string{notice}, opened.Warnings...)...)
}

type windowPage struct {
	api.ClosedWindow
	During, After firstRecords
}

// close shows the verdict. For a window that is closed already, it does no more.
func (v windowPages) close() (err error) {
	var p windowPage
	name := v.r.PathValue("name")
	if v.isReplaced(name) {
		err = refusal.Outdated.Errorf("nothing was done, as the window %s has been opened anew since", name)
		return v.conclude(err, v.list, "")
	}
	if p.ClosedWindow, err = v.mirror.CloseWindow(v.ctx, name); err == nil {
		err = v.mirror.WindowChanges(v.ctx, name, api.During, &p.During)
	}
	if err == nil && p.Again {
		err = v.mirror.WindowChanges(v.ctx, name, api.After, &p.After)
	}
	if err != nil {
		return v.conclude(err, v.list, "")
	}
	v.repeatable = true
	return render(v.visit, "window", "The window "+name, p)
}

// isReplaced reports whether the form was drawn for an earlier window of a name.
func (v windowPages) isReplaced(name string) bool {
	list, _ := v.mirror.Windows(v.ctx) // Closing fails for the same cause.
	return slices.ContainsFunc(list.Windows, func(w api.Window) bool {
		return w.Name == name && v.r.PostForm.Has("opened") && v.typed("opened") != w.Opened.Format(time.RFC3339Nano)
	})
}

func (v windowPages) changes() error {
	name, part := v.r.PathValue("name"), api.During
	if v.r.Form.Has("after") {
		part = api.After
	}
	return v.download(name+"-"+string(part)+".jsonl", api.ExportTypes["jsonl"], func(out io.Writer) error {
		printer, err := trail.NewPrinter("jsonl", out)
		if err != nil {
			return err
		}
		if err := v.mirror.WindowChanges(v.ctx, name, part, printer); err != nil {
			return err
		}
		return printer.Flush()
	})
}
