package access

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/core/change"
)

var format = disk.NewFormat("access", 1)

// sitting is how long the pages and refreshes of one question count as one.
const sitting = 5 * time.Minute

// Entry is one line of the log.
type Entry struct {
	Time   time.Time    `json:"time"`
	Source string       `json:"source,omitempty"`
	Note   string       `json:"note"`
	By     change.Actor `json:"by"`
	// Session or Job makes it an entry that is no record.
	Session *Session `json:"session,omitempty"`
	Job     *Job     `json:"job,omitempty"`
}

// Log is the record of sign-ins, searches, exports and refusals. It stays on disk, but for the sessions that are open.
type Log struct {
	Series journal.Series

	mu      sync.Mutex
	journal *journal.Segmented[Entry]
	// keep returns once an entry is durable.
	keep   func(Entry) error
	recent map[string]time.Time
	// open are the sessions that each new segment begins with.
	open, earlier sessions
	jobs          jobs
}

func newLog(files vfs.FS, data string) *Log {
	series := journal.Series{Files: files, Path: filepath.Join(data, "access")}
	return &Log{Series: series, recent: map[string]time.Time{}}
}

// OpenLog opens or creates the log in a data folder.
func OpenLog(files vfs.FS, data string) (l *Log, err error) {
	l = newLog(files, data)
	l.keep, l.open = l.write, sessions{}
	if l.journal, err = journal.OpenSegmented(l.Series, format, l.take); err != nil {
		return nil, err
	}
	l.earlier = maps.Clone(l.open)
	return l, l.rollIfFull()
}

// FollowLog returns the log of a node that passes its entries on to the one that writes it. It has no End.
func FollowLog(files vfs.FS, data string, passOn func(Entry) error) *Log {
	l := newLog(files, data)
	l.keep = passOn
	return l
}

func (l *Log) follows() bool { return l.journal == nil }

func (l *Log) write(e Entry) error {
	if err := l.rollIfFull(); err != nil {
		return err
	}
	if err := l.journal.Append(e); err != nil {
		return err
	}
	return l.take(e)
}

func (l *Log) take(e Entry) error {
	l.jobs.take(e)
	return l.open.take(e)
}

func (l *Log) rollIfFull() error {
	if !l.journal.Full() {
		return nil
	}
	return l.journal.Roll(append(l.open.carryOver(), l.jobs.carryOver()...)...)
}

// Keep adds an entry that another node has passed on.
func (l *Log) Keep(e Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.keep(e)
}

// Add returns once a note is durable. Source may be empty.
func (l *Log) Add(caller Caller, source, note string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.add(caller, source, note)
}

func (l *Log) add(caller Caller, source, note string) error {
	const longest = 128 << 10 // More than a URL can hold, so that padding cannot push a filter off the record.
	if runes := []rune(note); len(runes) > longest {
		note = string(runes[:longest]) + "…"
	}
	entry := Entry{Time: time.Now().UTC().Truncate(time.Microsecond), Source: source, Note: note, By: caller.Actor()}
	if err := l.keep(entry); err != nil {
		return fmt.Errorf("this cannot be put on the record, so it is not done: %w", err)
	}
	return nil
}

// AddOnce is Add, unless the caller has just done the same thing, which key names.
func (l *Log) AddOnce(caller Caller, key, note string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.recent, func(_ string, at time.Time) bool { return time.Since(at) > sitting })
	key = string(digest(fmt.Sprint(caller.Actor(), key)))
	if _, repeated := l.recent[key]; repeated {
		return nil
	}
	if err := l.add(caller, "", note); err != nil {
		return err
	}
	l.recent[key] = time.Now()
	return nil
}

// End returns where the durable entries do.
func (l *Log) End() journal.Place {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.journal.End()
}

// Records reads the log, oldest first.
func (l *Log) Records(yield func(change.Record, error) bool) { l.Follow()(yield) }

// Follow returns the records, oldest first. Each pass over them goes on from where the last has ended.
func (l *Log) Follow() trail.Records {
	_, last, listErr := l.Series.Span()
	reader := journal.NewSeriesReader[Entry](l.Series, format, 0, last)
	return func(yield func(change.Record, error) bool) {
		stopped := false
		err := cmp.Or(listErr, reader.More(func(e Entry) error {
			if stopped { // Only now, so that the last one counts as read.
				return trail.ErrEnough
			}
			stopped = e.Session == nil && e.Job == nil &&
				!yield(change.Record{Source: e.Source, Time: e.Time, Op: change.Admin, Note: e.Note, Actor: e.By}, nil)
			return nil
		}))
		if err != nil && !stopped {
			yield(change.Record{}, err)
		}
	}
}
