package archive

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/afterimage-db/afterimage/internal/core/stream"
)

func noted(t *testing.T, state State, notes ...Note) State {
	t.Helper()
	for _, note := range notes {
		next, err := state.after(Command{Note: &note})
		if err != nil {
			t.Fatal(err)
		}
		state = next
	}
	return state
}

func verified(differences int) Note {
	return Note{Verification: &Verification{Differences: differences}}
}

var (
	snapshotNote = Note{Snapshot: "id"}
	loadNote     = Note{Loaded: true}
)

func TestNotesWithoutFieldsAreUnderstood(t *testing.T) {
	ends := stream.Position{Epoch: 1, Base: "binlog", File: 1, Offset: 900}
	var notes []Note
	for i, text := range []string{
		"an operator deleted the snapshot a",
		"retention deleted the snapshot b",
		"restored 1 table into an operator deleted the snapshot c",
		"the source's log was reset or replaced after binlog.000001:900 of epoch 1, and changes may be missing in " +
			"between; epoch 2 begins at binlog.000001:4",
		"the standby became the source at binlog.000001:900 of epoch 2, with nothing lost; " +
			"epoch 3 begins at a b.000002:4",
		"the ALTER USER at binlog.000001:800 was held back from the standby, because the applier logs in as root@%; " +
			"run it there by hand if it is wanted",
	} {
		notes = append(notes, Note{At: ends, Time: time.Unix(int64(i), 0), Text: text, Warning: i == 3})
	}
	taken := []Note{{Snapshot: "a"}, {Snapshot: "b"}, {Snapshot: "c"}}
	state := noted(t, noted(t, State{}, taken...), notes...)

	if !slices.Equal(state.Noted.Snapshots, []string{"c"}) {
		t.Errorf("the snapshots that are kept: %v", state.Noted.Snapshots)
	}
	for epoch, note := range map[uint32]Note{2: notes[3], 3: notes[4]} {
		if got := state.Noticed(Begin{Start: stream.Position{Epoch: epoch}, Ends: ends}); !got.Equal(note.Time) {
			t.Errorf("epoch %d was noticed at %s", epoch, got)
		}
	}
	if w := state.Noted.Standby(DefaultStandby).Warnings; len(w) != 1 || w[0].Kind != LogBreak {
		t.Errorf("the warnings: %+v", w)
	}
	if !slices.Equal(state.Noted.Standby(DefaultStandby).HeldBack, []HeldBack{{End: ends, Account: "root@%"}}) {
		t.Errorf("held back: %+v", state.Noted.Standby(DefaultStandby).HeldBack)
	}
}

func TestAFieldCountsWhateverTheText(t *testing.T) {
	state := noted(t, State{}, Note{Snapshot: "a"}, Note{Snapshot: "b"},
		Note{DeletedSnapshot: "a", Text: "retention deleted the snapshot b"})
	if !slices.Equal(state.Noted.Snapshots, []string{"b"}) {
		t.Errorf("the snapshots that are kept: %v", state.Noted.Snapshots)
	}
}

func TestWhatSettlesAWarning(t *testing.T) {
	warnings := []Note{
		{Warning: true, Text: "lasting"},
		{Warning: true, Text: "skip", Decision: &Decision{Skip: true}},
		{Warning: true, Text: "break", Epoch: 2},
	}
	for name, c := range map[string]struct {
		then []Note
		want []string
	}{
		"nothing":            {[]Note{verified(1), snapshotNote}, []string{"lasting", "skip", "break"}},
		"found equal":        {[]Note{verified(0)}, []string{"lasting"}},
		"loaded from before": {[]Note{loadNote, snapshotNote}, []string{"lasting", "break"}},
		"loaded from after":  {[]Note{snapshotNote, loadNote}, []string{"lasting"}},
		"loaded with an omission": {
			[]Note{snapshotNote, {Loaded: true, Warning: true, Text: "load"}}, []string{"lasting", "load"},
		},
	} {
		all := noted(t, State{}, slices.Concat(warnings, c.then)...).Noted
		got := slices.Clone(all.Warnings)
		for _, warning := range all.Standby(DefaultStandby).Warnings {
			got = append(got, warning.Text)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestALiftedFilterCountsUntilTheStandbyIsMadeWhole(t *testing.T) {
	exclude := func(tables ...string) Note { return Note{Filter: &Filter{Exclude: tables}} }
	include := func(tables ...string) Note { return Note{Filter: &Filter{Include: tables}} }
	for name, c := range map[string]struct {
		notes []Note
		lacks bool
	}{
		"narrowed":                {[]Note{exclude("a"), exclude("a", "b")}, false},
		"lifted":                  {[]Note{exclude("a"), verified(0), exclude()}, true},
		"one more included":       {[]Note{include("a"), include("a", "b")}, true},
		"one fewer included":      {[]Note{include("a", "b"), include("a")}, false},
		"found to differ":         {[]Note{include("a"), include(), verified(1)}, true},
		"found equal":             {[]Note{exclude("a"), exclude(), verified(0)}, false},
		"loaded from before that": {[]Note{exclude("a"), snapshotNote, exclude(), loadNote}, true},
		"loaded from after that":  {[]Note{exclude("a"), exclude(), snapshotNote, loadNote}, false},
	} {
		if lifted := noted(t, State{}, c.notes...).Noted.Standby(DefaultStandby).Lifted; (lifted != nil) != c.lacks {
			t.Errorf("%s: %+v", name, lifted)
		}
	}
}

func TestACopyOfTheStateOutlastsLaterNotes(t *testing.T) {
	state := noted(t, State{}, Note{Snapshot: "a"}, Note{Snapshot: "b"}, Note{Repair: true},
		Note{Warning: true, Decision: &Decision{Skip: true}}, Note{Warning: true, Epoch: 2})
	type both struct {
		Source  Noted
		Standby StandbyNoted
	}
	copied := func() both { return both{state.Noted, state.Noted.Standby(DefaultStandby)} }
	before, _ := json.Marshal(copied())
	next := noted(t, state, Note{DeletedSnapshot: "a"}, snapshotNote, loadNote, verified(0))
	later := next.Noted.Standby(DefaultStandby)
	if after, _ := json.Marshal(copied()); string(after) != string(before) {
		t.Errorf("the copy was\n%s\nand is\n%s", before, after)
	}
	if !copied().Standby.RepairOpen || later.RepairOpen || later.Decisions[0].Number != 4 ||
		!later.Decisions[0].Reloaded {
		t.Errorf("the later state is %+v", later)
	}
}

func TestANoteAboutOneStandbyCountsForNoOther(t *testing.T) {
	far := func(n Note) Note {
		n.Standby = "far"
		return n
	}
	skip := Note{Warning: true, Text: "skip", Decision: &Decision{Skip: true}, Time: time.Now()}
	all := noted(t, State{}, Note{Filter: &Filter{Exclude: []string{"a"}}}, Note{Filter: &Filter{}},
		Note{Warning: true, Epoch: 2, Text: "break"}, skip, Note{Repair: true}, far(verified(0))).Noted
	for name, c := range map[string]struct {
		warnings, skips          int
		verified, repair, lifted bool
	}{
		DefaultStandby: {warnings: 2, skips: 1, repair: true, lifted: true},
		"far":          {verified: true},
		"added later":  {warnings: 1, lifted: true},
	} {
		own := all.Standby(name)
		if len(own.Warnings) != c.warnings || len(own.SkipsSince(time.Time{})) != c.skips ||
			(own.Verification.Verification != nil) != c.verified || own.RepairOpen != c.repair ||
			(own.Lifted != nil) != c.lifted {
			t.Errorf("of %s, this is noted: %+v", name, own)
		}
	}
}

func TestALoadEndsAnInterruptedRepair(t *testing.T) {
	if noted(t, State{}, Note{Repair: true}, loadNote).Noted.Standby(DefaultStandby).RepairOpen {
		t.Error("a standby that has been loaded anew counts as half repaired")
	}
}
