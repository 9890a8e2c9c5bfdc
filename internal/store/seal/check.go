package seal

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/mod/sumdb/note"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
	"github.com/afterimage-db/afterimage/internal/base/journal"
)

// Summary says what Check has been through.
type Summary struct {
	Rounds int64 `json:"rounds"`
	// First and Last are the times of the seals.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	Key   string    `json:"key"`
	Bytes int64     `json:"bytes"`
	// Locked counts the seals that a bucket's lock keeps, and that the history bears out.
	Locked int64 `json:"locked,omitempty"`
	// Files has each file that has been sealed, by its path in the data folder.
	Files map[string]File `json:"-"`
}

// File is what the seals say of one.
type File struct {
	// Dropped says that it was to be deleted, and Gone that it has been. Since says that the kept seal was made
	// before that.
	Dropped, Gone, Since bool
	// Unsealed counts its last bytes that no seal covers, if the mirror has not stopped in order.
	Unsealed int64
	// Whole says that it has been read from its first byte.
	Whole bool
}

// checker holds a data folder against its seals.
type checker struct {
	files  vfs.FS
	folder string
	kept   *Kept
	found  func(finding string)
	// wanted says which files are read, by their place.
	wanted func(place string) bool

	// ahead has read the rounds that the check covers, and reads on for what a running mirror deletes meanwhile.
	ahead *journal.SeriesReader[entry]
	seen  ledger

	rounds  *journal.SeriesReader[entry]
	anchors *anchorCheck
	ledger
	summary Summary
	// failed has the files about which there is nothing more to say, and whole those whose first piece is true.
	failed, whole map[string]bool
	forged        bool
	// ends is how far each file is sealed by the last round.
	ends map[string]int64
	open map[string]*frames.File
}

// Check reads every sealed byte of a data folder, changes nothing there, and calls found with each fault.
func Check(
	ctx context.Context, files vfs.FS, folder string, against Against, found func(finding string),
) (Summary, error) {
	all := func(string) bool { return true }
	c := &checker{files: files, folder: folder, kept: against.Kept, found: found, wanted: all}
	return c.run(ctx, math.MaxInt, against.Anchors)
}

// CheckRecent is Check for the last two segments of the seals, and for those files whose place is wanted.
func CheckRecent(ctx context.Context, files vfs.FS, folder string, wanted func(place string) bool,
	found func(finding string)) (Summary, error) {
	return (&checker{files: files, folder: folder, found: found, wanted: wanted}).run(ctx, 2, nil)
}

// readAhead takes in the rounds that it has not seen, for what they drop.
func (c *checker) readAhead(ctx context.Context) error {
	return c.ahead.More(func(e entry) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		_, err := c.seen.take(e)
		return err
	})
}

// run checks the last of the segments.
func (c *checker) run(ctx context.Context, segments int, anchors iter.Seq2[Anchor, error]) (Summary, error) {
	series := seriesIn(c.files, c.folder)
	_, last, err := series.Span()
	if err != nil {
		return Summary{}, err
	}
	first := max(last+1-segments, 0)
	c.ahead = journal.NewSeriesReader[entry](series, format, first, last)
	c.rounds = journal.NewSeriesReader[entry](series, format, first, last)
	// Which files have been dropped is known only at the end, so the rounds are read twice.
	err = c.readAhead(ctx)
	rounds := c.seen.tree.size
	if ctx.Err() != nil || errors.Is(err, disk.ErrNewer) || errors.Is(err, fs.ErrPermission) ||
		errors.Is(err, disk.ErrAway) {
		return Summary{}, errors.Join(err, context.Cause(ctx))
	}
	if err != nil {
		c.found("the seals cannot be read: " + err.Error())
	} else if end := c.ahead.At(); rounds == 0 || endsInBadLine(c.files, series.Segment(end.Segment()), end.Offset()) {
		c.found(c.ahead.Line() + ": it has been changed or removed")
	}
	var stop func()
	c.anchors, stop = newAnchorCheck(anchors)
	defer stop()
	if err := c.checkRounds(ctx, rounds); err != nil {
		return Summary{}, err
	}
	c.checkHistory(ctx)
	c.summary.Rounds, c.summary.Last, c.summary.Key = c.tree.size, c.time, c.public
	c.summary.Locked, c.summary.Files = c.anchors.matched, map[string]File{}
	c.checkEnds()
	return c.summary, cmp.Or(context.Cause(ctx), c.anchors.err)
}

// checkRounds returns an error only if a file is out of reach, which says nothing of what it holds.
func (c *checker) checkRounds(ctx context.Context, rounds int64) error {
	c.ends, c.open = maps.Clone(c.seen.sealed), map[string]*frames.File{}
	c.failed, c.whole = map[string]bool{}, map[string]bool{}
	errDone := errors.New("done")
	err := c.rounds.More(func(e entry) error {
		if c.tree.size == rounds || ctx.Err() != nil {
			return errDone
		}
		return c.checkRound(ctx, e)
	})
	for path := range c.open {
		c.close(path)
	}
	if errors.Is(err, disk.ErrAway) {
		return err
	}
	return nil // It has met the faults that readAhead has.
}

// checkHistory looks for seals that are kept elsewhere, and that the folder's do not reach.
func (c *checker) checkHistory(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	if c.kept != nil && c.kept.rounds > c.tree.size {
		c.found(fmt.Sprintf("the history has been rolled back or rebuilt: the seal of %s is number %d, "+
			"and %s ends at number %d", c.kept.time, c.kept.rounds, c.files.PathJoin(c.folder, FileName), c.tree.size))
	}
	// A running mirror has gone on, and locks a seal only once its folder has it.
	grown := c.tree
	for before := int64(-1); c.anchors.has && before < grown.size; {
		before = grown.size
		_ = c.rounds.More(func(e entry) error { // A round that cannot be read bears nothing out.
			grown.add(e.Round)
			c.anchors.reach(grown.head(time.Time{}))
			return ctx.Err()
		})
	}
	if finding := c.anchors.finding(grown.size); finding != "" {
		c.found(finding)
	}
}

// checkEnds looks at what follows the sealed bytes of each file.
func (c *checker) checkEnds() {
	for _, path := range slices.DeleteFunc(c.grownSinceStop(c.files, c.folder), c.ignores) {
		c.found(c.files.PathJoin(c.folder, path) + " has had bytes added since the mirror stopped")
	}
	for _, path := range slices.DeleteFunc(slices.Sorted(maps.Keys(c.sealed)), c.ignores) {
		place, round := c.files.PathJoin(c.folder, path), c.seen.droppedIn(path)
		size, err := c.sizeOf(place)
		file := File{
			Dropped: round > 0, Gone: errors.Is(err, fs.ErrNotExist), Since: c.kept != nil && round > c.kept.rounds,
			Whole: c.whole[path],
		}
		switch {
		case err != nil || size <= c.sealed[path]:
		case c.closed[path]:
			c.found(fmt.Sprintf("%s has had %d bytes added, after its end at byte %d", place, size-c.sealed[path],
				c.sealed[path]))
		case c.stopped == nil:
			file.Unsealed = size - c.sealed[path]
		}
		c.summary.Files[path] = file
	}
}

func (c *checker) sizeOf(place string) (int64, error) {
	file, err := frames.Open(c.files, place)
	if err != nil {
		return 0, err
	}
	return file.Size, file.Close()
}

// endsInBadLine tells a last line that was altered from one that is being written, or that a crash has torn.
func endsInBadLine(files vfs.FS, path string, good int64) bool {
	file, err := files.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	rest, _ := io.ReadAll(io.NewSectionReader(file, good, 64<<20)) // What cannot be read is no line.
	line, _, whole := bytes.Cut(rest, []byte("\n"))
	return whole && !bytes.ContainsRune(line, 0) && !journal.Sound(rest[:len(line)+1])
}

func (c *checker) checkRound(ctx context.Context, e entry) error {
	if !c.forged && c.verifier != nil && bytes.Contains(e.Round, []byte(`"before"`)) {
		var r round
		if json.Unmarshal(e.Round, &r) == nil && r.Before != nil && !c.bearsOut(r.Before) {
			c.forged = true
			c.found(c.rounds.Line() + ": it does not follow from the seals before it, so one was changed or removed")
		}
	}
	r, err := c.take(e)
	if err != nil {
		return err
	}
	if c.summary.First.IsZero() {
		if r.Before != nil && c.rounds.At().Segment() == 0 {
			c.found(c.rounds.Line() + ": the seals before it have been removed")
		}
		c.summary.First = r.Time
	}
	keys, head := note.VerifierList(c.verifier), c.head()
	if _, err := note.Open([]byte(head.seal(c.verifier, c.signature)), keys); err != nil && !c.forged {
		c.forged = true
		c.found(c.rounds.Line() + ": the signature does not hold, so this line was changed, " +
			"or one before it was removed or moved")
	}
	c.anchors.reach(head)
	if c.kept != nil && c.kept.rounds == c.tree.size {
		if opened, err := note.Open([]byte(c.kept.text), keys); err != nil {
			c.found(fmt.Sprintf("the seal of %s is not signed by this folder's key, %s: the history has been rebuilt, "+
				"or the seal is altered or another mirror's", c.kept.time, c.public))
		} else if opened.Text != head.text() {
			c.found(fmt.Sprintf("the history has been rolled back or rebuilt: its seal number %d, of %s, "+
				"is not the one of %s that was kept",
				c.tree.size, c.time.Format(time.RFC3339), c.kept.time))
		}
	}
	for _, path := range slices.DeleteFunc(r.Grown, c.ignores) {
		c.found(fmt.Sprintf("%s had bytes added while the mirror was stopped, before %s",
			c.files.PathJoin(c.folder, path), r.Time.Format(time.RFC3339)))
	}
	for _, p := range r.Pieces {
		if c.failed[p.Path] || c.ignores(p.Path) {
			continue
		}
		if err := c.checkPiece(ctx, p, r.Time); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) ignores(path string) bool { return !c.wanted(c.files.PathJoin(c.folder, path)) }

func (c *checker) checkPiece(ctx context.Context, p piece, sealed time.Time) error {
	place := c.files.PathJoin(c.folder, p.Path)
	sum, err := c.sumOf(p, place)
	if errors.Is(err, fs.ErrNotExist) && c.seen.droppedIn(p.Path) == 0 {
		_ = c.readAhead(ctx) // A round that cannot be read excuses nothing.
	}
	c.failed[p.Path] = err != nil
	switch {
	case errors.Is(err, disk.ErrAway):
		return err
	case errors.Is(err, fs.ErrNotExist) && c.seen.droppedIn(p.Path) > 0: // One that is still there must still be true.
	case errors.Is(err, fs.ErrNotExist):
		c.found(place + " has been removed")
	case errors.Is(err, io.EOF):
		c.found(fmt.Sprintf("%s has been cut short: it ends between byte %d and %d, and was sealed up to there on %s",
			place, p.From, p.To, sealed.Format(time.RFC3339)))
	case err != nil && !errors.Is(err, frames.ErrDamaged) && !errors.Is(err, disk.ErrGarbled):
		c.found(fmt.Sprintf("%s cannot be read: %v", place, err))
	case err != nil || !bytes.Equal(sum, p.Sum):
		c.found(fmt.Sprintf("%s has been changed between byte %d and %d, which were sealed on %s", place, p.From, p.To,
			sealed.Format(time.RFC3339)))
	default:
		c.summary.Bytes += p.To - p.From
		c.whole[p.Path] = c.whole[p.Path] || p.From == 0
	}
	return nil
}

// sumOf keeps a file open up to its last piece, as many small ones may share a frame.
func (c *checker) sumOf(p piece, place string) (sum []byte, err error) {
	file := c.open[p.Path]
	if file == nil {
		if file, err = frames.Open(c.files, place); err != nil {
			return nil, err
		}
		c.open[p.Path] = file
	}
	sum, err = sumOf(file, p.From, p.To)
	if err != nil || p.To >= c.ends[p.Path] {
		c.close(p.Path)
	}
	return sum, err
}

func (c *checker) close(path string) {
	_ = c.open[path].Close() // It was only read.
	delete(c.open, path)
}
