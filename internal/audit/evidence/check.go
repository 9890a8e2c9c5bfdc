package evidence

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/afterimage-db/afterimage/internal/store/seal"
)

// These bound what is read of a pack's end, and of its manifest.
const (
	longestSignature = 4 << 10
	longestManifest  = 16 << 20
)

// Result is what the check of a pack has found.
type Result struct {
	// Fault is empty if the pack is as it was signed. Otherwise nothing else is set.
	Fault string `json:"fault,omitempty"`
	// Key is the one that has signed it. Pinned says that a kept seal is by the same.
	Key    string `json:"key,omitempty"`
	Pinned bool   `json:"pinned"`
	// OwnSeal says that the kept seal is the one in the pack, so that it proves nothing if it was taken from there.
	OwnSeal  bool      `json:"own_seal,omitempty"`
	Manifest *Manifest `json:"manifest,omitempty"`
}

// Check needs nothing but the file. The kept seal may be nil. An error means that the file could not be read.
func Check(file io.ReaderAt, size int64, kept *seal.Kept) (Result, error) {
	end := make([]byte, min(size, longestSignature))
	if _, err := file.ReadAt(end, size-int64(len(end))); err != nil && !errors.Is(err, io.EOF) {
		return Result{}, err
	}
	start := bytes.LastIndex(end, []byte(seal.DocumentOrigin))
	if start < 0 {
		return Result{Fault: "it ends in no signature: it is cut short, has been packed anew, or is no pack"}, nil
	}
	signature, sum := string(end[start:]), sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(file, 0, size-int64(len(signature)))); err != nil {
		return Result{}, err
	}
	result, fault := open(file, size, signature, [sha256.Size]byte(sum.Sum(nil)), kept)
	if fault != nil {
		result = Result{Fault: fault.Error()}
	}
	return result, nil
}

// open unpacks nothing before the signature holds.
func open(
	file io.ReaderAt, size int64, signature string, digest [sha256.Size]byte, kept *seal.Kept,
) (r Result, err error) {
	if r.Key, err = seal.CheckDocument(signature, digest); err != nil {
		return r, err
	}
	if r.Manifest, err = readManifest(file, size); err != nil {
		return r, fmt.Errorf("its %s cannot be read: %w", manifestFile, err)
	}
	own, err := seal.ParseKept(r.Manifest.Seal)
	switch {
	case err != nil || !own.SignedBy(r.Key):
		return r, errors.New("the seal in it is not by the key that has signed it")
	case kept == nil:
	case !kept.SignedBy(r.Key):
		return r, fmt.Errorf("it is signed with the key %s, and the kept seal is not: it is forged or another "+
			"mirror's, or the seal is altered", r.Key)
	case kept.Contradicts(own):
		return r, fmt.Errorf("its seal, %s, differs from the kept one of that number: the history was rebuilt", own)
	default:
		r.Pinned, r.OwnSeal = true, kept.Equal(own)
	}
	return r, nil
}

func readManifest(file io.ReaderAt, size int64) (*Manifest, error) {
	files, err := zip.NewReader(file, size)
	if err != nil {
		return nil, err
	}
	content, err := files.Open(manifestFile)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	manifest := &Manifest{}
	return manifest, json.NewDecoder(io.LimitReader(content, longestManifest)).Decode(manifest)
}
