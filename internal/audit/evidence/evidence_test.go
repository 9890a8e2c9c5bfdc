package evidence

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/audit/trail"
	"github.com/afterimage-db/afterimage/internal/core/change"
	"github.com/afterimage-db/afterimage/internal/store/seal"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSealer(t testing.TB) *seal.Sealer {
	sealer, err := seal.Open(seal.Config{Files: vfs.NewMem(), KeyPath: "seal.key"})
	check(t, err)
	check(t, sealer.Resume())
	return sealer
}

func packOf(sealer *seal.Sealer, changes trail.Records) Pack {
	return Pack{
		Manifest: Manifest{Made: time.Now(), Until: time.Now()},
		Changes:  changes, AccountChanges: trail.List(nil), Actions: trail.List(nil),
		Findings: func(visit func(Finding) error) error { return visit(Finding{Kind: "drill", Text: "<b>late"}) },
		SealNow:  func() (string, error) { return sealer.Newest(), nil }, Sign: sealer.SignDocument,
	}
}

func written(t *testing.T, pack Pack) []byte {
	var file bytes.Buffer
	check(t, pack.Write(&file))
	return file.Bytes()
}

func checked(t *testing.T, file []byte, kept *seal.Kept) Result {
	result, err := Check(bytes.NewReader(file), int64(len(file)), kept)
	check(t, err)
	return result
}

func TestAnyByteThatIsChangedAddedOrRemovedIsFound(t *testing.T) {
	sealer := newSealer(t)
	var small bytes.Buffer
	z := newSignedZip(&small, time.Now())
	check(t, z.add(manifestFile, asJSON(Manifest{Seal: sealer.Newest()})))
	check(t, z.close(sealer.SignDocument))
	file := small.Bytes()
	if result := checked(t, file, nil); result.Fault != "" {
		t.Fatal(result.Fault)
	}
	wantFault := func(what string, at int, parts ...[]byte) {
		if checked(t, slices.Concat(parts...), nil).Fault == "" {
			t.Errorf("%s at %d of %d is not found", what, at, len(file))
		}
	}
	for at := range file {
		wantFault("a changed byte", at, file[:at], []byte{file[at] ^ 1}, file[at+1:])
		wantFault("a removed byte", at, file[:at], file[at+1:])
		wantFault("an added byte", at, file[:at+1], []byte("\n"), file[at+1:])
		wantFault("a cut", at, file[:at])
	}
	for at := len(file) - 3; at < len(file); at++ { // Base64 has spare bits there.
		for other := range byte(255) {
			wantFault("another last digit", at, file[:at], []byte{file[at] + 1 + other}, file[at+1:])
		}
	}
	wantFault("a byte in front", 0, []byte{0}, file)
	wantFault("the signature twice", 0, file, file[bytes.LastIndex(file, []byte("— ")):])
}

func TestAKeptSealPinsTheKeyAndNoSignaturePassesForOne(t *testing.T) {
	ours, theirs := newSealer(t), newSealer(t)
	kept, err := seal.ParseKept(ours.Newest())
	check(t, err)
	if result := checked(t, written(t, packOf(ours, trail.List(nil))), kept); !result.Pinned || result.Key == "" {
		t.Errorf("a sound pack gives %+v", result)
	}
	forged := packOf(theirs, trail.List(nil))
	if result := checked(t, written(t, forged), kept); !strings.Contains(result.Fault, "the kept seal is not") {
		t.Errorf("another key's pack gives %+v", result)
	}
	forged.SealNow = packOf(ours, nil).SealNow
	if result := checked(t, written(t, forged), nil); !strings.Contains(result.Fault, "the seal in it") {
		t.Errorf("a pack with a borrowed seal gives %+v", result)
	}
	signature, err := ours.SignDocument([sha256.Size]byte{})
	check(t, err)
	if _, err := seal.ParseKept(signature); err == nil {
		t.Error("a signature passes for a seal")
	}
	if _, err := seal.CheckDocument(ours.Newest(), [sha256.Size]byte{}); err == nil {
		t.Error("a seal passes for a signature")
	}
}

func TestAPackCountsCopiesAndReviewsApart(t *testing.T) {
	row := func(position, copyOf string, reviews ...change.Review) change.Record {
		return change.Record{Source: "shop", Position: position, Op: change.Insert, CopyOf: copyOf, Reviews: reviews}
	}
	file := written(t, packOf(newSealer(t), trail.List([]change.Record{
		row("b.1:4", ""), row("b.1:4", ""), row("b.1:5", "shop.t"), {Op: change.Admin},
		row("b.1:6", "", change.Review{By: "eve", Ticket: "CHG-7"}),
	})))
	manifest := checked(t, file, nil).Manifest
	if c := manifest.Counts; c.Changes != 4 || c.Copied != 1 || c.Transactions != 2 || *c.Unreviewed != 1 {
		t.Errorf("the counts are %+v", c)
	}
	files, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	check(t, err)
	for _, listed := range manifest.Files {
		content, err := fs.ReadFile(files, listed.Name)
		if err != nil || fmt.Sprintf("%x", sha256.Sum256(content)) != listed.SHA256 {
			t.Errorf("%s is not as the manifest has it: %v", listed.Name, err)
		}
	}
	page, err := fs.ReadFile(files, "summary.html")
	check(t, err)
	for _, want := range []string{"ticket CHG-7", "1 check failed", "&lt;b&gt;late", ">copied<"} {
		if !bytes.Contains(page, []byte(want)) {
			t.Errorf("the summary lacks %q:\n%s", want, page)
		}
	}
}

func TestAPackThatFailsIsNotSigned(t *testing.T) {
	lost := errors.New("the trail cannot be read")
	var file bytes.Buffer
	err := packOf(newSealer(t), func(yield func(change.Record, error) bool) {
		_ = yield(change.Record{Op: change.Insert}, nil) && yield(change.Record{}, lost)
	}).Write(&file)
	if !errors.Is(err, lost) || checked(t, file.Bytes(), nil).Fault == "" {
		t.Errorf("got %v", err)
	}
}
