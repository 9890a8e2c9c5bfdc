package seal

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/mod/sumdb/note"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// ledger is the result of the rounds so far.
type ledger struct {
	tree      tree
	time      time.Time
	signature string
	public    string
	verifier  note.Verifier
	// sealed is how far each file is.
	sealed map[string]int64
	closed map[string]bool
	// dropped has the number of the round that did it.
	dropped map[string]int64
	// stopped is that of the last round.
	stopped map[string]int64
	// reached is that of the last checkpoint.
	reached map[string]stream.Position
}

func (l *ledger) take(e entry) (r round, err error) {
	if err := json.Unmarshal(e.Round, &r); err != nil {
		return r, err
	}
	if l.verifier == nil {
		if err := l.begin(cmp.Or(r.Before, &checkpoint{Key: r.Key})); err != nil {
			return r, err
		}
	}
	l.tree.add(e.Round)
	l.time, l.signature = r.Time, e.Signature
	for _, p := range r.Pieces {
		l.sealed[p.Path] = p.To
	}
	for _, path := range r.Closed {
		l.closed[path] = true
	}
	for _, path := range r.Dropped {
		l.dropped[path] = l.tree.size
	}
	l.stopped = r.Stopped
	return r, nil
}

// droppedIn returns the number of the round that has let a file go, or a folder that it lies in, or zero.
func (l *ledger) droppedIn(name string) (round int64) {
	for ; round == 0 && name != "." && name != "/"; name = path.Dir(name) {
		round = l.dropped[name]
	}
	return round
}

func (l *ledger) head() head { return l.tree.head(l.time) }

// grownSinceStop returns the files that are longer than a stopped mirror has left them.
func (l *ledger) grownSinceStop(files vfs.FS, folder string) (grown []string) {
	for _, path := range slices.Sorted(maps.Keys(l.stopped)) {
		if info, err := files.Stat(files.PathJoin(folder, path)); err == nil && info.Size() > l.stopped[path] {
			grown = append(grown, path)
		}
	}
	return grown
}

func (l *ledger) seal() string { return l.head().seal(l.verifier, l.signature) }
