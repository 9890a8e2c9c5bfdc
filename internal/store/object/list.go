package object

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
)

// Listed is one version of an object.
type Listed struct {
	Ref
	Written time.Time
}

// Listing says which objects to list.
type Listing struct {
	// Folder ends in a slash. Only keys that follow After are listed.
	Folder, After string
	// Page is how many to ask for at once, if few are wanted.
	Page int
	// Current leaves out the versions that have been overwritten or deleted, which makes it quicker.
	Current bool
}

// List yields objects in the order of their keys, and the versions of one key newest first.
func (s *Store) List(ctx context.Context, l Listing) iter.Seq2[Listed, error] {
	return func(yield func(Listed, error) bool) {
		options := minio.ListObjectsOptions{Prefix: s.prefix + l.Folder, Recursive: true, MaxKeys: l.Page}
		if l.After != "" {
			options.StartAfter = s.prefix + l.After
		}
		var err error
		if !l.Current {
			options.WithVersions, err = s.keepsVersions(ctx)
		}
		if err != nil {
			yield(Listed{}, err)
			return
		}
		for info := range s.client.ListObjectsIter(ctx, s.bucket, options) {
			if err = info.Err; err != nil {
				break
			}
			ref := Ref{strings.TrimPrefix(info.Key, s.prefix), versionOf(info.VersionID), info.Size}
			if info.IsDeleteMarker || ref.Key <= l.After || strings.HasSuffix(ref.Key, "/") {
				continue
			}
			if !yield(Listed{ref, info.LastModified}, nil) {
				return
			}
		}
		if err = cmp.Or(err, ctx.Err()); err != nil { // The library would just end the list.
			yield(Listed{}, s.explain("list", l.Folder, err))
		}
	}
}

func (s *Store) keepsVersions(ctx context.Context) (bool, error) {
	if known := s.versioned.Load(); known != nil {
		return *known, nil
	}
	config, err := s.client.GetBucketVersioning(ctx, s.bucket)
	// A server without versions may not know the question.
	if err != nil && minio.ToErrorResponse(err).StatusCode != http.StatusNotImplemented {
		return false, s.explain("ask for the versioning of", "", err)
	}
	s.versioned.Store(new(config.Status != "" || s.lock > 0))
	return *s.versioned.Load(), nil
}

// AbortUploads deletes what is left of those in a folder that were cut short. It first lists them, and then asks for
// the keys of those that must go on.
func (s *Store) AbortUploads(ctx context.Context, folder string, goingOn func() (func(key string) bool, error)) error {
	var uploads []minio.ObjectMultipartInfo
	for upload := range s.client.ListIncompleteUploads(ctx, s.bucket, s.prefix+folder, true) {
		if upload.Err != nil {
			return s.explain("list the uploads in", folder, upload.Err)
		}
		uploads = append(uploads, upload)
	}
	if len(uploads) == 0 {
		return nil
	}
	goesOn, err := goingOn()
	for _, upload := range uploads {
		if key := strings.TrimPrefix(upload.Key, s.prefix); err == nil && !goesOn(key) {
			err = s.client.AbortMultipartUpload(ctx, s.bucket, upload.Key, upload.UploadID)
			if minio.ToErrorResponse(err).Code == minio.NoSuchUpload {
				err = nil
			}
			err = s.explain("abort the upload of", key, err)
		}
	}
	return err
}
