package archive

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

func encrypted(files vfs.FS) vfs.FS { return crypt.Temporary().Files(files, nil) }

func TestPowerCutLosesNothingAcknowledgedOfAnEncryptedArchive(t *testing.T) {
	cutPowerAtEveryWrite(t, encrypted)
}

func TestDamageToAnEncryptedArchiveIsNamedAndDropsNoTail(t *testing.T) {
	below := vfs.NewMem()
	a := mustOpen(t, encrypted(below))
	err := a.Apply(Command{Begin: &Begin{Start: start}})
	for at := int64(0); at < 4000; at += 100 {
		err = errors.Join(err, a.Apply(blockAt(start.At(at), 100)), a.Sync())
	}
	if err != nil {
		t.Fatal(err)
	}
	end, log := a.State().Received, a.Path(start)
	for path, want := range map[string]error{log: ErrDamaged, log + receiptsSuffix: nil} {
		sound, err := disk.ReadFile(below, path)
		if err != nil {
			t.Fatal(err)
		}
		for at := 0; at < len(sound); at += 257 {
			changed := bytes.Clone(sound)
			changed[at] ^= 2
			if err := disk.WriteFile(below, path, changed); err != nil {
				t.Fatal(err)
			}
			if err := a.Export(File{End: end}, io.Discard); !errors.Is(err, want) {
				t.Errorf("with byte %d of %s changed, a read gives %v", at, path, err)
			}
			again, err := OpenToRead(encrypted(below), "/data/archive", binlog.LogFormat{})
			if !errors.Is(err, disk.ErrGarbled) && again.State().Received != end {
				t.Errorf("with byte %d of %s changed, it ends at %s (%v)", at, path, again.State().Received, err)
			}
		}
		if err := disk.WriteFile(below, path, sound); err != nil {
			t.Fatal(err)
		}
	}
}
