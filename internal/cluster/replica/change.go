package replica

import (
	"errors"
	"fmt"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/pack"
)

type kind byte

// These numbers are stored in the log.
const (
	writing kind = iota + 1
	creating
	cutting
	renaming
	removing
	makingFolder
	marking
	placing
)

// change is one step of an entry. An entry is any number of writes, or one change of another kind.
type change struct {
	kind kind
	path string
	// offset is where a write begins, or where a cut or placed file ends.
	offset int64
	// crc is that of such a file.
	crc uint32
	// data is what is written or marked, the new path of a rename, or the SHA-256 and id of a staged file.
	data []byte
}

func (c change) moves() bool { return c.kind == renaming || c.kind == placing }

func (c change) appendTo(entry []byte) []byte {
	entry = pack.Uint(pack.Uint(pack.String(append(entry, byte(c.kind)), c.path), uint64(c.offset)), uint64(c.crc))
	return append(pack.Uint(entry, uint64(len(c.data))), c.data...)
}

func (f *Folder) parse(entry []byte) (changes []change, err error) {
	for in := pack.NewReader(entry); in.More(); {
		c := change{
			kind: kind(in.Byte()), path: in.Text(), offset: int64(in.Uint()), crc: uint32(in.Uint()),
			data: []byte(in.Text()),
		}
		switch {
		case c.kind < writing || c.kind > placing:
			return nil, fmt.Errorf("a change of kind %d: %w; upgrade afterimage", c.kind, disk.ErrNewer)
		case in.Failed():
			return nil, errors.New("the entry is cut short")
		case c.kind == renaming:
			err = f.checkShared(string(c.data))
		case c.kind == placing:
			err = checkID(c.staged().ID)
		}
		if err != nil {
			return nil, err
		}
		if err := f.checkShared(c.path); err != nil {
			return nil, err
		}
		changes = append(changes, c)
	}
	return changes, nil
}
