package trail

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// Coverage says how far an answer can be relied on.
type Coverage struct {
	Sources []SourceCoverage `json:"sources"`
	// Rules words each rule that bore on the question, and when it was in force.
	Rules []string `json:"rules"`
	// Hints say what in the question may keep it from finding what was meant, such as a table that is not known.
	Hints []string `json:"hints,omitempty"`
	Share
}

// Incomplete stands for the coverage in a document that an error has cut short.
func Incomplete(cause error, share Share) *Coverage {
	return &Coverage{
		Sources: []SourceCoverage{{Name: "INCOMPLETE", Caveats: []string{cause.Error()}}}, Rules: []string{"not known"},
		Share: share,
	}
}

// Share counts the changes in an answer, and those of them whose account is known.
type Share struct {
	Changes    int64 `json:"changes"`
	Attributed int64 `json:"attributed"`
}

// Count adds a record. What was done to the mirror itself is no change to a source.
func (s *Share) Count(r change.Record) {
	if r.Op != change.Admin {
		s.Changes++
		if r.Actor.Account != "" {
			s.Attributed++
		}
	}
}

// SourceCoverage is what is known of one source over the span of a question.
type SourceCoverage struct {
	Name string `json:"name"`
	// From and To are the positions between which the source's log has been read. They are empty if none of it has.
	From string `json:"from"`
	To   string `json:"to"`
	// FromEpoch and ToEpoch are theirs, once the source has more than one.
	FromEpoch uint32 `json:"from_epoch,omitempty"`
	ToEpoch   uint32 `json:"to_epoch,omitempty"`
	// Continuous says that the log has no break within the span.
	Continuous bool `json:"continuous"`
	// Caveats are the breaks, and all else that may keep a change out of the answer.
	Caveats []string `json:"caveats"`
	// Verified is when source and standby were last compared, and Differences is what that found.
	Verified    time.Time `json:"verified,omitzero"`
	Differences int       `json:"differences"`
}

// HasEpochs reports whether a source has more than one.
func (c Coverage) HasEpochs(source string) bool {
	return slices.ContainsFunc(c.Sources, func(s SourceCoverage) bool { return s.Name == source && s.FromEpoch != 0 })
}

// Lines words the coverage for a person.
func (c Coverage) Lines() []string {
	lines := slices.Clone(c.Hints)
	for _, s := range c.Sources {
		lines = append(lines, s.Name+": "+s.describeLog()+"; "+s.describeVerification())
		for _, caveat := range s.Caveats {
			lines = append(lines, s.Name+": "+caveat)
		}
	}
	if len(c.Rules) == 0 {
		lines = append(lines, "rules in force: none, so the trail keeps no such change")
	} else {
		lines = append(lines, "rules in force: "+strings.Join(c.Rules, "; "))
	}
	if c.Changes == 0 {
		return append(lines, "attributed: 0 of 0 changes")
	}
	noun := "changes"
	if c.Changes == 1 {
		noun = "change"
	}
	return append(lines,
		fmt.Sprintf("attributed: %d of %d %s (%d%%)", c.Attributed, c.Changes, noun, 100*c.Attributed/c.Changes))
}

func (s SourceCoverage) describeLog() string {
	from, to := change.InEpoch(s.FromEpoch, s.From), change.InEpoch(s.ToEpoch, s.To)
	switch {
	case s.To == "":
		return "none of the log has been read"
	case s.Continuous:
		return fmt.Sprintf("the log is continuous over this span (read from %s to %s)", from, to)
	}
	return fmt.Sprintf("the log is NOT continuous over this span (read from %s to %s)", from, to)
}

func (s SourceCoverage) describeVerification() string {
	if s.Verified.IsZero() {
		return "never verified against the standby"
	}
	return fmt.Sprintf("last verified %s, with %s", Minute(s.Verified), english.Plural(s.Differences, "difference", ""))
}
