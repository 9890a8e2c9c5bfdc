package console

import (
	"cmp"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/audit/undo"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

const (
	// mostRecords bounds a list that has a download for the rest.
	mostRecords = 200
	// historyPerPage is even, as the change that a reader has come from stands in the middle.
	historyPerPage = 200
)

// record is a change on a page.
type record struct {
	change.Record
	Links []anchor
	// Here says that the reader has come from it.
	Here bool
}

// firstRecords counts all that are printed, and keeps the first.
type firstRecords struct {
	Records []record
	Count   int64
}

func (f *firstRecords) Print(r change.Record) error {
	if f.Count++; len(f.Records) < mostRecords {
		f.Records = append(f.Records, record{Record: r})
	}
	return nil
}

func (f *firstRecords) Flush() error { return nil }

// Cut reports whether there are more than those.
func (f firstRecords) Cut() bool { return f.Count > mostRecords }

// markOf tells a change from the others of its row.
func markOf(r change.Record) string { return r.LongPosition() + "~" + undo.Fingerprint(r) }

// historySlice takes a row's changes, oldest first, and keeps a page of them: the one that it is asked for, or else
// the newest.
type historySlice struct {
	// around is the mark of a change that the page must have.
	around string
	// end is the number of its last change, counting from 1. It is zero until that is known.
	end     int
	records []change.Record
	// seen counts the changes so far, and here is the number of the one that is marked.
	seen, here int
	more       bool
}

func (h *historySlice) Print(r change.Record) error {
	if h.end > 0 && h.seen == h.end {
		h.more = true
		return trail.ErrEnough
	}
	h.seen++
	h.records = append(h.records[max(len(h.records)+1-historyPerPage, 0):], r)
	if h.here == 0 && strings.HasPrefix(h.around, r.LongPosition()+"~") && h.around == markOf(r) {
		h.here = h.seen
		h.end = cmp.Or(h.end, max(h.seen+historyPerPage/2, historyPerPage))
	}
	return nil
}

func (h *historySlice) Flush() error { return nil }

// skipped counts the changes before the page.
func (h *historySlice) skipped() int { return h.seen - len(h.records) }
