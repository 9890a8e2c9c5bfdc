package bucket

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"math"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/core/progress"
	"github.com/afterimage-db/afterimage/internal/store/object"
	"github.com/afterimage-db/afterimage/tests/s3"
)

func TestMain(m *testing.M) {
	defer s3.Close()
	m.Run()
}

// site is a data folder in memory, with its bucket.
type site struct {
	t      *testing.T
	remote *s3.Bucket
	lock   time.Duration
	key    *age.X25519Identity
	files  vfs.FS
	// asOf is for a recovery.
	asOf time.Time
	// content is what each file should hold, by name. final are those that have stopped growing.
	content map[string][]byte
	final   map[string]Keep

	*Copier
	upkeep *upkeep
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSite(t *testing.T, server *s3.Server, lock time.Duration) *site {
	s := &site{t: t, remote: server.NewBucket(t, lock > 0), lock: lock, files: vfs.NewMem(),
		content: map[string][]byte{}, final: map[string]Keep{}}
	s.append("seals", 100)
	s.restart()
	return s
}

func (s *site) open(files vfs.FS) *Bucket {
	objects, err := object.Connect(object.Config{Address: s.remote.Address, Endpoint: s.remote.Endpoint, Lock: s.lock})
	must(s.t, err)
	return &Bucket{Objects: objects, Files: files, Folder: "/data", Key: s.key}
}

// restart leaves no room in the cache.
func (s *site) restart() {
	s.Copier = s.open(s.files).NewCache(s.t.Context()).NewCopier(0, s.cut, slog.New(slog.DiscardHandler))
	s.upkeep = &upkeep{Copier: s.Copier, away: map[string]bool{}}
}

func (s *site) cut(context.Context) (Cut, error) {
	root := sha256.Sum256(s.content["seals"])
	cut := Cut{Seal: fmt.Sprintf("afterimage seal 1\n%d\n%s\ntime\n\nsignature\n", len(s.content["seals"]),
		tlog.Hash(root))}
	for name, content := range s.content {
		item := Item{Path: "/data/" + name, Size: int64(len(content))}
		if keep, is := s.final[name]; is {
			item.Final, item.Keep, item.Optional = item.Path, keep, strings.HasPrefix(name, "snapshots/")
		}
		cut.Items = append(cut.Items, item)
	}
	return cut, nil
}

const cardNumber = "4111111111111111"

func (s *site) append(name string, size int) {
	more := make([]byte, size)
	_, _ = rand.Read(more)
	copy(more, cardNumber)
	s.content[name] = append(slices.Clip(s.content[name]), more...)
	must(s.t, disk.MakeFolder(s.files, path.Dir("/data/"+name)))
	must(s.t, disk.WriteFile(s.files, "/data/"+name, s.content[name]))
}

func (s *site) close(name string, size int, keep Keep) {
	s.append(name, size)
	s.final[name] = keep
}

func (s *site) drop(name string) {
	must(s.t, s.cache.Remove("/data/"+name))
	delete(s.content, name)
}

func (s *site) pass() { s.t.Helper(); must(s.t, s.Pass(s.t.Context())) }

// settle runs both lanes until they have nothing left to do.
func (s *site) settle() {
	s.t.Helper()
	for range 3 {
		s.pass()
		must(s.t, s.tidy())
	}
}

// tidy runs one round of the second lane, with the commits that a sweep waits for.
func (s *site) tidy() error {
	s.upkeep.nextSweep, s.upkeep.lastSweep = time.Time{}, time.Time{}
	done := make(chan error, 1)
	go func() { done <- s.upkeep.round(s.t.Context()) }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(5 * time.Millisecond):
			s.mu.Lock()
			wanted := s.wanted
			s.mu.Unlock()
			if wanted {
				_ = s.Pass(s.t.Context()) // The sweep fails if this does.
			}
		}
	}
}

func (s *site) wantFiles(files vfs.FS, content map[string][]byte) {
	s.t.Helper()
	for name, want := range content {
		if got, err := disk.ReadFile(files, "/data/"+name); err != nil || !bytes.Equal(got, want) {
			s.t.Fatalf("%s has %d bytes, and should have %d (%v)", name, len(got), len(want), err)
		}
	}
}

// fill recovers into a new folder, without claiming the prefix.
func (s *site) fill(cacheSize int64) (*Bucket, *Recovery) {
	s.t.Helper()
	b := s.open(vfs.NewMem())
	r, err := b.Find(s.t.Context(), s.asOf)
	must(s.t, err)
	must(s.t, r.Fill(s.t.Context(), cacheSize, new(progress.Board).Start("recover")))
	return b, r
}

func (s *site) wantRecoverable() {
	s.t.Helper()
	b, _ := s.fill(math.MaxInt64)
	s.wantFiles(b.Files, s.content)
}

func (s *site) isAway(name string) bool { return s.cache.IsAway("/data/" + name) }

func (s *site) objectsOf(name string) int { return len(s.remote.Objects(filesFolder + name + "~")) }
