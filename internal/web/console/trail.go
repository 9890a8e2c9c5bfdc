package console

import (
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

// trailPages search the trail, and review and export what they find.
type trailPages struct{ *visit }

func trailRoutes() []Route {
	return []Route{
		{"GET /trail", access.SearchTrail, on(trailPages.trail)},
		{"GET /trail/changes", access.SearchTrail, on(trailPages.changes)},
		{"GET /trail/row", access.ReadRowHistory, on(trailPages.rowHistory)},
		{"GET /trail/export", page(access.Read, "export records"), on(trailPages.export)},
		{"GET /trail/report", access.MakeReport, on(trailPages.report)},
		{"GET /trail/evidence", access.MakeEvidence, on(trailPages.evidence)},
		{"POST /trail/review", access.ReviewTransaction, on(trailPages.review)},
	}
}

const (
	transactionsPerPage = 50
	changesPerPage      = 50
)

// seenHeader says how far a page that follows the trail has come.
const seenHeader = "Afterimage-Seen"

type trailPage struct {
	search
	Entries         []entry
	Next, Cursor    string
	Histogram       histogram
	Live            bool
	Arrivals        trail.Arrivals
	Choices         choices
	KnownProfiles   []string
	Operations      []change.Op
	ExportedFormats []string
}

// entry is a transaction in a list.
type entry struct {
	trail.Transaction
	change.Record // Its first.
	Anchor        string
	Subjects      []subject
	// Changes and Undo lead to all of it that matches, and to the SQL that reverses that.
	Changes, Undo string
	// Reviewable says that the caller may mark it as reviewed, and Undoable that it has changed or destroyed rows.
	Reviewable, Undoable bool
	Shown                []record
}

// subject is a table, with all that a transaction did to it.
type subject struct {
	Name string
	Ops  []change.Op
}

func (s search) entryOf(t trail.Transaction, links linker) entry {
	e := entry{Transaction: t, Record: t.Records[0], Shown: links.records(t.Records)}
	e.Undoable = e.IsRow() || links.harmOf(e.Record).Destroys()
	e.Anchor = "t-" + e.Source + "-" + t.ID + e.Time.Format("-150405.000000")
	for _, operation := range t.Operations {
		name := subjectOf(change.Record{Database: operation.Database, Table: operation.Table})
		i := slices.IndexFunc(e.Subjects, func(s subject) bool { return s.Name == name })
		if i < 0 {
			i, e.Subjects = len(e.Subjects), append(e.Subjects, subject{Name: name})
		}
		e.Subjects[i].Ops = append(e.Subjects[i].Ops, operation.Op)
	}
	if t.ID != "" {
		s.Since, s.Until = "", "" // The transaction says when.
		e.Changes, e.Undo = s.Link("/trail/changes", "source", e.Source, "transaction", t.ID), s.Link("/trail/undo",
			"source", e.Source, "transaction", t.ID)
	}
	return e
}

func subjectOf(r change.Record) string { return strings.TrimSuffix(r.Database+"."+r.Table, ".") }

func (v trailPages) trail() (err error) {
	if v.settle() {
		return nil
	}
	p := trailPage{
		Cursor: v.r.Form.Get("cursor"), Operations: change.Ops,
		ExportedFormats: []string{"csv", "xlsx", "jsonl", "html"},
	}
	p.Live = v.r.Form.Has("live") && !v.r.Form.Has("until") && p.Cursor == "" // Nothing new would come to those.
	v.offerChoices(&p)
	p.search, v.problem = v.search()
	p.back = v.r.URL.RequestURI()
	if v.problem == nil {
		v.problem = v.fill(&p)
	}
	return render(v.visit, "trail", "Trail", p)
}

func (v trailPages) offerChoices(p *trailPage) {
	p.Choices = v.choices()
	if v.caller.May(access.Audit) { // Or the refusal would go on the record.
		suggested, _ := v.mirror.Profiles(v.ctx) // A name can be typed.
		for _, profile := range suggested.Profiles {
			p.KnownProfiles = append(p.KnownProfiles, profile.Name)
		}
	}
	p.KnownProfiles = withGiven(p.KnownProfiles, v.r.Form["profile"])
	p.Operations = withGiven(p.Operations, trail.SplitOps(v.r.Form["op"]))
}

func (v trailPages) fill(p *trailPage) error {
	page, err := v.mirror.Transactions(v.ctx, p.Query, api.Paging{
		Cursor: p.Cursor, Size: transactionsPerPage, Follows: p.Live, Seen: v.r.Header.Get(seenHeader),
	})
	if err != nil {
		return err
	}
	for _, t := range page.Transactions {
		e := p.entryOf(t, linker{v.sql, p.back})
		e.Reviewable = v.caller.May(access.Audit)
		p.Entries = append(p.Entries, e)
		if t.ID != "" { // The changes of one transaction have one account.
			p.Coverage.Changes += int64(t.Count)
			if t.Records[0].Actor.Account != "" {
				p.Coverage.Attributed += int64(t.Count)
			}
		}
	}
	activity, err := v.mirror.Activity(v.ctx, p.Query)
	p.Next, p.Arrivals, p.Histogram = page.Next, page.Arrivals, p.draw(activity)
	return err
}

type changesPage struct {
	search
	Records      []record
	Next, Cursor string
}

func (v trailPages) changes() error {
	if v.settle() {
		return nil
	}
	return v.showChanges()
}

func (v trailPages) showChanges() (err error) {
	p := changesPage{Cursor: v.r.Form.Get("cursor")}
	if p.search, err = v.search(); err != nil {
		return err
	}
	if p.Transaction == "" {
		return v.redirect(p.Link("/trail"))
	}
	page, err := v.mirror.Records(v.ctx, p.Query, api.Paging{Cursor: p.Cursor, Size: changesPerPage})
	if err != nil {
		return err
	}
	for _, record := range page.Records {
		p.Coverage.Count(record)
	}
	p.Records, p.Next = linker{v.sql, p.back}.records(page.Records), page.Next
	return render(v.visit, "changes", "Transaction", p)
}
