package bucket

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"filippo.io/age"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/store/object"
)

const (
	blockBytes   = 256 << 10
	cachedBlocks = 128
	// mostBlocksAtOnce is how far a reader that goes straight on is read ahead of.
	mostBlocksAtOnce = 32
)

type blockID struct {
	key    string
	number int64
}

// remoteFile is one that is only in the bucket. It can only be read.
type remoteFile struct {
	vfs.File
	cache  *Cache
	path   string
	object stub
	offset int64

	mu sync.Mutex
	// plain is nil until the first read.
	plain io.ReaderAt
}

func (c *Cache) openRemote(path string, o stub) *remoteFile {
	return &remoteFile{File: vfs.NewMemFile(nil), cache: c, path: path, object: o}
}

func (f *remoteFile) Stat() (vfs.FileInfo, error) { return f.cache.infoOf(f.path, f.object) }

func (f *remoteFile) Read(into []byte) (int, error) {
	n, err := f.ReadAt(into, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *remoteFile) ReadAt(into []byte, offset int64) (n int, err error) {
	if offset >= f.object.Size {
		return 0, io.EOF
	}
	if local, has := f.cache.fetched.Load(f.path); has {
		// It fails if it has just been released.
		if n, err := local.(io.ReaderAt).ReadAt(into, offset); err == nil || errors.Is(err, io.EOF) {
			return n, err
		}
	}
	plain, err := f.reader()
	if err == nil {
		n, err = plain.ReadAt(into, offset)
	}
	if err == nil || errors.Is(err, io.EOF) && offset+int64(n) == f.object.Size {
		return n, err
	}
	if failure, is := errors.AsType[object.RequestError](err); is { // Whatever has wrapped it says nothing more.
		err = away(failure)
	} else {
		err = fmt.Errorf("%s/%s is damaged (%s)", f.object.Address, f.object.Key, err.Error())
	}
	return n, &fs.PathError{Op: "read", Path: f.path, Err: err}
}

func (f *remoteFile) reader() (io.ReaderAt, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.plain != nil {
		return f.plain, nil
	}
	objects, err := f.cache.bucket.Objects.At(f.object.Address)
	if err != nil {
		return nil, err
	}
	var plain io.ReaderAt = &blockReader{cache: f.cache, objects: objects, ref: f.object.Ref}
	if b := f.cache.bucket; f.object.Encrypted {
		t, err := readTie(b.Files, b.Folder)
		if err == nil {
			plain, _, err = age.DecryptReaderAt(plain, f.object.Stored, t.Keys.with(b.Key).identities()...)
		}
		if err != nil {
			return nil, err
		}
	}
	f.plain = plain
	return plain, nil
}

// blockReader reads an object by ranges, which grow for as long as each follows the last.
type blockReader struct {
	cache   *Cache
	objects *object.Store
	ref     object.Ref

	mu sync.Mutex
	// next is the block after the last range, which had a span of blocks.
	next, span int64
}

func (r *blockReader) ReadAt(into []byte, offset int64) (n int, _ error) {
	for n < len(into) {
		at := offset + int64(n)
		if at >= r.ref.Stored {
			return n, io.EOF
		}
		block, err := r.block(at / blockBytes)
		if err != nil {
			return n, err
		}
		n += copy(into[n:], block[at%blockBytes:])
	}
	return n, nil
}

func (r *blockReader) block(number int64) (wanted []byte, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if block, has := r.cache.blocks.Get(blockID{r.ref.Key, number}); has {
		return block, nil
	}
	if number != r.next {
		r.span = 0
	}
	r.span = min(max(2*r.span, 1), mostBlocksAtOnce)
	body, err := r.objects.Get(r.cache.life, r.ref, number*blockBytes, r.span*blockBytes)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	for r.next = number; r.next < number+r.span && r.next*blockBytes < r.ref.Stored; r.next++ {
		block := make([]byte, min(blockBytes, r.ref.Stored-r.next*blockBytes))
		if _, err := io.ReadFull(body, block); err != nil {
			return nil, err
		}
		r.cache.blocks.Add(blockID{r.ref.Key, r.next}, block)
		if r.next == number {
			wanted = block
		}
	}
	return wanted, nil
}
