package console

import (
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
)

// histogram is an Activity in a box that is 100 high, and one wide for each step.
type histogram struct {
	Bars             []bar
	Total, Top       int64
	From, Middle, To time.Time
	Step, Wider      string
	CountedFrom      time.Time
}

type bar struct {
	X int
	// Since and Until bound its step, and Zoom leads there.
	Since, Until, Zoom, Label string
	Parts                     []part
}

type part struct {
	Class     string
	Y, Height float64
}

func (s search) draw(a trail.Activity) (h histogram) {
	if len(a.Bars) == 0 {
		return h
	}
	step := time.Duration(a.StepSeconds) * time.Second
	h.From = a.Bars[0].Time
	h.To = a.Bars[len(a.Bars)-1].Time.Add(step)
	h.Step = span(step.Seconds())
	h.CountedFrom = a.CountedFrom
	h.Middle = h.From.Add(h.To.Sub(h.From) / 2)
	for _, b := range a.Bars {
		h.Total, h.Top = h.Total+b.Total(), max(h.Top, b.Total())
	}
	for x, b := range a.Bars {
		drawn := bar{
			X: x, Since: b.Time.Format(time.RFC3339),
			Until: b.Time.Add(step - time.Microsecond).Format(time.RFC3339Nano),
			Label: b.Time.Format(time.DateTime) + ": " + plural(b.Total(), "change"),
		}
		y := 100.0
		for i, count := range []int64{b.Inserts, b.Updates, b.Deletes, b.Others} {
			if count > 0 {
				height := max(94*float64(count)/float64(h.Top), 1.5) // One change among millions is still seen.
				y -= height
				drawn.Parts, drawn.Zoom = append(drawn.Parts, part{
					[]string{"insert", "update", "delete", "other"}[i], y, height,
				}), s.Link("/trail", "since", drawn.Since, "until", drawn.Until)
			}
		}
		h.Bars = append(h.Bars, drawn)
	}
	if width, until := h.To.Sub(h.From), ""; s.Since+s.Until != "" {
		if end := h.To.Add(2 * width); end.Before(time.Now()) {
			until = end.Format(time.RFC3339)
		}
		h.Wider = s.Link("/trail", "since", h.From.Add(-2*width).Format(time.RFC3339), "until", until)
	}
	return h
}
