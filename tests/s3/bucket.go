package s3

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"

	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// Bucket is one of a test's own, behind a proxy that can fail.
type Bucket struct {
	*Server
	Name string
	// Address and Endpoint are for --bucket and --bucket-endpoint.
	Address, Endpoint string

	// Forward passes a request on to the server.
	Forward http.HandlerFunc

	t     sandbox.T
	fault atomic.Pointer[Fault]
}

// Fault may answer a request in the server's place, and reports whether it has.
type Fault func(http.ResponseWriter, *http.Request) bool

// NewBucket makes one, with Object Lock if asked.
func (s *Server) NewBucket(t sandbox.T, lockable bool) *Bucket {
	t.Helper()
	b := &Bucket{Server: s, Name: "b-" + strings.ToLower(rand.Text()[:12]), t: t}
	b.check(s.Client.MakeBucket(context.Background(), b.Name, minio.MakeBucketOptions{ObjectLocking: lockable}))
	target, err := url.Parse(s.URL)
	b.check(err)
	proxy := httputil.NewSingleHostReverseProxy(target) // It keeps the Host header, which is signed.
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	b.Forward = proxy.ServeHTTP
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fault := b.fault.Load(); fault == nil || *fault == nil || !(*fault)(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		b.Inject(Down)
		front.CloseClientConnections()
		front.Close()
	})
	b.Address, b.Endpoint = "s3://"+b.Name+"/dr/site", front.URL
	return b
}

func (b *Bucket) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("the bucket %s: %v", b.Name, err)
	}
}

// Flags are those of a mirror that uses the bucket.
func (b *Bucket) Flags(more ...string) []string {
	return append([]string{"--bucket", b.Address, "--bucket-endpoint", b.Endpoint}, more...)
}

// Inject has each request from now on meet a fault, or with nil none.
func (b *Bucket) Inject(fault Fault) { b.fault.Store(&fault) }

// Down cuts each connection.
func Down(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) }

// Hang never answers.
func Hang(_ http.ResponseWriter, r *http.Request) bool {
	_, _ = io.Copy(io.Discard, r.Body) // Only then is a client that leaves noticed.
	<-r.Context().Done()
	return true
}

// Refuse answers with an error of S3's.
func Refuse(status int, code string) Fault {
	return func(w http.ResponseWriter, r *http.Request) bool {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%[1]s</Message></Error>", code)
		return true
	}
}

// Objects lists all versions in a folder of the prefix.
func (b *Bucket) Objects(folder string) (objects []minio.ObjectInfo) {
	b.t.Helper()
	options := minio.ListObjectsOptions{Prefix: "dr/site/" + folder, Recursive: true, WithVersions: true}
	for info := range b.Client.ListObjectsIter(context.Background(), b.Name, options) {
		b.check(info.Err)
		if !info.IsDeleteMarker && !strings.HasSuffix(info.Key, "/") {
			objects = append(objects, info)
		}
	}
	return objects
}

// Read returns an object, or nil if it has just gone.
func (b *Bucket) Read(info minio.ObjectInfo) []byte {
	b.t.Helper()
	object, err := b.Client.GetObject(context.Background(), b.Name, info.Key,
		minio.GetObjectOptions{VersionID: info.VersionID})
	b.check(err)
	defer object.Close()
	content, err := io.ReadAll(object)
	if minio.ToErrorResponse(err).StatusCode != http.StatusNotFound {
		b.check(err)
	}
	return content
}

// Delete deletes a key, as anyone with the credentials can. Under a lock its version stays.
func (b *Bucket) Delete(key string) {
	b.t.Helper()
	b.check(b.Client.RemoveObject(context.Background(), b.Name, key, minio.RemoveObjectOptions{}))
}

// Overwrite puts other bytes under a key.
func (b *Bucket) Overwrite(key, content string) {
	b.t.Helper()
	_, err := b.Client.PutObject(context.Background(), b.Name, key, strings.NewReader(content), int64(len(content)),
		minio.PutObjectOptions{SendContentMd5: true})
	b.check(err)
}
