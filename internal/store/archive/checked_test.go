package archive

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
)

func TestAReaderOfTheOpenFileSeesWhatReplacedBytesThatWereTakenBack(t *testing.T) {
	files := vfs.Default // In memory, a cut makes a new file.
	a, err := Open(files, t.TempDir(), binlog.LogFormat{})
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	err = errors.Join(a.Apply(Command{Begin: &Begin{Start: start}}), a.Apply(blockAt(start.At(0), 100)), a.Sync())
	opened, openErr := a.Open(start)
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	defer opened.Close()
	got := make([]byte, 3)
	_, err = opened.ReadAt(got, 50)
	err = errors.Join(err, a.Apply(Command{TakeBack: new(start.At(50))}),
		a.Apply(Command{Block: &Block{At: start.At(50), Data: []byte("new")}}), a.Sync())
	if _, readErr := opened.ReadAt(got, 50); errors.Join(err, readErr) != nil || string(got) != "new" {
		t.Errorf("got %q (%v, %v)", got, err, readErr)
	}
}
