// Package evidence writes and checks the pack that an auditor is handed for a period.
//
// Invariant: a pack is a zip file whose comment, with which it ends, signs every byte before it. So it is signed last,
// in one pass, and no byte of it can change unnoticed, whichever part of the format that lies in.
package evidence

import (
	"archive/zip"
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"
	"io"
	"time"
)

// Signer signs a digest with a text whose length is always the same.
type Signer func(digest [sha256.Size]byte) (string, error)

// File is one in a pack.
type File struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
}

// signedZip streams files, and holds none.
type signedZip struct {
	zip   *zip.Writer
	sink  *sink
	made  time.Time
	files []File
}

// sink hashes and passes on what is written, until it is told to hold that.
type sink struct {
	out  *bufio.Writer
	hash hash.Hash
	held *bytes.Buffer
}

func (s *sink) Write(p []byte) (int, error) {
	if s.held != nil {
		return s.held.Write(p)
	}
	s.hash.Write(p)
	return s.out.Write(p)
}

func newSignedZip(out io.Writer, made time.Time) *signedZip {
	s := &sink{out: bufio.NewWriterSize(out, 64<<10), hash: sha256.New()}
	return &signedZip{zip: zip.NewWriter(s), sink: s, made: made}
}

func (z *signedZip) add(name string, write func(io.Writer) error) error {
	file, err := z.zip.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: z.made})
	if err != nil {
		return err
	}
	sum := sha256.New()
	if err := write(io.MultiWriter(file, sum)); err != nil {
		return err
	}
	z.files = append(z.files, File{name, hex.EncodeToString(sum.Sum(nil))})
	return nil
}

func asJSON[T any](value T) func(io.Writer) error {
	return func(out io.Writer) error {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
}

// close writes the directory. That has the length of the comment, so a signature of nothing first stands in for it.
func (z *signedZip) close(sign Signer) error {
	standIn, err := sign([sha256.Size]byte{})
	if err != nil {
		return err
	}
	if err := z.zip.SetComment(standIn); err != nil {
		return err
	}
	end := &bytes.Buffer{}
	z.sink.held = end
	if err := z.zip.Close(); err != nil {
		return err
	}
	z.sink.held = nil
	if _, err := z.sink.Write(end.Bytes()[:end.Len()-len(standIn)]); err != nil {
		return err
	}
	signature, err := sign([sha256.Size]byte(z.sink.hash.Sum(nil)))
	if err != nil {
		return err
	}
	_, _ = z.sink.out.WriteString(signature) // A bufio.Writer keeps its first error.
	return z.sink.out.Flush()
}
