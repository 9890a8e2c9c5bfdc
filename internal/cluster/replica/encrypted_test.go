package replica

import (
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
