package replica

import (
	"maps"
	"path"
	"slices"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// ledger is the manifest that a folder keeps up. No change to it takes longer for the paths that it leaves alone.
type ledger struct {
	Manifest
	// inside has the paths that lie directly in each folder, and have an entry or lead to one.
	inside map[string]map[string]bool
	// touched are the paths that have changed since the manifest was stored.
	touched map[string]bool
	// earlier has some of the sums that large files have had while growing, so that a cut need not read all of one.
	earlier map[string][]disk.Sum
}

// newLedger keeps the manifest's maps.
func newLedger(m Manifest) *ledger {
	l := &ledger{
		Manifest: m, inside: map[string]map[string]bool{}, touched: map[string]bool{}, earlier: map[string][]disk.Sum{},
	}
	for name := range m.names {
		l.link(name)
	}
	return l
}

func (l *ledger) link(name string) {
	for folder := path.Dir(name); name != "." && !l.inside[folder][name]; name, folder = folder, path.Dir(folder) {
		if l.inside[folder] == nil {
			l.inside[folder] = map[string]bool{}
		}
		l.inside[folder][name] = true
	}
}

func (l *ledger) touch(name string) {
	l.link(name)
	l.touched[name] = true
}

// setFile notes a file that has been made, or changed other than by growing.
func (l *ledger) setFile(name string, sum disk.Sum) {
	l.touch(name)
	delete(l.earlier, name)
	l.Files[name] = sum
}

// earlierSums is how many are kept of each file, a chunk or more apart.
const earlierSums = 64

func (l *ledger) grow(name string, data []byte) {
	l.touch(name)
	sum := l.Files[name]
	if sum.Size >= l.sumBy(name, sum.Size).Size+chunkBytes {
		earlier := l.earlier[name]
		l.earlier[name] = append(earlier[max(len(earlier)+1-earlierSums, 0):], sum)
	}
	_, _ = sum.Write(data) // It never fails.
	l.Files[name] = sum
}

// sumBy returns the sum of the longest beginning of a file that it has one of, within a size.
func (l *ledger) sumBy(name string, size int64) disk.Sum {
	for _, sum := range slices.Backward(l.earlier[name]) {
		if sum.Size <= size {
			return sum
		}
	}
	return disk.Sum{}
}

// move renames a path with all that lies below it. With no new path, it removes them.
func (l *ledger) move(from, to string) {
	if from == to {
		return
	}
	for _, name := range slices.Collect(maps.Keys(l.inside[from])) {
		if to == "" {
			l.move(name, "")
		} else {
			l.move(name, path.Join(to, path.Base(name)))
		}
	}
	if sum, is := l.Files[from]; is && to != "" {
		l.setFile(to, sum)
	}
	if l.Folders[from] && to != "" {
		l.setFolder(to)
	}
	if mark, is := l.Marks[from]; is && to != "" {
		l.setMark(to, mark)
	}
	l.drop(from)
	l.touched[from] = true
	delete(l.earlier, from)
	delete(l.inside, from)
	delete(l.inside[path.Dir(from)], from)
}

func (l *ledger) setFolder(name string) {
	l.touch(name)
	l.Folders[name] = true
}

func (l *ledger) setMark(name string, value []byte) {
	l.touch(name)
	l.Marks[name] = value
}

// amendment brings a stored manifest up to a later index.
type amendment struct {
	// Paths lose their entries, and then get those that the manifest has.
	Paths []string `json:"paths"`
	Manifest
}

func (l *ledger) amendment() amendment {
	a := amendment{slices.Collect(maps.Keys(l.touched)), newManifest()}
	a.Index = l.Index
	for name := range l.touched {
		copyEntry(a.Files, l.Files, name)
		copyEntry(a.Folders, l.Folders, name)
		copyEntry(a.Marks, l.Marks, name)
	}
	return a
}

func copyEntry[V any](to, from map[string]V, name string) {
	if value, is := from[name]; is {
		to[name] = value
	}
}
