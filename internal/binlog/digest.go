package binlog

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
)

// Digest identifies a file up to end by its first and last bytes. Names and inodes
// cannot: a server reuses both when its log is reset.
func Digest(file io.ReaderAt, end int64) (string, error) {
	const sample = 64 << 10
	hash, part := sha256.New(), make([]byte, min(sample, end))
	for _, offset := range []int64{0, end - int64(len(part))} {
		if _, err := io.ReadFull(io.NewSectionReader(file, offset, sample), part); err != nil {
			return "", err
		}
		MaskInUse(part, offset)
		hash.Write(part)
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
