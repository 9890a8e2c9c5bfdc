package seal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/mod/sumdb/note"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/base/journal"
	"github.com/afterimage-db/afterimage/internal/core/stream"
)

// Config says which folder is sealed.
type Config struct {
	Files           vfs.FS
	Folder, KeyPath string
	// Alone says that no cluster keeps the folder, and so nothing else would notice that the seals were cut.
	Alone bool
}

// Sealer seals one data folder. It is safe for concurrent use, and a small round does not wait for a large one.
type Sealer struct {
	Series journal.Series
	files  vfs.FS
	folder string
	alone  bool
	key    key

	mu      sync.Mutex
	journal *journal.Segmented[entry]
	ledger
}

// Open opens or begins the seals of a data folder. Resume must come before any other seal.
func Open(config Config) (s *Sealer, err error) {
	s = &Sealer{Series: seriesIn(config.Files, config.Folder), files: config.Files, folder: config.Folder,
		alone: config.Alone}
	var least journal.Place
	if s.alone {
		if least, err = s.witnessedEnd(config.KeyPath); err != nil {
			return nil, err
		}
	}
	_, last, err := s.Series.Span()
	if err != nil {
		return nil, err
	}
	if missing := max(last, least.Segment()); missing > 0 && !s.Series.Has(missing) {
		return nil, lost(s.Series.Segment(missing), "is missing")
	}
	guarded := s.Series
	guarded.Files = guard{s.files, func(path string) int64 {
		if path == s.Series.Segment(least.Segment()) {
			return least.Offset()
		}
		return 0
	}}
	s.journal, err = journal.OpenSegmented(guarded, format, func(e entry) error {
		_, err := s.take(e)
		return err
	})
	if err == nil && last > 0 && s.tree.size == 0 {
		err = lost(s.Series.Segment(last), "is cut short")
	}
	if err == nil {
		s.key, err = openKey(s.files, config.KeyPath, s.public,
			"pass --seal-key with the file that has that key; if it is lost, move "+allFiles+
				" out of the data folder, and a new history begins, which no earlier seal vouches for")
	}
	return s, err
}

func seriesIn(files vfs.FS, folder string) journal.Series {
	return journal.Series{Files: files, Path: files.PathJoin(folder, FileName)}
}

// Resume seals that the mirror runs again, and which files have grown while it was stopped.
func (s *Sealer) Resume() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tree.size == 0 {
		return s.append(round{Key: s.key.public})
	}
	if s.stopped != nil {
		return s.append(round{Grown: s.grownSinceStop(s.files, s.folder)})
	}
	return nil
}

// Stop seals that nothing is added to any file until the next Open.
func (s *Sealer) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := round{Stopped: map[string]int64{}}
	for path := range s.sealed {
		if info, err := s.files.Stat(s.files.PathJoin(s.folder, path)); err == nil && !s.closed[path] {
			r.Stopped[path] = info.Size()
		}
	}
	return s.append(r)
}

// Newest returns the newest seal.
func (s *Sealer) Newest() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seal()
}

// End returns where the journal of seals does.
func (s *Sealer) End() journal.Place {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.journal.End()
}

// Sealed is the seals at one moment.
type Sealed struct {
	End    journal.Place
	Newest string

	folder string
	sizes  map[string]int64
}

// Sealed returns them as they are now.
func (s *Sealer) Sealed() Sealed {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Sealed{s.journal.End(), s.seal(), s.folder, maps.Clone(s.sealed)}
}

// Size returns how far a file that grows was sealed.
func (s Sealed) Size(path string) int64 { return s.sizes[relative(s.folder, path)] }

// Reached returns what a Batch has said of a folder, not long before the sealer was opened.
func (s *Sealer) Reached(folder string) stream.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reached[s.relative(folder)]
}

func (s *Sealer) sealedAt(path string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sealed[s.relative(path)]
}

func (s *Sealer) isClosed(path string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed[s.relative(path)]
}

// Batch is what one round is to seal.
type Batch struct {
	Extents []disk.Extent
	// Dropped are the files or folders that are about to be deleted.
	Dropped []string
	// Reached is nil unless the extents are all that may still need sealing. It then has, by each source's folder, a
	// position before whose file none does.
	Reached map[string]stream.Position
}

// Round seals what is new in a batch. With nothing new, it does nothing. A file that cannot be read does not keep the
// others from being sealed: unread says why, by path.
func (s *Sealer) Round(batch Batch) (unread map[string]error, err error) {
	var r round
	unread = map[string]error{}
	for _, extent := range batch.Extents {
		if s.isClosed(extent.Path) {
			continue
		}
		pieces, err := s.newPieces(extent)
		if extent.Closed && err == nil {
			r.Closed = append(r.Closed, s.relative(extent.Path))
		}
		r.Pieces = append(r.Pieces, pieces...)
		if err != nil {
			unread[extent.Path] = fmt.Errorf("cannot seal %s: %w; restore that file from a backup", extent.Path, err)
		}
	}
	for _, path := range batch.Dropped {
		r.Dropped = append(r.Dropped, s.relative(path))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Another round may have got there first.
	r.Pieces = slices.DeleteFunc(r.Pieces, func(p piece) bool { return p.To <= s.sealed[p.Path] })
	if batch.Reached != nil && s.journal.Full() {
		r.Before = s.checkpointFor(batch)
	} else if len(r.Pieces)+len(r.Closed)+len(r.Dropped) == 0 {
		return unread, nil
	}
	return unread, s.append(r)
}

func (s *Sealer) checkpointFor(batch Batch) *checkpoint {
	offered, reached := map[string]bool{}, map[string]stream.Position{}
	for _, extent := range batch.Extents {
		offered[s.relative(extent.Path)] = true
	}
	for folder, at := range batch.Reached {
		reached[s.relative(folder)] = at
	}
	return s.checkpoint(offered, reached)
}

func (s *Sealer) relative(path string) string { return relative(s.folder, path) }

func relative(folder, path string) string {
	name, _ := filepath.Rel(folder, path) // Both begin with the folder.
	return filepath.ToSlash(name)
}

func (s *Sealer) newPieces(extent disk.Extent) (pieces []piece, err error) {
	path := s.relative(extent.Path)
	from := s.sealedAt(extent.Path)
	if from >= extent.Size {
		return nil, nil
	}
	if extent.Open == nil {
		extent.Open = func() (disk.Content, error) { return frames.Open(s.files, extent.Path) }
	}
	file, err := extent.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for ; from < extent.Size; from += pieceBytes {
		p := piece{Path: path, From: from, To: min(from+pieceBytes, extent.Size)}
		if p.Sum, err = sumOf(file, p.From, p.To); err != nil {
			return pieces, err
		}
		pieces = append(pieces, p)
	}
	return pieces, nil
}

func (s *Sealer) append(r round) error {
	if r.Before == nil && s.journal.Rolling() {
		r.Before = s.checkpoint(s.closed, nil)
	}
	r.Time = time.Now().UTC().Truncate(time.Millisecond)
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	grown := s.tree // The round counts only once it is durable.
	grown.add(text)
	signed, err := note.Sign(&note.Note{Text: grown.head(r.Time).text()}, s.key.signer)
	if err != nil {
		return err
	}
	words := strings.Fields(string(signed))
	e := entry{Round: text, Signature: words[len(words)-1]}
	if r.Before == nil {
		err = s.journal.Append(e)
	} else if err = s.journal.Roll(e); err == nil {
		err = s.begin(r.Before)
	}
	if err != nil {
		return err
	}
	_, err = s.take(e)
	if err == nil && s.alone {
		_ = s.writeWitness() // The seal holds without it, and the next one tries again.
	}
	return err
}

// CheckKey returns an error unless a key is the one with which a data folder is sealed.
func CheckKey(files vfs.FS, folder, keyPath string) error {
	series := seriesIn(files, folder)
	_, last, err := series.Span()
	if err != nil {
		return err
	}
	var first ledger
	enough := errors.New("the first round names the key")
	if _, err := journal.Read(files, series.Segment(last), format, func(e entry) error {
		_, err := first.take(e)
		return cmp.Or(err, enough)
	}); !errors.Is(err, enough) {
		return err
	}
	_, err = openKey(files, keyPath, first.public, "copy that key from another node, and name it with --seal-key")
	return err
}
