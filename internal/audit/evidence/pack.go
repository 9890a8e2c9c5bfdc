package evidence

import (
	"encoding/json"
	"io"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/export"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/core/checkup"
	"github.com/afterimage-db/afterimage/internal/core/engine"
)

const manifestFile = "manifest.json"

// Manifest says what a pack is.
type Manifest struct {
	// Question is the filters in words.
	Question string   `json:"question"`
	Sources  []string `json:"sources"`
	// Since is zero for a period with no beginning.
	Since  time.Time `json:"since,omitzero"`
	Until  time.Time `json:"until"`
	Made   time.Time `json:"made"`
	By     string    `json:"by"`
	Counts Counts    `json:"counts"`
	// Warnings are those with which the summary begins.
	Warnings []string `json:"warnings,omitempty"`
	// Seal was the newest when all else had been read.
	Seal  string `json:"seal"`
	Files []File `json:"files"`
}

// Period words it.
func (m Manifest) Period() string {
	if m.Since.IsZero() {
		return "up to " + trail.Instant(m.Until)
	}
	return "from " + trail.Instant(m.Since) + " to " + trail.Instant(m.Until)
}

// Counts are those of the matching changes.
type Counts struct {
	trail.Share
	// Copied are the changes that have filled a true copy. Transactions leaves out those that did nothing else.
	Copied       int64 `json:"copied"`
	Transactions int64 `json:"transactions"`
	// Unreviewed is nil for a caller who may not know.
	Unreviewed *int64 `json:"unreviewed,omitempty"`
}

// Grants says who held which at the end of the period.
type Grants struct {
	Servers []ServerGrants `json:"servers"`
	// Mirror is nil for a caller who may not see the mirror as a whole.
	Mirror *MirrorGrants `json:"mirror"`
}

// ServerGrants are the accounts of one source.
type ServerGrants struct {
	Source string `json:"source"`
	// Unknown says why there are none.
	Unknown string `json:"unknown,omitempty"`
	// Snapshot is the id of the one that they were worked out from, and Position the end of the period.
	Snapshot string          `json:"snapshot,omitempty"`
	Position string          `json:"position,omitempty"`
	Accounts []engine.Holder `json:"accounts"`
	// Doubts word what may have changed any of them.
	Doubts []string `json:"doubts,omitempty"`
}

// MirrorGrants are the mirror's own users.
type MirrorGrants struct {
	Users []User `json:"users"`
}

// User is one of the mirror's.
type User struct {
	Name string `json:"name"`
	Role string `json:"role"`
	// Sources limits them. Without any, it is all.
	Sources []string `json:"sources,omitempty"`
	// Grants words those in force.
	Grants []string `json:"grants,omitempty"`
}

// Finding is a verification, a drill, or the comparison of an online schema change's copy.
type Finding struct {
	Source string    `json:"source"`
	Time   time.Time `json:"time"`
	// Kind is verification, drill or copy.
	Kind   string         `json:"kind"`
	Passed bool           `json:"passed"`
	Text   string         `json:"text"`
	Drill  *checkup.Drill `json:"drill,omitempty"`
}

// Pack is what goes into one.
type Pack struct {
	// Manifest lacks its counts, seal and files, and the warnings that follow from the rest.
	Manifest
	// Changes is read twice, and must give the same each time.
	Changes, AccountChanges, Actions trail.Records
	// HidesReviews says that the changes lack theirs.
	HidesReviews bool
	Grants       Grants
	Findings     func(visit func(Finding) error) error
	Coverage     trail.Coverage
	// SealNow returns a seal of all that has been read.
	SealNow func() (string, error)
	Sign    Signer
}

// Write streams the pack. It holds one record at a time, and the first lines of each list in the summary.
func (p Pack) Write(out io.Writer) error {
	z, s := newSignedZip(out, p.Made), newSummary(&p)
	for _, file := range []struct {
		name  string
		write func(io.Writer) error
	}{
		{"changes.jsonl", s.writeChanges},
		{"changes.csv", func(out io.Writer) error { return writeRecords("csv", p.Changes, out, nil) }},
		{"account-changes.jsonl", func(out io.Writer) error {
			return writeRecords("jsonl", p.AccountChanges, out, s.noteAccountChange)
		}},
		{"mirror-actions.jsonl", func(out io.Writer) error { return writeRecords("jsonl", p.Actions, out, nil) }},
		{"grants.json", asJSON(p.Grants)},
		{"checks.jsonl", func(out io.Writer) error {
			lines := json.NewEncoder(out)
			lines.SetEscapeHTML(false)
			return p.Findings(func(f Finding) error {
				s.noteFinding(f)
				return lines.Encode(f)
			})
		}},
		{"coverage.json", asJSON(&p.Coverage)},
		{"seal.txt", p.writeSeal},
		{"summary.html", s.write},
	} {
		if err := z.add(file.name, file.write); err != nil {
			return err
		}
	}
	p.Files = z.files
	if err := z.add(manifestFile, asJSON(p.Manifest)); err != nil {
		return err
	}
	return z.close(p.Sign)
}

func (p *Pack) writeSeal(out io.Writer) (err error) {
	if p.Seal, err = p.SealNow(); err == nil {
		_, err = io.WriteString(out, p.Seal)
	}
	return err
}

// writeRecords calls note with each, unless that is nil.
func writeRecords(format string, records trail.Records, out io.Writer, note func(change.Record)) error {
	document, err := export.NewWriter(format, "", out)
	if err != nil {
		return err
	}
	for record, err := range records {
		if err == nil {
			err = document.Write(record)
		}
		if err != nil {
			return err
		}
		if note != nil {
			note(record)
		}
	}
	return document.Close(nil)
}
