package object

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
)

// Ref names one version of an object. A lock protects the version, and not the key.
type Ref struct {
	// Key is relative to the prefix.
	Key     string `json:"key"`
	Version string `json:"version,omitempty"`
	Stored  int64  `json:"stored"`
}

// partBytes is how much of an upload is in memory at once, unless the object would need too many parts.
const partBytes = 8 << 20

// Put stores an object of about some size. The server has checked each part against its checksum when it returns.
func (s *Store) Put(ctx context.Context, key string, content io.Reader, about int64) (Ref, error) {
	var first bytes.Buffer
	size, err := io.CopyN(&first, content, partBytes)
	options := s.putOptions()
	if errors.Is(err, io.EOF) {
		return s.put(ctx, key, bytes.NewReader(first.Bytes()), size, options)
	}
	if err != nil {
		return Ref{}, err
	}
	const mostParts = 9000
	options.PartSize = uint64(max(partBytes, about/mostParts))
	return s.put(ctx, key, io.MultiReader(&first, content), -1, options)
}

// PutFirst stores an object unless the key has one. Of several writers, one succeeds.
func (s *Store) PutFirst(ctx context.Context, key string, content []byte) (Ref, error) {
	options := s.putOptions()
	options.DisableMultipart = true
	options.SetMatchETagExcept("*")
	return s.put(ctx, key, bytes.NewReader(content), int64(len(content)), options)
}

func (s *Store) putOptions() minio.PutObjectOptions {
	options := minio.PutObjectOptions{SendContentMd5: true, DisableContentSha256: true}
	if s.lock > 0 {
		options.Mode, options.RetainUntilDate = minio.Compliance, time.Now().Add(s.lock+time.Second).UTC()
	}
	return options
}

func (s *Store) put(
	ctx context.Context, key string, content io.Reader, size int64, options minio.PutObjectOptions,
) (Ref, error) {
	info, err := s.client.Client.PutObject(ctx, s.bucket, s.prefix+key, content, size, options)
	if err != nil {
		return Ref{}, s.explain("write", key, err)
	}
	ref := Ref{Key: key, Version: versionOf(info.VersionID), Stored: info.Size}
	if s.lock > 0 && ref.Version == "" {
		return Ref{}, s.errNoLock()
	}
	return ref, nil
}

func versionOf(id string) string {
	if id == "null" {
		return ""
	}
	return id
}

// Get returns an object's bytes from an offset on, up to a length.
func (s *Store) Get(ctx context.Context, ref Ref, offset, length int64) (io.ReadCloser, error) {
	options := minio.GetObjectOptions{VersionID: ref.Version}
	if length = min(length, ref.Stored-offset); length < ref.Stored {
		if err := options.SetRange(offset, offset+length-1); err != nil {
			return nil, err
		}
	}
	body, _, _, err := s.client.GetObject(ctx, s.bucket, s.prefix+ref.Key, options)
	if err != nil {
		return nil, s.explain("read", ref.Key, err)
	}
	return download{body, func(err error) error { return s.explain("read", ref.Key, err) }}, nil
}

// download tells a connection that breaks from an object that ends early.
type download struct {
	io.ReadCloser
	explain func(error) error
}

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // Only the bare one is the end.
		err = d.explain(err)
	}
	return n, err
}

// Confirm returns an error unless the server has an object, at its size.
func (s *Store) Confirm(ctx context.Context, ref Ref) error {
	info, err := s.client.StatObject(ctx, s.bucket, s.prefix+ref.Key, minio.StatObjectOptions{VersionID: ref.Version})
	if err == nil && info.Size != ref.Stored {
		return fmt.Errorf("%s has %d bytes, and had %d: %w", s.Place(ref.Key), info.Size, ref.Stored, ErrMissing)
	}
	return s.explain("look for", ref.Key, err)
}

// Remove deletes a version for good, or returns ErrLocked.
func (s *Store) Remove(ctx context.Context, ref Ref) error {
	err := s.explain("delete", ref.Key,
		s.client.RemoveObject(ctx, s.bucket, s.prefix+ref.Key, minio.RemoveObjectOptions{VersionID: ref.Version}))
	if !errors.Is(err, ErrRefused) {
		return err
	}
	// Servers refuse for a lock as they do for lack of a right.
	_, until, unknown := s.client.GetObjectRetention(ctx, s.bucket, s.prefix+ref.Key, ref.Version)
	if unknown == nil && until != nil && time.Since(*until) < time.Minute {
		return ErrLocked
	}
	return err
}

// CheckLock returns an error if objects are to be locked, and the server says that the bucket cannot do that.
func (s *Store) CheckLock(ctx context.Context) error {
	if s.lock == 0 {
		return nil
	}
	state, _, _, _, err := s.client.GetObjectLockConfig(ctx, s.bucket)
	if code := minio.ToErrorResponse(err).Code; err == nil && state != "Enabled" ||
		strings.Contains(code, "ObjectLockConfiguration") || code == minio.NotImplemented {
		return s.errNoLock()
	}
	if err = s.explain("ask about", "", err); !errors.Is(err, ErrRefused) { // A write will tell then.
		return err
	}
	return nil
}

// Place names an object for a person.
func (s *Store) Place(key string) string { return strings.TrimSuffix(s.Address()+"/"+key, "/") }
