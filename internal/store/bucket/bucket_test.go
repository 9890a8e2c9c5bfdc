package bucket

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/minio/minio-go/v7"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/store/object"
	"github.com/afterimage-db/afterimage/tests/s3"
)

func TestEachCommitCanBeRecoveredAndOldFilesAreReadFromTheBucket(t *testing.T) {
	s3.Each(t, func(t *testing.T, server *s3.Server) {
		s := newSite(t, server, 0)
		for _, size := range []int{10, 0, mostPieceBytes + 1, 7, 3 * mostPieceBytes, 1} {
			s.append("log/1", size)
			s.append("seals", 10)
			s.pass()
			s.wantRecoverable()
		}
		s.last.Since -= mostCommitsWithPieces
		s.append("log/1", 5)
		s.pass()
		s.restart()
		s.close("log/1", 9, Spare)
		s.close("log/empty", 0, Spare)
		s.close("log/2", 100, ForNow)
		s.close("snapshots/info", 10, Always)
		s.close("snapshots/rows", 700_000, ForRecovery)
		s.settle()
		s.wantRecoverable()
		if !s.isAway("log/1") || !s.isAway("snapshots/rows") || s.isAway("log/2") || s.isAway("snapshots/info") {
			t.Error("the wrong files have left the disk")
		}
		s.wantFiles(s.cache, s.content)
		if names, _ := s.cache.List("/data/log"); !slices.Equal(names, []string{"1", "2", "empty"}) {
			t.Errorf("the folder has %q", names)
		}
		if objects, commits := s.objectsOf("log/1"), len(s.remote.Objects(commitsFolder)); objects != 1 ||
			int64(commits) != s.last.Number-s.last.Since+1 {
			t.Errorf("the bucket still has %d objects of one file, and %d commits", objects, commits)
		}
		s.drop("log/1")
		s.settle()
		if _, err := s.cache.Stat("/data/log/1"); err == nil || s.objectsOf("log/1") > 0 {
			t.Error("a file that was dropped is still there")
		}
	})
}

func TestListingsGoOnPastAPage(t *testing.T) {
	s3.Each(t, func(t *testing.T, server *s3.Server) {
		s := newSite(t, server, time.Hour)
		for i := range mostChanges + 1 {
			s.close(fmt.Sprint("log/", i), 1, Always)
		}
		s.pass()
		s.remote.Overwrite(s.remote.Objects(filesFolder + "log/")[50].Key, "a second version")
		for _, current := range []bool{true, false} {
			count := 0
			listing := object.Listing{Folder: "files/log/", Page: 17, Current: current}
			for _, err := range s.Objects.List(t.Context(), listing) {
				must(t, err)
				count++
			}
			if want := map[bool]int{true: mostChanges + 1, false: mostChanges + 2}[current]; count != want {
				t.Errorf("%d objects are listed, of %d", count, want)
			}
		}
		s.restart()
		s.settle()
		s.wantRecoverable()
		if s.last.Catalog.Key == "" || s.objectsOf("log/7") != 1 {
			t.Errorf("after a restart, a file has %d objects", s.objectsOf("log/7"))
		}
	})
}

func TestNothingLeavesTheDiskUntilTheBucketHasIt(t *testing.T) {
	s3.Each(t, func(t *testing.T, server *s3.Server) {
		s := newSite(t, server, 0)
		s.pass()
		s.close("log/1", 100, Spare)
		s.remote.Inject(s3.Refuse(http.StatusForbidden, "AccessDenied"))
		if err := s.Pass(t.Context()); err == nil || s.Status().Failure == nil || s.tidy() == nil || s.isAway("log/1") {
			t.Fatalf("with a bucket that refuses, the pass gives %v", err)
		}
		s.remote.Inject(nil)
		s.pass()
		s.remote.Delete(s.remote.Objects(filesFolder + "log/1~")[0].Key)
		must(t, s.tidy())
		if s.isAway("log/1") {
			t.Fatal("a file has left the disk, though its object has been deleted")
		}
		s.settle()
		s.wantRecoverable()
		s.remote.Inject(s3.Refuse(http.StatusForbidden, "AccessDenied"))
		if _, err := disk.ReadFile(s.cache, "/data/log/1"); !errors.Is(err, disk.ErrAway) {
			t.Errorf("without the bucket, a read gives %v", err)
		}
		s.remote.Inject(nil)
		release, err := disk.Fetch(t.Context(), s.cache, "/data/log/1")
		must(t, err)
		defer release()
		s.remote.Inject(s3.Down)
		s.wantFiles(s.cache, s.content)
	})
}

func TestThrottlingAndACutUploadOnlyDelay(t *testing.T) {
	s3.Each(t, func(t *testing.T, server *s3.Server) {
		s := newSite(t, server, 0)
		var requests atomic.Int64
		s.remote.Inject(func(w http.ResponseWriter, r *http.Request) bool {
			return requests.Add(1)%4 == 0 && s3.Refuse(http.StatusServiceUnavailable, "SlowDown")(w, r)
		})
		s.close("snapshots/rows", 9<<20, Spare)
		s.pass()
		// The upload breaks in its second part, and cannot even be aborted.
		s.remote.Inject(func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Query().Get("partNumber") == "2" {
				_, _ = io.CopyN(io.Discard, r.Body, 1000)
				return s3.Down(w, r)
			}
			return r.Method == http.MethodDelete && s3.Refuse(http.StatusForbidden, "AccessDenied")(w, r)
		})
		if err := s.tidy(); err == nil || s.isAway("snapshots/rows") || s.Status().Waiting != 9<<20 {
			t.Fatalf("after a cut upload, the status is %+v, %v", s.Status(), err)
		}
		s.append("seals", 1)
		s.pass()
		s.remote.Inject(nil)
		s.settle()
		s.wantRecoverable()
		s.wantFiles(s.cache, s.content)
		for upload := range server.Client.ListIncompleteUploads(t.Context(), s.remote.Name, "dr/site/files/", true) {
			t.Errorf("the upload of %s is left, %v", upload.Key, upload.Err)
		}
	})
}

// A cut of the power ends all writes, to the disk and to the bucket. The last may have arrived unanswered.
func TestAPowerCutAtAnyWriteLosesNothing(t *testing.T) {
	s3.Each(t, func(t *testing.T, server *s3.Server) {
		for cutAt, finished := int64(0), false; !finished; cutAt++ {
			s, memory := newSite(t, server, 0), vfs.NewCrashableMem()
			s.files, s.content = memory, map[string][]byte{}
			s.append("seals", 10)
			s.close("log/1", 1000, Spare)
			s.close("snapshots/rows", 1000, Spare)
			var writes atomic.Int64
			s.files = errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && writes.Add(1) > cutAt {
					return errorfs.ErrInjected
				}
				return nil
			}))
			s.remote.Inject(func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method != http.MethodPut || writes.Add(1) <= cutAt {
					return false
				}
				if writes.Add(1) == cutAt+2 && cutAt%2 == 0 {
					s.remote.Forward(httptest.NewRecorder(), r)
				}
				return s3.Refuse(http.StatusForbidden, "AccessDenied")(w, r)
			})
			s.restart()
			for i := 0; i < 2 && s.Pass(t.Context()) == nil; i++ {
				s.upkeep.nextSweep = time.Now().Add(time.Hour)
				_ = s.upkeep.round(t.Context()) // The cut makes it fail.
			}
			finished = writes.Load() <= cutAt
			s.remote.Inject(nil)
			s.files = memory.CrashClone(vfs.CrashCloneCfg{})
			s.restart()
			s.wantFiles(s.cache, s.content)
			s.append("seals", 10)
			s.pass()
			must(t, s.tidy())
			s.pass()
			s.wantRecoverable()
			s.wantFiles(s.cache, s.content)
			if objects := s.objectsOf("log/1"); objects != 1 {
				t.Fatalf("after a cut at write %d, a file has %d objects", cutAt, objects)
			}
		}
	})
}

func TestTwoMirrorsNeverWriteOnePrefix(t *testing.T) {
	s3.Each(t, func(t *testing.T, server *s3.Server) {
		first := newSite(t, server, 0)
		first.close("log/1", 10, Spare)
		first.settle()
		wantForeign := func(s *site) {
			t.Helper()
			s.append("seals", 1)
			_ = s.Pass(t.Context()) // It may only notice that the bucket has changed.
			if err := s.Pass(t.Context()); !errors.Is(err, ErrForeign) {
				t.Fatalf("a second writer gets %v", err)
			}
		}
		clone := func(files vfs.FS) *site {
			s := &site{t: t, remote: first.remote, files: vfs.NewMem(), content: maps.Clone(first.content),
				final: first.final}
			_, err := vfs.Clone(files, s.files, "/data", "/data")
			must(t, err)
			s.restart()
			return s
		}
		stranger := newSite(t, server, 0)
		stranger.remote = first.remote
		stranger.restart()
		wantForeign(stranger)

		twin := clone(first.files)
		twin.pass()
		twin.append("seals", 5)
		twin.pass()
		wantForeign(first)

		first.content = twin.content
		_, recovery := first.fill(0)
		twin.append("seals", 5)
		twin.pass()
		if err := recovery.Claim(t.Context()); !errors.Is(err, ErrForeign) {
			t.Fatalf("a recovery beside a running mirror gives %v", err)
		}
		b, recovery := first.fill(0)
		must(t, recovery.Claim(t.Context()))
		heir := clone(b.Files)
		wantForeign(twin)
		heir.settle()
		heir.wantFiles(heir.cache, heir.content)
		heir.wantRecoverable()
	})
}

func TestACopyMovesToAnEmptyPrefixAndToNoOther(t *testing.T) {
	s3.Each(t, func(t *testing.T, server *s3.Server) {
		s := newSite(t, server, 0)
		s.close("log/1", 1000, Spare)
		s.settle()
		s.remote.Overwrite("dr/site/files/notes.txt~", "someone else's")
		s.settle()
		if len(s.remote.Objects("files/notes")) != 1 {
			t.Error("an object of someone else's has been deleted")
		}
		old := s.remote.Address
		for _, taken := range []string{"/..", "/files", "/files/empty"} {
			s.remote.Address = "s3://" + path.Join(strings.TrimPrefix(old, "s3://"), taken)
			s.restart()
			if err := s.Pass(t.Context()); !errors.Is(err, ErrForeign) {
				t.Errorf("%s gives %v", s.remote.Address, err)
			}
		}
		s.remote.Address = old + "-new"
		s.restart()
		s.wantFiles(s.cache, s.content)
		s.settle()
		for _, info := range s.remote.Objects("") {
			s.remote.Delete(info.Key)
		}
		s.restart()
		s.wantFiles(s.cache, s.content)
		s.wantRecoverable()
	})
}

func TestALockOutlastsWhoeverHasTheCredentials(t *testing.T) {
	s3.Each(t, func(t *testing.T, server *s3.Server) {
		s := newSite(t, server, time.Hour)
		s.close("log/1", 1000, Spare)
		s.settle()
		s.append("seals", 10)
		s.pass()
		for _, info := range s.remote.Objects("") {
			version := minio.RemoveObjectOptions{VersionID: info.VersionID, GovernanceBypass: true}
			if server.Client.RemoveObject(t.Context(), s.remote.Name, info.Key, version) == nil {
				t.Errorf("%s can be deleted", info.Key)
			}
			s.remote.Overwrite(info.Key, "forged")
			s.remote.Delete(info.Key)
		}
		s.wantRecoverable()
		s.wantFiles(s.cache, s.content)
		var rounds []int64
		for anchor, err := range s.Anchors(t.Context()) {
			must(t, err)
			rounds = append(rounds, anchor.Rounds)
		}
		if !slices.Equal(slices.Compact(rounds), []int64{100, 110}) {
			t.Errorf("the locked seals are %v", rounds)
		}
		s.append("seals", 10)
		s.settle()
		s.wantRecoverable()

		unlockable := newSite(t, server, 0)
		unlockable.lock = time.Hour
		unlockable.restart()
		if err := unlockable.Pass(t.Context()); !errors.Is(err, object.ErrNoLock) {
			t.Errorf("a bucket without Object Lock gives %v", err)
		}
	})
}

func TestALockKeepsWhatAnAdminHasHadTheMirrorDrop(t *testing.T) {
	s3.Each(t, func(t *testing.T, server *s3.Server) {
		s := newSite(t, server, time.Hour)
		s.close("log/1", 1000, Spare)
		s.append("log/2", 10)
		s.settle()
		written := func() time.Time {
			newest, err := s.newest(t.Context(), false)
			must(t, err)
			return newest.Written
		}
		before, asOf := maps.Clone(s.content), written()
		for !time.Now().Truncate(time.Second).After(asOf) { // A server may keep whole seconds.
			time.Sleep(time.Until(asOf.Add(time.Second).Truncate(time.Second)))
		}
		s.drop("log/1")
		s.append("log/2", 20)
		s.append("seals", 10)
		s.settle()

		s.asOf, s.content = asOf, before
		b, recovery := s.fill(0)
		must(t, recovery.Claim(t.Context()))
		s.files, s.asOf = b.Files, time.Time{}
		s.restart()
		s.wantFiles(s.cache, before)
		s.append("log/2", 5)
		s.append("seals", 1)
		s.settle()
		s.wantRecoverable()
		if _, err := b.Find(t.Context(), asOf.Add(-time.Hour)); err == nil {
			t.Error("a recovery goes by a commit from after its time")
		}
	})
}

func TestOnlyALockExcusesWhatCannotBeDeleted(t *testing.T) {
	s3.Each(t, func(t *testing.T, server *s3.Server) {
		s := newSite(t, server, time.Hour)
		s.close("log/1", 10, Spare)
		s.settle()
		s.lock = 0
		s.restart()
		s.close("log/2", 10, Spare)
		s.drop("log/1")
		s.settle()
		s.remote.Inject(func(w http.ResponseWriter, r *http.Request) bool {
			return r.Method == http.MethodDelete && s3.Refuse(http.StatusForbidden, "AccessDenied")(w, r)
		})
		s.drop("log/2")
		s.pass()
		if err := s.tidy(); err == nil || !strings.Contains(err.Error(), "log/2") {
			t.Errorf("without the right to delete, a sweep gives %v", err)
		}
	})
}

func TestAKeyCoversWhatWasThereBeforeAndCanBeChanged(t *testing.T) {
	s3.Each(t, func(t *testing.T, server *s3.Server) {
		s := newSite(t, server, 0)
		newKey := func() {
			var err error
			s.key, err = age.GenerateX25519Identity()
			must(t, err)
			s.restart()
		}
		readable := func() (keys []string) {
			for _, info := range s.remote.Objects("") {
				if content := s.remote.Read(info); !bytes.HasPrefix(content, []byte(ageHeader)) ||
					bytes.Contains(content, []byte(cardNumber)) {
					keys = append(keys, info.Key)
				}
			}
			return keys
		}
		s.close("log/1", 600_000, Spare)
		s.append("log/2", 2*mostPieceBytes)
		s.settle()
		if len(readable()) < 3 {
			t.Fatalf("without a key, only %q can be read", readable())
		}
		newKey()
		s.settle()
		if keys := readable(); len(keys) > 0 {
			t.Errorf("with a key, %q can be read", keys)
		}
		old, before := s.key, s.remote.Objects(filesFolder + "log/1~")[0].Key
		newKey()
		s.append("log/2", 10)
		s.settle()
		s.wantFiles(s.cache, s.content)
		s.wantRecoverable()
		if after := s.remote.Objects(filesFolder + "log/1~")[0].Key; after != before {
			t.Error("a change of the key has rewritten a file")
		}
		for _, s.key = range []*age.X25519Identity{old, nil} {
			if _, err := s.open(vfs.NewMem()).Find(t.Context(), time.Time{}); !errors.Is(err, errKey) {
				t.Errorf("a recovery without the key gives %v", err)
			}
		}
	})
}

func TestABucketThatHasBeenEmptiedIsFilledAgain(t *testing.T) {
	s3.Each(t, func(t *testing.T, server *s3.Server) {
		s := newSite(t, server, 0)
		s.close("log/1", 10, Always)
		for _, folder := range []string{filesFolder, commitKey(1), ""} {
			s.append("log/2", 2*mostPieceBytes)
			s.settle()
			s.append("seals", 1)
			s.pass()
			for _, info := range s.remote.Objects(folder) {
				s.remote.Delete(info.Key)
			}
			s.append("seals", 1)
			_ = s.Pass(t.Context()) // It may only notice that the bucket has changed.
			s.settle()
			s.wantRecoverable()
		}
	})
}
