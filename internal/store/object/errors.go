package object

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/minio/minio-go/v7"
)

var (
	// ErrMissing means that the server answers, and does not have an object.
	ErrMissing = errors.New("the bucket does not have it")
	// ErrRefused means that the server answers, and does not allow something.
	ErrRefused = errors.New("the server refuses")
	// ErrFailed is any other failure of a request. It may pass.
	ErrFailed = errors.New("the request failed")
	// ErrLocked means that a version cannot be deleted yet.
	ErrLocked = errors.New("it is locked")
	// ErrNoLock means that the bucket was not made for Object Lock.
	ErrNoLock = errors.New("has no Object Lock")
)

func (s *Store) errNoLock() error {
	return fmt.Errorf("--bucket-lock: the bucket %s %w; turn that on, or use a bucket that was made with it",
		s.bucket, ErrNoLock)
}

// RequestError keeps its cause as text, so that a connection's io.ErrUnexpectedEOF never passes for a file's end.
type RequestError struct {
	kind error
	text string
}

func (e RequestError) Error() string { return e.text }
func (e RequestError) Unwrap() error { return e.kind }

func (s *Store) explain(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	answer := minio.ToErrorResponse(err)
	kind, remedy := ErrFailed, "check --bucket-endpoint, and that server"
	switch {
	case answer.Code == minio.NoSuchBucket:
		kind, remedy = ErrRefused, "make the bucket, or check --bucket"
	case answer.Code == minio.NoSuchKey, answer.Code == minio.NoSuchVersion:
		kind, remedy = ErrMissing, "something else has deleted it, such as a lifecycle rule"
	case answer.StatusCode == http.StatusPreconditionFailed:
		remedy = "it has been written already"
	case answer.StatusCode == http.StatusBadRequest, answer.StatusCode == http.StatusUnauthorized,
		answer.StatusCode == http.StatusForbidden, answer.StatusCode == http.StatusNotImplemented:
		kind, remedy = ErrRefused, "check the AWS_* credentials, their region, and what they may do"
	case answer.StatusCode != 0:
		remedy = "the server may be overloaded"
	}
	if failure, is := errors.AsType[*url.Error](err); is { // Its URL would say the same again.
		err = failure.Err
	}
	return RequestError{kind,
		fmt.Sprintf("cannot %s %s: %s; %s", verb, s.Place(key), strings.TrimSuffix(err.Error(), "."), remedy)}
}
