package offsite

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/core/stream"
	"github.com/afterimage-db/afterimage/internal/store/archive"
	"github.com/afterimage-db/afterimage/internal/store/bucket"
	"github.com/afterimage-db/afterimage/mirror/internal/pipeline"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// listSource adds the files of a source that have stopped growing, and returns what adds the rest.
func (t *cut) listSource(p *pipeline.Pipeline) (rest func(), err error) {
	s := p.Source
	t.copied[s] = s.Progress().Committed
	state, wanted := s.Archive.State(), wantsOf(p)
	for _, file := range state.Closed {
		t.addClosed(s, file, wanted.keep(file))
	}
	first, _, err := s.Facts.Series.Span()
	if err != nil {
		return nil, err
	}
	facts := t.listSeries(s.Facts.Series, first, s.Facts.End(), bucket.Spare)
	t.addSnapshots(s, wanted)
	return func() {
		facts()
		t.addSealed(s.Archive.JournalPath(), nil)
		for at, now := state.Received, s.Archive.State(); !at.IsZero(); at.File++ {
			file := now.FileFrom(at)
			t.addSealed(s.Archive.Path(file.End), func() (disk.Content, error) { return s.Archive.Open(file.End) })
			t.addSealed(s.Archive.Path(file.End)+archive.ReceiptsSuffix, nil)
			if at = file.End; !file.Closed {
				break
			}
		}
	}, t.addOrphans(s.Folders.Orphans)
}

func (t *cut) addClosed(s *source.Source, file archive.File, keep bucket.Keep) {
	path := s.Archive.Path(file.End)
	log := bucket.Item{Path: path, Size: file.End.Offset, Keep: keep,
		Open: func() (disk.Content, error) { return s.Archive.Open(file.End) }}
	if file.Compressed > 0 {
		log.Final = path + frames.Suffix
		// A plain one counts, if it is there. It may be a copy from the source, or of before the bucket had the other.
		if t.Copier.Has(path) || !t.Copier.Has(log.Final) && t.exists(path) {
			log.Final = path
		}
	}
	receipts := path + archive.ReceiptsSuffix
	t.Items = append(t.Items, log, bucket.Item{Path: receipts, Size: bucket.All, Final: receipts, Keep: keep})
}

func (t *cut) exists(path string) bool {
	_, err := t.Files.Stat(path)
	return err == nil
}

// wants says from where on the log is wanted on the local disk.
type wants struct {
	now, recovery stream.Position
	// newest is the id of the snapshot that a recovery would load. loading says that a standby is about to.
	newest  string
	loading bool
	// mayLeave is the source's, or nil if that cannot tell.
	mayLeave func(archive.File) bool
}

func wantsOf(p *pipeline.Pipeline) (w wants) {
	s := p.Source
	positions := []stream.Position{p.Recorder.Status.Get().Final}
	w.recovery = s.Progress().Committed
	if newest, has := s.NewestSnapshot(); has {
		w.recovery, w.newest = newest.Position, newest.ID
	}
	for _, standby := range p.Standbys.List() {
		at := standby.Status.Get().Applied
		if at.IsZero() {
			at, w.loading = w.recovery, true
		}
		positions = append(positions, at)
	}
	// An XA transaction is read from where it was prepared. If the queue cannot tell, all stays.
	if needed, err := s.Queue.Needed(slices.MinFunc(positions, stream.Position.Compare)); err == nil {
		w.now = needed
	}
	w.mayLeave, _ = s.MayLeave()
	return w
}

func (w wants) keep(file archive.File) bucket.Keep {
	switch end := file.End; {
	case !end.Before(w.now.At(0)), w.mayLeave == nil, !w.mayLeave(file):
		return bucket.ForNow
	case !end.Before(w.recovery.At(0)):
		return bucket.ForRecovery
	}
	return bucket.Spare
}

// addSnapshots adds the newest first, as that is the one to have in the bucket.
func (t *cut) addSnapshots(s *source.Source, wanted wants) {
	for _, info := range slices.Backward(s.Snapshots.List()) {
		if info.Damage != "" {
			continue
		}
		rows := bucket.Spare
		if info.ID == wanted.newest && wanted.loading {
			rows = bucket.ForNow
		} else if info.ID == wanted.newest {
			rows = bucket.ForRecovery
		}
		for i, path := range s.Snapshots.Paths(info) {
			t.Items = append(t.Items, bucket.Item{Path: path, Size: bucket.All, Final: path, Optional: true,
				Keep: []bucket.Keep{bucket.Always, bucket.Always, rows}[i]})
		}
	}
}

// addOrphans adds the ends of old primaries' logs, each of which is replaced when it is read again.
func (t *cut) addOrphans(folder string) error {
	names, err := t.Files.List(folder)
	for i := 0; i < len(names) && err == nil; i++ {
		path := filepath.Join(folder, names[i])
		var info fs.FileInfo
		if info, err = t.Files.Stat(path); err != nil || strings.HasSuffix(path, disk.DraftSuffix) {
			continue
		}
		if info.IsDir() {
			err = t.addOrphans(path)
		} else {
			edition := fmt.Sprint(info.Size(), "@", info.ModTime().Unix())
			t.Items = append(t.Items, bucket.Item{Path: path, Size: info.Size(), Edition: edition})
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
