// Package review finds what auditors have said of a source's transactions.
//
// Invariant: a review is a note in the archive, and is stored nowhere else. So it is sealed, is on every node, and
// outlasts a trail that is rebuilt. None is read before a question needs it.
package review

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/afterimage-db/afterimage/internal/audit/recorder"
	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/store/archive"
)

// The longest texts, in characters.
const (
	longestTicket  = 200
	longestComment = 2000
)

// Request marks one transaction as reviewed.
type Request struct {
	// Source may be empty if there is only one.
	Source string `json:"source,omitempty"`
	// Transaction is its position or its id.
	Transaction string `json:"transaction"`
	Ticket      string `json:"ticket,omitempty"`
	Comment     string `json:"comment,omitempty"`
}

// Check says what is wrong with a request.
func (r Request) Check() error {
	switch {
	case strings.TrimSpace(r.Transaction) == "":
		return errors.New("--transaction: give its position, as `afterimage audit search --unreviewed` shows it")
	case strings.TrimSpace(r.Ticket+r.Comment) == "":
		return errors.New("a review needs a ticket, a comment or both")
	case !utf8.ValidString(r.Ticket) || !utf8.ValidString(r.Comment):
		return errors.New("a ticket and a comment must be UTF-8")
	case utf8.RuneCountInString(r.Ticket) > longestTicket || utf8.RuneCountInString(r.Comment) > longestComment:
		return fmt.Errorf("a ticket has at most %d characters, and a comment %d", longestTicket, longestComment)
	}
	return nil
}

// Receipt is a review that is on the record.
type Receipt struct {
	Source string `json:"source"`
	// Position is in the long form.
	Position string `json:"position"`
	change.Review
}

// Of returns the review in a note that has one.
func Of(note archive.Note) change.Review {
	return change.Review{
		By: note.By.Account, Time: note.Time.Truncate(time.Microsecond), Ticket: note.Review.Ticket,
		Comment: note.Review.Comment,
	}
}

// Index has the reviews in one archive. Its zero value is ready, and it is safe for concurrent use.
type Index struct {
	mu sync.RWMutex
	// notes counts those that have been read, and all has the reviews among them.
	notes int
	all   []change.Review
	// byPlace has numbers in all, in order, and written has the time of each, in microseconds.
	byPlace map[trail.Place][]int
	written map[int64]bool
}

// Set is the reviews at one moment. The zero value has none.
type Set struct {
	index *Index
	count int
}

// Read takes in the notes that are new, and returns the reviews as they are now.
func (x *Index) Read(a *archive.Archive) (Set, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	state := a.State()
	if state.Noted.Reviews <= len(x.all) {
		return Set{x, len(x.all)}, nil
	}
	if x.byPlace == nil {
		x.byPlace, x.written = map[trail.Place][]int{}, map[int64]bool{}
	}
	err := a.EachNote(state, x.notes, func(note archive.Note) error {
		x.notes++
		if note.Review != nil {
			at := recorder.PlaceOf(note.Review.Transaction)
			x.byPlace[at], x.written[note.Time.UnixMicro()] = append(x.byPlace[at], len(x.all)), true
			x.all = append(x.all, Of(note))
		}
		return nil
	})
	return Set{x, len(x.all)}, err
}

// Empty reports whether there is none.
func (s Set) Empty() bool { return s.count == 0 }

// At returns those of the transaction at a place, oldest first.
func (s Set) At(at trail.Place) (reviews []change.Review) {
	if s.Empty() {
		return nil
	}
	s.index.mu.RLock()
	defer s.index.mu.RUnlock()
	numbers := s.index.byPlace[at]
	known, _ := slices.BinarySearch(numbers, s.count)
	for _, number := range numbers[:known] {
		reviews = append(reviews, s.index.all[number])
	}
	return reviews
}

// Wrote reports whether an admin record is that of a review. A record has only the text and the time of its note.
func (s Set) Wrote(r change.Record) bool {
	if s.Empty() || r.Op != change.Admin {
		return false
	}
	s.index.mu.RLock()
	defer s.index.mu.RUnlock()
	return s.index.written[r.Time.UnixMicro()]
}
