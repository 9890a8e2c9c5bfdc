package archive

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/afterimage-db/afterimage/internal/base/disk"
	"github.com/afterimage-db/afterimage/internal/base/pack"
	"github.com/afterimage-db/afterimage/internal/core/engine"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog"
	"github.com/afterimage-db/afterimage/internal/mysql/binlog/binlogtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// live adds files, each with notes, and drops all but the last few.
func live(t *testing.T, a *Archive, files int, word string) {
	t.Helper()
	if a.State().Received.IsZero() {
		check(t, a.Apply(Command{Begin: &Begin{Start: start}}))
	}
	for range files {
		at, log := a.State().Received, binlogtest.New(true).Insert(1)
		end, now := at.At(log.Size()), time.Unix(int64(at.File), 0).UTC()
		for _, c := range []Command{
			{Block: &Block{At: at, Data: log.Bytes, ReadAt: now}},
			{Rotate: &Rotate{End: end, Next: at.File + 1, LeftInUse: at.File%2 == 0}},
			{Note: &Note{At: end, Time: now, Text: word, Snapshot: fmt.Sprint(at.File), Filter: &Filter{}}},
			{Note: &Note{At: end, Time: now, Standby: "b", Warning: true, Numbered: word,
				Decision: &Decision{Skip: true}}},
			{Reading: &engine.SchemaReading{To: end}},
		} {
			check(t, a.Apply(c))
		}
		check(t, compressAll(a))
		if closed := a.State().Closed; len(closed) > 3 {
			check(t, a.Apply(Command{Trim: &Trim{Before: closed[1].End.At(0), Last: closed[0].End,
				Definitions: []engine.Statement{{At: closed[0].End, Text: "DROP TABLE " + word}}}}))
		}
	}
}

// aged returns an archive whose checkpoint is some files behind.
func aged(t *testing.T, word string) (vfs.FS, Checkpoint) {
	t.Helper()
	files := vfs.NewMem()
	c := Checkpoint{Files: files, Path: "/data/checkpoint"}
	a, err := c.Open(files, "/data/archive", binlog.LogFormat{})
	check(t, err)
	live(t, a, 20, word)
	check(t, a.SaveCheckpoint())
	live(t, a, 2, word)
	check(t, a.Close())
	return files, c
}

// wantReplayed opens the archive in both ways, and says whether the checkpoint was used.
func wantReplayed(t *testing.T, files vfs.FS, c Checkpoint) (used bool) {
	t.Helper()
	want := mustOpen(t, files)
	wantNotes, err := want.Notes(nil)
	check(t, err)
	for _, open := range []func(vfs.FS, string, engine.Format) (*Archive, error){c.Open, c.OpenToRead} {
		a, err := open(files, "/data/archive", binlog.LogFormat{})
		check(t, err)
		notes, err := a.Notes(nil)
		check(t, err)
		got := a.State()
		got.undeleted = nil // A reader deletes nothing.
		if !reflect.DeepEqual(got, want.State()) || !reflect.DeepEqual(notes, wantNotes) {
			t.Fatalf("the state is\n%+v, and a replay gives\n%+v", got, want.State())
		}
		used = a.checkpointed.Lines > 0
	}
	return used
}

func TestACheckpointGivesWhatAReplayDoes(t *testing.T) {
	files, c := aged(t, "a")
	if !wantReplayed(t, files, c) {
		t.Error("the checkpoint was not used")
	}
	state := mustOpen(t, files).State()
	stored := int64(0)
	for _, file := range state.Files() {
		stored += file.Stored()
	}
	if state.Stored() != stored || state.NoteCount() != 44 || len(state.Unsettled()) > 0 {
		t.Errorf("it has %d bytes of %d, %d notes, and %v to compress", state.Stored(), stored, state.NoteCount(),
			state.Unsettled())
	}
}

func TestADamagedOrForeignCheckpointIsPassedOver(t *testing.T) {
	files, c := aged(t, "a")
	_, other := aged(t, "b") // Its journal has the same length.
	sound := c.read()
	contents := [][]byte{nil, other.read()}
	for at := 0; at < len(sound); at += len(sound) / 23 {
		changed := slices.Clone(sound)
		changed[at] ^= 1
		contents = append(contents, changed, sound[:at])
	}
	for i, content := range contents {
		check(t, disk.WriteFile(files, c.Path, content))
		if wantReplayed(t, files, c) {
			t.Errorf("checkpoint %d was used", i)
		}
	}
}

func TestACheckpointHidesNothingThatHappenedToTheJournal(t *testing.T) {
	files, c := aged(t, "a")
	const path = "/data/archive/journal"
	content, err := disk.ReadFile(files, path)
	check(t, err)
	check(t, disk.WriteFile(files, path, bytes.Replace(content, []byte(`"text":"a"`), []byte(`"text":"x"`), 1)))
	if _, err := c.Open(files, "/data/archive", binlog.LogFormat{}); err == nil ||
		!strings.Contains(err.Error(), "line 4: it fails its checksum") {
		t.Errorf("a changed line gives %v", err)
	}
	// As from a backup, which is older than the checkpoint.
	check(t, disk.WriteFile(files, path, bytes.SplitAfter(content, []byte("\n"))[0]))
	if wantReplayed(t, files, c) {
		t.Error("the checkpoint was used")
	}
}

// fill gives each field a value of its own, and fails at one that JSON would lose.
func fill(t *testing.T, v reflect.Value, next *int) {
	t.Helper()
	if !v.CanSet() {
		t.Fatalf("a field of the type %s is not exported", v.Type())
	}
	*next++
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.UnixMicro(int64(*next)).UTC()))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(t, v.Field(i), next)
		}
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), next)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(t, v.Index(0), next)
	case kind == reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		fill(t, item, next)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.Zero(v.Type().Key()), item)
	case kind == reflect.String:
		v.SetString(fmt.Sprint(*next))
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(int64(*next))
	case v.CanUint():
		v.SetUint(uint64(*next))
	}
}

func TestACheckpointLosesNoField(t *testing.T) {
	var want, got struct {
		Files      []File
		Statements []engine.Statement
		Noted      Noted
	}
	fill(t, reflect.ValueOf(&want).Elem(), new(0))
	in := pack.NewReader(AppendStatements(appendList(nil, want.Files, appendFile), want.Statements))
	got.Files, got.Statements = readFiles(in), ReadStatements(in)
	text, err := json.Marshal(want.Noted)
	check(t, errors.Join(err, json.Unmarshal(text, &got.Noted)))
	if !reflect.DeepEqual(got, want) {
		t.Errorf("it gives\n%+v for\n%+v", got, want)
	}
}

func TestAFileThatAnEarlierReleaseCompressedGetsItsSummaryOnce(t *testing.T) {
	a := mustOpen(t, vfs.NewMem())
	live(t, a, 2, "a")
	want := a.State().Closed[0]
	check(t, a.record(Command{Compressed: &Compressed{End: want.End, Stored: want.Compressed}}))
	a.state.Update(func(s *State) { s.settled = 0 })
	unsettled := a.State().Unsettled()
	if len(unsettled) != 1 {
		t.Fatalf("these are unsettled: %v", unsettled)
	}
	check(t, a.Compress(unsettled[0], func() error { return errors.New("it is compressed already") }))
	if got := a.State(); got.Closed[0] != want || want.Summary.ReadAt.Unix() != int64(start.File) ||
		want.Summary.Header.ServerID != 1 || len(got.Unsettled()) > 0 {
		t.Errorf("the file is %+v, and was %+v", got.Closed[0], want)
	}
}

func TestAStartDoesNotRepeatALargeTrim(t *testing.T) {
	files, c := aged(t, "a")
	a, err := c.Open(files, "/data/archive", binlog.LogFormat{})
	check(t, err)
	for range checkpointWork {
		at := a.State().Received
		check(t, a.Apply(Command{Rotate: &Rotate{End: at, Next: at.File + 1}}))
	}
	check(t, a.SaveCheckpoint())
	check(t, a.Apply(Command{Trim: &Trim{Before: a.State().Received}}))
	check(t, a.SaveCheckpoint())
	reader, err := c.OpenToRead(files, "/data/archive", binlog.LogFormat{})
	check(t, err)
	if left := len(reader.State().undeleted); left > 0 {
		t.Errorf("a start would delete %d files again", left)
	}
}
