package witness

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/mysql/connlog"
	"github.com/afterimage-db/afterimage/internal/store/fact"
)

var lookoutFormat = disk.NewFormat("blind-spots", 1)

const (
	// mostSpots is how many are kept for a mirror that is away.
	mostSpots = 500
	// A cause that comes back within lull makes one blind spot, until it has stayed away for as long.
	lull = time.Minute
	// mostSeen is how many assignments of each are told from those that a restarted agent reads again.
	mostSeen = 16
)

var rowSettings = []string{"binlog_format", "binlog_row_image"}

// spot is a blind spot, and what it takes to tell when that ends.
type spot struct {
	fact.BlindSpot
	// Sessions are those that still have the setting.
	Sessions []uint64 `json:"sessions,omitempty"`
	// Last is the latest time at which it is known to have held.
	Last      time.Time   `json:"last"`
	Recurring bool        `json:"recurring,omitempty"`
	Seen      [][2]uint64 `json:"seen,omitempty"`
	// fresh says that the server's settings have not been read since it began.
	fresh bool
}

// lookout keeps the list of blind spots.
type lookout struct {
	Spots []*spot `json:"spots"`
	// Settings are the rowSettings as they were last seen, and LogSeen says that a connection log has been.
	Settings map[string]string `json:"settings"`
	LogSeen  bool              `json:"log_seen"`
	// Earlier is the connlog.Runner's.
	Earlier map[string]string `json:"earlier,omitempty"`

	path    string
	changed bool
}

func (l *lookout) load() error {
	l.Settings = map[string]string{}
	content, err := disk.ReadFile(vfs.Default, l.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		content, err = lookoutFormat.Strip(l.path, content)
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(content, l); err != nil || l.Settings == nil || slices.Contains(l.Spots, nil) {
		return fmt.Errorf("%s is damaged; delete it", l.path)
	}
	return nil
}

func (l *lookout) save() error {
	content, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return disk.WriteFile(vfs.Default, l.path, append(lookoutFormat.Header(), content...))
}

func (l *lookout) list() []fact.BlindSpot {
	list := make([]fact.BlindSpot, len(l.Spots))
	for i, s := range l.Spots {
		list[i] = s.BlindSpot
	}
	return list
}

// latest returns the last blind spot of the same cause, or nil. What claims to be the mirror's hides nothing else.
func (l *lookout) latest(like fact.BlindSpot) *spot {
	for _, s := range slices.Backward(l.Spots) {
		if s.Cause() == like.Cause() && s.ClaimsMirror == like.ClaimsMirror &&
			(!s.ClaimsMirror || like.From.Sub(s.From) < lull) {
			return s
		}
	}
	return nil
}

// open returns the blind spot that goes on with b, or begins with it.
func (l *lookout) open(b fact.BlindSpot) *spot {
	s := l.latest(b)
	if s == nil || !s.Open() {
		next := &spot{BlindSpot: b, fresh: true}
		if s != nil {
			next.Recurring, next.Seen = b.Session && b.From.Sub(s.Until) < lull, s.Seen
			if !next.From.After(s.From) { // The mirror tells them apart by this.
				next.From = s.From.Add(time.Microsecond)
			}
		}
		s, l.Spots, l.changed = next, append(l.Spots, next), true
		if len(l.Spots) > mostSpots {
			oldest := max(slices.IndexFunc(l.Spots, func(s *spot) bool { return !s.Open() }), 0)
			l.Spots = slices.Delete(l.Spots, oldest, oldest+1)
		}
	}
	s.heldAt(b.From)
	return s
}

func (s *spot) heldAt(moment time.Time) {
	if moment.After(s.Last) {
		s.Last = moment
	}
}

func (l *lookout) end(s *spot) {
	s.heldAt(s.From)
	s.Until, l.changed = s.Last, true
}

// assigned takes what a session has set.
func (l *lookout) assigned(a assignment, actor change.Actor) {
	b := fact.BlindSpot{
		Kind: watchedSettings[a.setting].kind, Setting: a.setting, Value: a.value, Session: !a.global, Actor: actor,
		ClaimsMirror: a.claimsMirror, From: time.Unix(a.time, 0).UTC(),
	}
	s, mark := l.latest(b), [2]uint64{a.by.ID, uint64(a.time)}
	if a.sound {
		if s != nil && slices.Contains(s.Sessions, a.by.ID) {
			s.Sessions = slices.DeleteFunc(s.Sessions, func(id uint64) bool { return id == a.by.ID })
			s.heldAt(b.From)
		}
		return
	}
	if s != nil && !s.Open() && slices.Contains(s.Seen, mark) {
		return
	}
	s = l.open(b)
	s.Seen = append(s.Seen[max(len(s.Seen)-mostSeen+1, 0):len(s.Seen):len(s.Seen)], mark)
	if b.Session && !slices.Contains(s.Sessions, a.by.ID) {
		s.Sessions = append(s.Sessions, a.by.ID)
	}
}

// endSessions ends the blind spots whose sessions have all gone. Gone also says when, if that is known.
func (l *lookout) endSessions(now time.Time, gone func(id uint64) (time.Time, bool)) {
	for _, s := range l.Spots {
		if !s.Open() || !s.Session {
			continue
		}
		s.Sessions = slices.DeleteFunc(s.Sessions, func(id uint64) bool {
			when, has := gone(id)
			if has {
				s.heldAt(when)
			}
			return has
		})
		if len(s.Sessions) == 0 && (!s.Recurring || now.Sub(s.Last) >= lull) {
			l.end(s)
		}
	}
}

// sawSettings takes the server's. A setting that was never seen sound has not been changed, and is the doctor's matter.
func (l *lookout) sawSettings(now time.Time, state connlog.State) {
	for _, name := range rowSettings {
		before, value := l.Settings[name], state.Settings[name]
		b := fact.BlindSpot{Kind: fact.PartialRows, Setting: name, Value: value, From: now}
		if slices.Contains(watchedSettings[name].sound, value) {
			l.settle(b)
		} else if before != "" && before != value {
			l.open(b)
		}
		l.Settings[name], l.changed = value, l.changed || before != value
	}
}

// sawLog is told that the connection log is written in full, and read.
func (l *lookout) sawLog(now time.Time) {
	l.LogSeen, l.changed = true, l.changed || !l.LogSeen
	l.settle(fact.BlindSpot{Kind: fact.ConnectionLogOff, From: now})
}

// lostLog is told that it is not, or was not. A log that has never worked is the doctor's matter.
func (l *lookout) lostLog(b fact.BlindSpot) {
	if l.LogSeen {
		l.open(b)
	}
}

// settle ends the blind spot of a setting that is sound. MySQL logs a statement before it runs it.
func (l *lookout) settle(like fact.BlindSpot) {
	switch s := l.latest(like); {
	case s == nil || !s.Open():
	case s.fresh:
		s.fresh = false
	default:
		s.heldAt(like.From)
		l.end(s)
	}
}

// forget is for a server that is no source, where nothing is audited.
func (l *lookout) forget() {
	if len(l.Spots)+len(l.Settings) > 0 || l.LogSeen {
		l.Spots, l.Settings, l.LogSeen, l.changed = nil, map[string]string{}, false, true
	}
}
