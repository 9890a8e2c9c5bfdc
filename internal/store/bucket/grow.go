package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
)

const (
	// A file's new bytes ride in the commit up to mostPieceBytes, and those of all files up to mostCommitBytes.
	mostPieceBytes  = 1 << 20
	mostCommitBytes = 16 << 20
	// smallPart is the size below which a part is uploaded again with the next, so that no file gets many.
	smallPart = 16 << 20
)

// growth copies what is new in the files that grow, for one commit.
type growth struct {
	*pass
	next *commit
	// rollUp says that the commit is to need no earlier one.
	rollUp bool

	adding sync.Mutex
	bytes  int64
}

func (p *pass) grow(ctx context.Context, next *commit) error {
	g := &growth{pass: p, next: next}
	// Commits that were written without a key must not be needed once there is one.
	g.rollUp = next.Number-next.Since >= mostCommitsWithPieces || len(p.keys) > 0 && p.last.Clear ||
		p.isLost(commitsFolder)
	next.Growing = map[string]growing{}
	for name, kept := range p.last.Growing {
		if p.isUnknown(name) {
			next.Growing[name] = kept
			g.rollUp = g.rollUp && kept.inParts() == kept.Sum
		}
	}
	if g.rollUp || p.last.Cut.IsZero() {
		next.Since, next.Clear = next.Number, len(p.keys) == 0
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(uploads)
	for _, item := range p.rest {
		group.Go(func() error { return g.copy(ctx, item) })
	}
	return group.Wait()
}

func (c *Copier) isLost(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lost[key]
}

// copied returns what the bucket has of an item.
func (g *growth) copied(name string, item Item) growing {
	g.mu.Lock()
	defer g.mu.Unlock()
	has, staged := g.stagedParts[name]
	if !staged {
		has = g.last.Growing[name]
	}
	if has.Edition != item.Edition || slices.ContainsFunc(has.Parts, func(p part) bool { return !g.sound(p.Object) }) {
		return growing{Edition: item.Edition}
	}
	return has
}

func (g *growth) copy(ctx context.Context, item Item) error {
	name := g.nameOf(item.Path)
	has := g.copied(name, item)
	if item.Size == All || item.Size > has.Sum.Size || g.rollUp && has.inParts() != has.Sum {
		content, size, err := g.open(item)
		if err != nil {
			return fmt.Errorf("%w: %w", errUnreadable, err)
		}
		defer content.Close()
		size = max(size, has.Sum.Size)
		if lacks := size - has.Sum.Size; !g.rollUp && g.hasRoom(lacks) {
			has, err = g.addPiece(name, has, content, lacks)
		} else if size > has.inParts().Size {
			has, err = g.addPart(ctx, name, has, content, size)
		}
		if err != nil {
			return err
		}
	}
	g.adding.Lock()
	defer g.adding.Unlock()
	g.next.Growing[name] = has
	return nil
}

func (g *growth) open(item Item) (_ disk.Content, size int64, _ error) {
	if item.Open != nil {
		content, err := item.Open()
		return content, item.Size, err
	}
	local, err := frames.Open(g.cache, item.Path)
	if err != nil {
		return nil, 0, err
	}
	if item.Size == All {
		return local, local.Size, nil
	}
	return local, item.Size, nil
}

func (g *growth) hasRoom(bytes int64) bool {
	g.adding.Lock()
	defer g.adding.Unlock()
	if bytes > mostPieceBytes || g.bytes+bytes > mostCommitBytes {
		return false
	}
	g.bytes += bytes
	return true
}

func (g *growth) addPiece(name string, has growing, content io.ReaderAt, size int64) (growing, error) {
	p := piece{Name: name, Edition: has.Edition, From: has.Sum.Size, Size: int(size), data: make([]byte, size)}
	if size == 0 {
		return has, nil
	}
	if n, err := content.ReadAt(p.data, p.From); n < p.Size {
		return has, fmt.Errorf("%w: %s: %w", errUnreadable, g.pathOf(name), err)
	}
	_, _ = has.Sum.Write(p.data) // It never fails.
	g.adding.Lock()
	defer g.adding.Unlock()
	g.next.Pieces = append(g.next.Pieces, p)
	return has, nil
}

// addPart uploads all that the file's parts lack, and so takes the place of its pieces.
func (g *growth) addPart(
	ctx context.Context, name string, has growing, content io.ReaderAt, size int64,
) (growing, error) {
	for g.rollUp && len(has.Parts) > 0 {
		if last := has.Parts[len(has.Parts)-1].Size; last >= smallPart || last > 2*(size-has.inParts().Size) {
			break
		}
		has.Parts = has.Parts[:len(has.Parts)-1]
	}
	sum := has.inParts()
	from := sum.Size
	// What is read again must be what was copied before, or damage here would spread there.
	again := io.NewSectionReader(content, from, has.Sum.Size-from)
	if _, err := io.Copy(&sum, again); err != nil || sum != has.Sum {
		return has, fmt.Errorf("%w: %s: %w", errUnreadable, g.pathOf(name),
			cmp.Or(err, errors.New("it has changed since it was first copied; run `afterimage audit verify`")))
	}
	key, k, release := g.hold(name)
	defer release()
	sum = has.inParts()
	o, err := g.upload(ctx, k, key, io.TeeReader(io.NewSectionReader(content, from, size-from), &sum), size-from, true)
	if err != nil {
		return has, err
	}
	has.Sum, has.Parts = sum, append(slices.Clip(has.Parts), part{o, sum})
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stagedParts[name] = has
	return has, nil
}
