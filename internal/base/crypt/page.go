package crypt

import (
	"bytes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

var fileFormat = disk.NewFormat("encrypted-file", 1)

// fileMagic begins an encrypted file of any version.
var fileMagic = []byte("afterimage " + fileFormat.Name + " ")

// A page is a nonce, then under AES-256-GCM its bytes and how many of them count, then the tag.
// The header takes as much as a page: the format's line, the file's label, zeros, and a CRC-32.
const (
	pageSize  = 512
	nonceSize = 12
	tagSize   = 16
	payload   = pageSize - nonceSize - 2 - tagSize
	// batchPages are read or written at once.
	batchPages = 256
)

var zeroPage [pageSize]byte

// place returns where a page lies on disk.
func place(page int64) int64 { return (page + 1) * pageSize }

// pagesFor returns how many pages some bytes take.
func pagesFor(size int64) int64 { return (size + payload - 1) / payload }

func headerOf(l label) []byte {
	header := make([]byte, pageSize-crc32.Size, pageSize)
	copy(header, append(fileFormat.Header(), l[:]...))
	return binary.BigEndian.AppendUint32(header, crc32.ChecksumIEEE(header))
}

var errBadHeader = errors.New("the header is damaged")

func parseHeader(path string, header []byte) (l label, err error) {
	const end = pageSize - crc32.Size
	if len(header) < pageSize || crc32.ChecksumIEEE(header[:end]) != binary.BigEndian.Uint32(header[end:]) {
		return l, errBadHeader
	}
	rest, err := fileFormat.Strip(path, header)
	copy(l[:], rest)
	return l, err
}

// batch is room for some pages as they are on disk, and for one in the clear.
type batch struct {
	// raw has one byte more, which shows whether the file goes on.
	raw    [batchPages*pageSize + 1]byte
	nonces [batchPages * nonceSize]byte
	clear  [payload + 2]byte
	number [8]byte
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// drawNonces must come before seal. Nonces are random, since a counter would repeat after a crash or a restore.
func (b *batch) drawNonces(pages int) { rand.Read(b.nonces[:pages*nonceSize]) }

// seal makes the i-th page of raw from the first length bytes of clear.
func (b *batch) seal(aead cipher.AEAD, i int, page int64, length int) {
	clear(b.clear[length:])
	binary.BigEndian.PutUint16(b.clear[payload:], uint16(length))
	binary.BigEndian.PutUint64(b.number[:], uint64(page))
	nonce := b.raw[i*pageSize:][:nonceSize]
	copy(nonce, b.nonces[i*nonceSize:])
	aead.Seal(nonce, nonce, b.clear[:], b.number[:])
}

// open fills clear from a page. A page of zeros is a hole, or one that a power cut kept from the disk.
func (b *batch) open(aead cipher.AEAD, raw []byte, page int64) (length int, sound bool) {
	if len(raw) < pageSize {
		return 0, false
	}
	if raw = raw[:pageSize]; bytes.Equal(raw, zeroPage[:]) {
		clear(b.clear[:])
		return payload, true
	}
	binary.BigEndian.PutUint64(b.number[:], uint64(page))
	if _, err := aead.Open(b.clear[:0], raw[:nonceSize], raw[nonceSize:], b.number[:]); err != nil {
		return 0, false
	}
	return int(binary.BigEndian.Uint16(b.clear[payload:])), true
}

func garbled(path string, page int64) *disk.GarbledError {
	return &disk.GarbledError{Path: path, From: page * payload, To: (page + 1) * payload}
}

func negativeOffset(path string) error { return fmt.Errorf("%s: an offset is negative", path) }
