package rowmerge

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/mysql/neteffect"
	"github.com/afterimage-db/afterimage/internal/mysql/rowimage"
)

// person is a row of three VARCHAR columns. The first two are unique under a collation, and an empty mail is NULL.
type person struct{ name, mail, note string }

func (p person) image() []byte {
	image := []byte{0}
	for i, value := range []string{p.name, p.mail, p.note} {
		if i == 1 && value == "" {
			image[0] = 1 << 1
		} else {
			image = append(append(image, byte(len(value))), value...)
		}
	}
	return image
}

func peopleTable(t *testing.T) *Table {
	t.Helper()
	m, err := rowimage.ParseTableMap([]byte("\x01d\x00\x01t\x00\x03\x0f\x0f\x0f\x06\x20\x00\x20\x00\x20\x00\x02"), true)
	if err != nil {
		t.Fatal(err)
	}
	text := []neteffect.Equality{neteffect.ByCollation}
	return &Table{Cutter: rowimage.NewCutter(m, 3), Keys: neteffect.Keys{
		Primary: []int{0},
		Unique:  []neteffect.UniqueKey{{Columns: []int{0}, Equality: text}, {Columns: []int{1}, Equality: text}},
	}}
}

func collated(text string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimRight(text, " ")), "é", "e")
}

// people holds rows by their collated name.
type people map[string]person

// change reports whether the keys allow it.
func (all people) change(before, after *person) bool {
	if before != nil && all[collated(before.name)] != *before {
		return false
	}
	for _, other := range all {
		if after != nil && (before == nil || other != *before) && (collated(other.name) == collated(after.name) ||
			after.mail != "" && collated(other.mail) == collated(after.mail)) {
			return false
		}
	}
	if before != nil {
		delete(all, collated(before.name))
	}
	if after != nil {
		all[collated(after.name)] = *after
	}
	return true
}

func body(table *Table, before, after *person) (rowimage.Kind, []byte) {
	switch {
	case before == nil:
		return rowimage.Insert, append(table.Cutter.AppendHeader(nil, rowimage.Insert), after.image()...)
	case after == nil:
		return rowimage.Delete, append(table.Cutter.AppendHeader(nil, rowimage.Delete), before.image()...)
	}
	return rowimage.Update, slices.Concat(table.Cutter.AppendHeader(nil, rowimage.Update), before.image(),
		after.image())
}

// visitRows reads the events of some changes back.
func visitRows(t *testing.T, changes *Changes, visit func(before, after *person)) {
	t.Helper()
	err := changes.Events(40, func(kind rowimage.Kind, body []byte) error {
		images, _ := changes.cutter.Images(kind, body)
		next := func(present bool) *person {
			if !present {
				return nil
			}
			var row rowimage.RawRow
			images, _ = changes.cutter.Cut(images, &row)
			return &person{string(row.Values[0]), string(row.Values[1]), string(row.Values[2])}
		}
		for len(images) > 0 {
			visit(next(kind != rowimage.Insert), next(kind != rowimage.Delete))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func randomChange(random *rand.Rand, source people, words []string) (before, after *person) {
	word := func() string { return words[random.IntN(len(words))] }
	after = &person{word(), []string{word(), word(), word(), ""}[random.IntN(4)], word()}
	old, found := source[collated(word())]
	if !found {
		return nil, after
	}
	switch random.IntN(5) {
	case 0:
		return &old, nil
	case 1, 2:
		after.name = old.name
	case 3:
		after.name, after.mail = old.name, old.mail
	}
	return &old, after
}

// The early rows of the last batch go first here, which is the worst that lanes can do.
func TestNetsInAnyOrderOfLanesGiveWhatTheChangesDid(t *testing.T) {
	table, sizes := peopleTable(t), [2]int64{}
	for seed := range uint64(3000) {
		random, source, standby := rand.New(rand.NewPCG(seed, 0)), people{}, people{}
		words := []string{"a", "A", "b", "b ", "c", "d", "e", "f", "g", "h", "é"}[:9+seed%3]
		var nets []*Net
		var steps []*Changes
		for batch := range 4 {
			net := New(table, 0)
			for range random.IntN(12) {
				if before, after := randomChange(random, source, words); source.change(before, after) &&
					!net.Add(body(table, before, after)) {
					t.Fatalf("seed %d: %v to %v was not taken", seed, before, after)
				}
			}
			if batch == 0 {
				standby = maps.Clone(source)
				continue
			}
			early, late := net.Split(Ahead{Nets: nets, Wary: seed%7 == 0})
			nets, steps = append(nets, net), slices.Concat([]*Changes{early}, steps, []*Changes{late})
			sizes[0], sizes[1] = sizes[0]+early.Size(), sizes[1]+late.Size()
		}
		for _, step := range steps {
			visitRows(t, step, func(before, after *person) {
				if !standby.change(before, after) {
					t.Fatalf("seed %d: %v to %v does not fit %v", seed, before, after, standby)
				}
			})
		}
		if !maps.Equal(source, standby) {
			t.Fatalf("seed %d: got %v, want %v", seed, standby, source)
		}
	}
	if sizes[0] < sizes[1]/10 || sizes[1] < sizes[0]/10 {
		t.Errorf("%d bytes went early and %d late, which leaves one way untried", sizes[0], sizes[1])
	}
}

func TestRowsThatNoBatchAheadTouchesGoEarlyAndInKeyOrder(t *testing.T) {
	table := peopleTable(t)
	ahead, net := New(table, 0), New(table, 0)
	ahead.Add(body(table, &person{"ann", "old@x", ""}, &person{"ann", "new@x", ""}))
	net.Add(body(table, &person{"ann", "new@x", ""}, &person{"ann", "new@x", "same row"}))
	for _, p := range []person{{"zoe", "z@x", ""}, {"heir", "OLD@X", ""}, {"bob", "", ""}, {"carla", "c@x", ""}} {
		net.Add(body(table, nil, &p))
	}
	names := func(changes *Changes) (all []string) {
		visitRows(t, changes, func(_, after *person) { all = append(all, after.name) })
		return all
	}
	early, late := net.Split(Ahead{Nets: []*Net{ahead}})
	if got := names(early); !slices.Equal(got, []string{"bob", "carla", "zoe"}) {
		t.Errorf("%v go early", got)
	}
	if got := names(late); !slices.Equal(got, []string{"ann", "heir"}) {
		t.Errorf("%v wait", got)
	}
	if early, _ = net.Split(Ahead{Unknown: true}); early.Size() > 0 {
		t.Errorf("%v go ahead of changes that are not known", names(early))
	}
}

func TestANetRefusesWhatItCannotMerge(t *testing.T) {
	table := peopleTable(t)
	kind, insert := body(table, nil, &person{"ann", "a@x", ""})
	partial := bytes.Clone(insert)
	partial[1] = 0b011
	for name, bodies := range map[string][][]byte{
		"a partial image": {partial}, "a row cut short": {insert[:len(insert)-2]},
		"a row inserted twice": {insert, insert},
	} {
		net := New(table, 0)
		if !slices.ContainsFunc(bodies, func(body []byte) bool { return !net.Add(kind, body) }) {
			t.Errorf("%s was taken", name)
		}
	}
}
