package replica

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/base/disk"
)

func TestAnEncryptedFileIsMendedOrCopiedAgainWhereverItIsDamaged(t *testing.T) {
	l := newLeader(t)
	l.work(t)
	for _, mends := range []bool{true, false} {
		below := vfs.NewMem()
		f := open(t, crypt.NewRing().Files(below, nil))
		check(t, copyFrom(t, l, f, l.peer))
		for _, at := range []func(size int) int{
			func(int) int { return 0 }, func(size int) int { return size - 1 },
		} {
			stored, err := disk.ReadFile(below, "/data/log")
			check(t, err)
			stored[at(len(stored))] ^= 1
			check(t, disk.WriteFile(below, "/data/log", stored))
			if found := damage(t, f); !slices.Equal(found, []string{"log"}) {
				t.Fatalf("the scrub finds %q", found)
			}
			if mends {
				check(t, f.Mend(t.Context(), "log", l.peer))
			} else { // As when the node has fallen behind, since it could not append.
				sum := l.wanted("log")
				l.write(t, "/data/log", sum.Size, []byte("more"))
				check(t, copyFrom(t, l, f, l.peer))
			}
			wantAlike(t, "afterwards", f, l.Folder)
		}
	}
}

func TestAnEncryptedPartThatIsDamagedIsFetchedAgain(t *testing.T) {
	n := newTrio(t, vfs.NewMem())
	check(t, n.store(t, "/data/rows", noise(chunkBytes+1)))
	for _, at := range []int64{0, (chunkBytes - syncBytes) / 2, -1} {
		below, ring := vfs.NewMem(), crypt.NewRing()
		f := &follower{Folder: open(t, ring.Files(below, nil))}
		check(t, errors.Join(f.Found(t.Context()), f.Apply(1, n.entries[0])))
		lack, _ := errors.AsType[*LackError](f.Apply(2, n.entries[1]))
		_, err := f.staging.advance(t.Context(), lack.File, n.peer, "rows")
		check(t, err)
		stored, err := disk.ReadFile(below, f.staging.part(lack.File.ID))
		check(t, err)
		if at < 0 {
			clear(stored[len(stored)/2:])
		} else {
			stored[at] ^= 1
		}
		check(t, disk.WriteFile(below, f.staging.part(lack.File.ID), stored))

		f = &follower{Folder: open(t, f.Files)}
		_ = f.Fetch(t.Context(), lack.File, n.peer, "rows", func(int64) {}) // One try may go on finding the damage.
		f.catchUp(t, n.entries, n.Folder)
		wantAlike(t, fmt.Sprint("damage at ", at), f.Folder, n.Folder)
	}
}
