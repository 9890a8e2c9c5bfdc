package evidence

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/audit/export"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

// These bound a list in the summary, and a statement in it. The files have all.
const (
	mostRows      = 200
	longestQuoted = 300
)

// summary gathers the page for a person, while the files are written.
type summary struct {
	*Pack
	report trail.Report
	// last has the transaction that was counted last, by source.
	last                                         map[string]string
	reviewed, unreviewed, accountChanges, checks list
	failedChecks                                 int
}

// list is a table that keeps its first rows, and counts all.
type list struct {
	export.Part
	count int
}

func newList(title string, headings ...string) list {
	return list{Part: export.Part{Title: title, Headings: headings}}
}

func (l *list) add(texts ...string) {
	if l.count++; l.count <= mostRows {
		l.AddRow(texts...)
	}
}

// part says how many there are, and in which file.
func (l *list) part(file string) export.Part {
	text := fmt.Sprintf("%d in all, in %s.", l.count, file)
	if l.count == 0 {
		text = "None."
	} else if l.count > mostRows {
		text += fmt.Sprintf(" These are the first %d.", mostRows)
	}
	part := l.Part
	part.Paragraphs = append([]string{text}, part.Paragraphs...)
	return part
}

func newSummary(p *Pack) *summary {
	return &summary{
		Pack: p, last: map[string]string{},
		reviewed:       newList("Reviewed transactions", "time", "source", "position", "account", "review"),
		unreviewed:     newList("Unreviewed transactions", "time", "source", "position", "account", "first change"),
		accountChanges: newList("Changes of accounts and grants", "time", "source", "position", "account", "change"),
		checks:         newList("Verifications, drills and copies", "time", "source", "check", "result", "finding"),
	}
}

// writeChanges counts them on their way.
func (s *summary) writeChanges(out io.Writer) (err error) {
	s.report, err = trail.Tally(func(yield func(change.Record, error) bool) {
		more := true
		err := writeRecords("jsonl", func(write func(change.Record, error) bool) {
			for record, err := range s.Changes {
				if !more || !write(record, err) {
					return
				}
			}
		}, out, func(record change.Record) {
			if record.Op != change.Admin {
				s.noteChange(record)
				more = yield(record, nil)
			}
		})
		if err != nil && more {
			yield(change.Record{}, err)
		}
	}, []string{"source", "account", "table"})
	s.Counts.Share, s.Coverage.Share = s.report.Coverage.Share, s.report.Coverage.Share
	if !s.HidesReviews {
		s.Counts.Unreviewed = new(int64(s.unreviewed.count))
	}
	return err
}

func (s *summary) noteChange(r change.Record) {
	if r.CopyOf != "" {
		s.Counts.Copied++
		return
	}
	position := r.LongPosition()
	if s.last[r.Source] == position {
		return
	}
	s.last[r.Source] = position
	s.Counts.Transactions++
	if len(r.Reviews) == 0 {
		s.unreviewed.add(lineOf(r, describe(r))...)
	} else {
		s.reviewed.add(lineOf(r, r.Reviews[len(r.Reviews)-1].String())...)
	}
}

func (s *summary) noteAccountChange(r change.Record) { s.accountChanges.add(lineOf(r, describe(r))...) }

func (s *summary) noteFinding(f Finding) {
	result := "passed"
	if !f.Passed {
		result = "FAILED"
		s.failedChecks++
	}
	s.checks.add(trail.Minute(f.Time), f.Source, f.Kind, result, f.Text)
}

func lineOf(r change.Record, text string) []string {
	return []string{
		trail.Instant(r.Time), r.Source, r.LongPosition(), cmp.Or(r.Actor.Account, change.Nobody.Evidence), text,
	}
}

func describe(r change.Record) string {
	if r.IsRow() || r.SQL == "" {
		return fmt.Sprintf("%s %s.%s", r.Op, r.Database, r.Table)
	}
	if quoted := fmt.Sprintf("%.*s", longestQuoted, r.SQL); quoted != r.SQL {
		return quoted + "…"
	}
	return r.SQL
}

func (s *summary) write(out io.Writer) error {
	s.warn()
	parts := []export.Part{s.overview(), {Title: "Changes by account and table", Report: &s.report}}
	if !s.HidesReviews {
		parts = append(parts, s.unreviewed.part("changes.csv"), s.reviewed.part("changes.csv"))
	}
	s.accountChanges.Paragraphs = []string{
		"No filter applies here but the sources and the period. Only what a rule keeps is in the trail: see Coverage.",
	}
	parts = append(parts, s.accountChanges.part("account-changes.jsonl"))
	for _, server := range s.Grants.Servers {
		parts = append(parts, serverPart(server))
	}
	parts = append(parts, mirrorPart(s.Grants.Mirror), s.checks.part("checks.jsonl"), export.Part{
		Title: "Seal and signature",
		Paragraphs: slices.Concat([]string{
			"This page proves nothing once it has left its zip file. To check that, run `afterimage audit verify " +
				"--evidence FILE.zip --seal KEPT`, with a seal that you have kept, and not the one here. " +
				"The mirror's newest seal was:",
		}, strings.FieldsFunc(s.Seal, func(r rune) bool { return r == '\n' })),
	})
	return export.WriteSummary("Evidence "+s.Period(), parts, s.Coverage, out)
}

func (s *summary) overview() export.Part {
	part := export.Part{Title: "Overview", Headings: []string{"what", "answer"}, Warnings: s.Warnings}
	part.AddRow("Question", s.Question)
	part.AddRow("Sources", strings.Join(s.Sources, ", "))
	part.AddRow("Made", trail.Instant(s.Made)+", by "+s.By)
	part.AddRow("Changes", fmt.Sprintf("%d, of which %d have a known account", s.Counts.Changes, s.Counts.Attributed))
	part.AddRow("Of those, copied by online schema changes", fmt.Sprint(s.Counts.Copied))
	part.AddRow("Transactions that did more than copy", fmt.Sprint(s.Counts.Transactions))
	if !s.HidesReviews {
		part.AddRow("Of those, unreviewed", fmt.Sprint(s.unreviewed.count))
	}
	part.AddRow("Changes of accounts and grants", fmt.Sprint(s.accountChanges.count))
	return part
}

// warn adds what a reader must know before they trust the counts.
func (s *summary) warn() {
	s.Warnings = slices.Concat(s.Warnings, s.Coverage.Hints)
	for _, source := range s.Coverage.Sources {
		for _, caveat := range source.Caveats {
			s.Warnings = append(s.Warnings, source.Name+": "+caveat)
		}
	}
	for _, server := range s.Grants.Servers {
		unsettled := func(h engine.Holder) bool { return len(h.Unsettled) > 0 }
		if server.Unknown != "" || len(server.Doubts) > 0 || slices.ContainsFunc(server.Accounts, unsettled) {
			s.Warnings = append(s.Warnings, server.Source+": who held which grant is not wholly known; see grants.json")
		}
	}
	if s.failedChecks > 0 {
		s.Warnings = append(s.Warnings, english.Plural(s.failedChecks, "check", "")+" failed; see checks.jsonl")
	}
}

func serverPart(server ServerGrants) export.Part {
	part := export.Part{
		Title: "Grants on " + server.Source + " at the end of the period", Warnings: server.Doubts,
		Headings: []string{"account", "state", "grants"},
	}
	if server.Unknown != "" {
		part.Warnings = []string{"Not known: " + server.Unknown}
		return part
	}
	part.Paragraphs = []string{fmt.Sprintf("As of %s, from the snapshot %s and the log. What was done without the "+
		"log since that snapshot is not here, and neither are the locked accounts that come with the server.",
		server.Position, server.Snapshot)}
	for _, holder := range server.Accounts {
		var state export.Cell
		if holder.Role {
			state = append(state, "role")
		}
		if holder.Locked {
			state = append(state, "locked")
		}
		if len(holder.Unsettled) > 0 {
			state = append(append(state, "NOT CERTAIN, because of"), holder.Unsettled...)
		}
		part.Rows = append(part.Rows, []export.Cell{{holder.Account}, state, holder.Grants})
	}
	return part
}

func mirrorPart(mirror *MirrorGrants) export.Part {
	part := export.Part{
		Title: "Users of the mirror at the end of the period", Headings: []string{"user", "role", "sources", "grants"},
	}
	if mirror == nil {
		part.Warnings = []string{"Left out: whoever made this pack may not see the mirror as a whole."}
		return part
	}
	for _, user := range mirror.Users {
		sources := cmp.Or(strings.Join(user.Sources, ", "), "all")
		part.Rows = append(part.Rows, []export.Cell{{user.Name}, {user.Role}, {sources}, user.Grants})
	}
	return part
}
