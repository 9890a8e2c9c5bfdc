package bucket

import (
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/afterimage-db/afterimage/internal/store/object"
	"github.com/afterimage-db/afterimage/internal/store/seal"
)

// An anchor is an empty object whose key has a seal's number and root. So a listing alone gives them all, in order.
func anchorKey(a seal.Anchor) string {
	return fmt.Sprintf("%s%015d-%x", sealsFolder, a.Rounds, a.Root[:])
}

// anchor locks a seal that a commit has.
func (c *Copier) anchor(ctx context.Context, newest string) error {
	if c.Objects.Lock() == 0 || newest == c.anchored {
		return nil
	}
	a, err := seal.AnchorOf(newest)
	if err == nil {
		_, err = c.Objects.Put(ctx, anchorKey(a), strings.NewReader(""), 0)
	}
	if err == nil {
		c.anchored = newest
	}
	return err
}

// Anchors yields the seals that have been locked, oldest first, even if someone has since deleted their keys.
func (b *Bucket) Anchors(ctx context.Context) iter.Seq2[seal.Anchor, error] {
	return func(yield func(seal.Anchor, error) bool) {
		for listed, err := range b.Objects.List(ctx, object.Listing{Folder: sealsFolder}) {
			if err != nil {
				yield(seal.Anchor{}, fmt.Errorf("the seals in the bucket cannot be read: %w", err))
				return
			}
			a := seal.Anchor{Place: b.Objects.Place(listed.Key), Time: listed.Written}
			var root []byte
			_, _ = fmt.Sscanf(listed.Key, sealsFolder+"%d-%x", &a.Rounds, &root) // What is not read differs below.
			copy(a.Root[:], root)
			if anchorKey(a) == listed.Key && !yield(a, nil) {
				return
			}
		}
	}
}

// sweepAnchors deletes those whose lock has run out, but for the newest. A mirror without a lock leaves them alone.
func (u *upkeep) sweepAnchors(ctx context.Context) error {
	if u.Objects.Lock() == 0 {
		return nil
	}
	var expired *object.Ref
	for listed, err := range u.Objects.List(ctx, object.Listing{Folder: sealsFolder}) {
		if err == nil && expired != nil {
			err = u.remove(ctx, *expired)
		}
		if err != nil || !u.unlocked(listed) {
			return err
		}
		expired = &listed.Ref
	}
	return nil
}
