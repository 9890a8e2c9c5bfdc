package bucket

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/store/object"
)

// keys are all data keys under which objects have been written, oldest first. The last is for new objects. So a change
// of the key rewrites nothing, and the newest key alone opens everything.
type keys []string

// with returns the keys once a data key, or nil, is among them.
func (k keys) with(key *age.X25519Identity) keys {
	if key == nil || slices.Contains(k, key.String()) {
		return k
	}
	return append(slices.Clip(k), key.String())
}

func (k keys) identities() (all []age.Identity) {
	for _, text := range slices.Backward(k) {
		if identity, err := age.ParseX25519Identity(text); err == nil { // The file that they come from has a checksum.
			all = append(all, identity)
		}
	}
	return all
}

// Object is some bytes of a file, or all, as the bucket has them.
type Object struct {
	object.Ref
	Size   int64  `json:"size"`
	SHA256 []byte `json:"sha256"`
	envelope
}

// envelope is what has been done to the bytes, in this order.
type envelope struct {
	Compressed bool `json:"compressed,omitempty"`
	Encrypted  bool `json:"encrypted,omitempty"`
}

// wrap writes content in an envelope.
func (k keys) wrap(out io.Writer, content io.Reader, e envelope) error {
	var layers []io.Closer
	if e.Encrypted {
		newest, err := age.ParseX25519Identity(k[len(k)-1])
		if err != nil {
			return err
		}
		encrypting, err := age.Encrypt(out, newest.Recipient())
		if err != nil {
			return err
		}
		out, layers = encrypting, append(layers, encrypting)
	}
	if e.Compressed {
		compressing := compressors.Get().(*zstd.Encoder)
		defer compressors.Put(compressing)
		compressing.Reset(out)
		out, layers = compressing, append(layers, compressing)
	}
	_, err := io.Copy(out, content)
	for _, layer := range slices.Backward(layers) {
		if err == nil {
			err = layer.Close()
		}
	}
	return err
}

var compressors = sync.Pool{New: func() any {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(256<<10),
		zstd.WithEncoderConcurrency(1)) // Its options are constants, so it cannot fail.
	return encoder
}}

// errKey means that none of the keys opens an object.
var errKey = errors.New("is encrypted with a key that this mirror has not been given")

// unwrap undoes wrap.
func (k keys) unwrap(out io.Writer, in io.Reader, e envelope) (err error) {
	if e.Encrypted {
		if len(k) == 0 {
			return errKey
		}
		in, err = age.Decrypt(in, k.identities()...)
		if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
			return errKey
		} else if err != nil {
			return err
		}
	}
	if e.Compressed {
		expanding, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return err
		}
		defer expanding.Close()
		in = expanding
	}
	_, err = io.Copy(out, in)
	return err
}

// errUnreadable marks a failure of the local disk, and not of the bucket.
var errUnreadable = errors.New("cannot copy a file to the bucket")

// upload stores some bytes under a key.
func (b *Bucket) upload(
	ctx context.Context, k keys, key string, content io.Reader, size int64, compress bool,
) (Object, error) {
	o := Object{Size: size, envelope: envelope{Compressed: compress, Encrypted: len(k) > 0}}
	hash, count := sha256.New(), &disk.Sum{}
	in, out := io.Pipe()
	wrapped := make(chan error, 1)
	go func() {
		err := k.wrap(out, io.TeeReader(io.LimitReader(content, size), io.MultiWriter(hash, count)), o.envelope)
		if err == nil && count.Size != size {
			err = fmt.Errorf("it ends after %d of %d bytes; restore it from a backup", count.Size, size)
		}
		if err != nil { // The uploader would take some errors for the end.
			out.CloseWithError(errUnreadable)
		}
		wrapped <- errors.Join(err, out.Close())
	}()
	ref, err := b.Objects.Put(ctx, key, in, size)
	_ = in.Close() // It never fails.
	if failure := <-wrapped; failure != nil && !errors.Is(failure, io.ErrClosedPipe) {
		return o, fmt.Errorf("%w: %s: %w", errUnreadable, nameIn(key), failure)
	}
	o.Ref, o.SHA256 = ref, hash.Sum(nil)
	return o, err
}

// newKey returns one that no other upload has, by any mirror. So no object is ever overwritten.
func newKey(name string) string { return filesFolder + name + "~" + strings.ToLower(rand.Text()[:10]) }

// ownKey matches those of newKey, so that nothing of anyone else's is deleted.
var ownKey = regexp.MustCompile(`~[a-z2-7]{10}$`)

// nameIn returns that of the file which a key is for.
func nameIn(key string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(key, filesFolder), "~")
	return name
}

// download writes an object's bytes, and fails if they are not those that were uploaded.
func (b *Bucket) download(ctx context.Context, k keys, o Object, out io.Writer) error {
	body, err := b.Objects.Get(ctx, o.Ref, 0, o.Stored)
	if err != nil {
		return err
	}
	defer body.Close()
	hash := sha256.New()
	err = k.unwrap(io.MultiWriter(out, hash), body, o.envelope)
	if err == nil && !bytes.Equal(hash.Sum(nil), o.SHA256) {
		err = errors.New("it fails its checksum")
	}
	if err != nil && !errors.Is(err, object.ErrFailed) {
		return fmt.Errorf("%s: %w", b.Objects.Place(o.Key), err)
	}
	return err
}
