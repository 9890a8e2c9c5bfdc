package journal

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/frames"
)

// A record is its length, a checksum of that, a checksum of its content, and the content.
// The first checksum tells a damaged length from a record that a crash cut short.
const (
	recordHeader = 4 + 2 + 4
	maxRecord    = 4 << 20
)

// Records is a journal of binary records. It is for one goroutine.
type Records struct{ file }

// Visit is given a record, valid during the call, and the offset at which it ends.
type Visit func(record []byte, end int64) error

// OpenRecords creates the journal, or visits its records from an offset on and drops one that a crash tore.
func OpenRecords(files vfs.FS, path string, format disk.Format, from int64, visit Visit) (*Records, error) {
	size, err := ReadRecords(files, path, format, from, visit)
	f, err := resume(files, path, format, size, err)
	if err != nil {
		return nil, err
	}
	return AppendRecords(files, path, f.size)
}

// AppendRecords opens a journal whose records are known to end at size.
func AppendRecords(files vfs.FS, path string, size int64) (*Records, error) {
	r := &Records{file{files: files, path: path, size: size}}
	if err := r.open(); err != nil {
		return nil, err
	}
	return r, nil
}

// ReadRecords visits the whole records from an offset on, which may be zero, and returns where they end.
func ReadRecords(files vfs.FS, path string, format disk.Format, from int64, visit Visit) (end int64, err error) {
	file, err := frames.Open(files, path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	size := file.Size
	// Strip refuses a part of one.
	line, _ := bufio.NewReaderSize(io.NewSectionReader(file, 0, size), 64).ReadSlice('\n')
	if _, err := format.Strip(path, line); err != nil {
		return 0, err
	}
	end = max(from, int64(len(line)))
	in := bufio.NewReader(io.NewSectionReader(file, end, size-end))
	var record []byte
	for header := make([]byte, recordHeader); size-end >= recordHeader; {
		if _, err := io.ReadFull(in, header); err != nil {
			return end, fmt.Errorf("read %s: %w", path, err)
		}
		length := int64(binary.BigEndian.Uint32(header))
		next := end + recordHeader + length
		damage := func() error {
			return fmt.Errorf("%s, offset %d: a record fails its checksum; restore the file from a backup", path, end)
		}
		switch {
		case bytes.Equal(header, make([]byte, recordHeader)) && size-end <= recordHeader+maxRecord:
			return end, nil // The file had grown when the power failed, and its content had not arrived.
		case binary.BigEndian.Uint16(header[4:]) != uint16(crc32.ChecksumIEEE(header[:4])) || length > maxRecord:
			return end, damage()
		case next > size:
			return end, nil
		}
		record = append(record[:0], make([]byte, length)...)
		if _, err := io.ReadFull(in, record); err != nil {
			return end, fmt.Errorf("read %s: %w", path, err)
		}
		whole := crc32.ChecksumIEEE(record) == binary.BigEndian.Uint32(header[6:])
		if !whole && isLast(in, next, size, file.Sector) && lacksSector(record, next, file.Sector) {
			return end, nil
		}
		if !whole {
			return end, damage()
		}
		if err := visit(record, next); err != nil {
			return end, err
		}
		end = next
	}
	return end, nil
}

// isLast reports whether a file ends with a record. An encrypted one whose last sector is lost ends with that sector.
func isLast(rest *bufio.Reader, end, size, sector int64) bool {
	if size%sector != 0 || size-end >= sector {
		return end == size
	}
	after, err := rest.Peek(int(size - end))
	return err == nil && len(bytes.Trim(after, "\x00")) == 0
}

// lacksSector reports whether a record that ends at an offset has zeros in all of its part of some sector.
func lacksSector(record []byte, end, sector int64) bool {
	for len(record) > 0 {
		part := min(int((end-1)%sector)+1, len(record))
		if len(bytes.Trim(record[len(record)-part:], "\x00")) == 0 {
			return true
		}
		record, end = record[:len(record)-part], end-int64(part)
	}
	return false
}

// Append adds a record and, if asked, makes it durable. After an error the journal does not hold it.
func (r *Records) Append(record []byte, durably bool) error {
	if len(record) > maxRecord {
		return fmt.Errorf("append to %s: a record of %d bytes is too large", r.path, len(record))
	}
	return r.append(frameRecord(record), durably)
}

func frameRecord(record []byte) []byte {
	framed := binary.BigEndian.AppendUint32(make([]byte, 0, recordHeader+len(record)), uint32(len(record)))
	framed = binary.BigEndian.AppendUint16(framed, uint16(crc32.ChecksumIEEE(framed)))
	return append(binary.BigEndian.AppendUint32(framed, crc32.ChecksumIEEE(record)), record...)
}

// Sync makes every record durable.
func (r *Records) Sync() error {
	if err := r.open(); err != nil {
		return err
	}
	return r.handle.SyncData()
}

// Close closes the journal.
func (r *Records) Close() error {
	if r.handle == nil {
		return nil
	}
	return r.handle.Close() // It stays set, so that a late Append fails.
}
