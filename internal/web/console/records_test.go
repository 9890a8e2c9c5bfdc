package console

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

func TestAHistoryShowsTheChangeThatItsReaderCameFrom(t *testing.T) {
	life := make([]change.Record, 1000) // One transaction has made them all.
	for i := range life {
		life[i] = change.Record{Position: "b.000001:4", After: change.Row{{Name: "n", Value: strconv.Itoa(i + 1)}}}
	}
	for name, c := range map[string]struct {
		historySlice
		first, last, here int
	}{
		"the newest":       {historySlice{}, 801, 1000, 0},
		"in the middle":    {historySlice{around: markOf(life[699])}, 601, 800, 700},
		"at the beginning": {historySlice{around: markOf(life[0])}, 1, 200, 1},
		"at the end":       {historySlice{around: markOf(life[999])}, 801, 1000, 1000},
		"one that is gone": {historySlice{around: "b.000001:4~0"}, 801, 1000, 0},
		"an older page":    {historySlice{end: 50}, 1, 50, 0},
	} {
		h := c.historySlice
		for _, r := range life {
			if h.Print(r) != nil {
				break
			}
		}
		if h.records[0].After[0].Value != strconv.Itoa(c.first) || h.skipped() != c.first-1 || h.seen != c.last ||
			h.here != c.here || h.more != (c.last < len(life)) {
			t.Errorf("%s: it has %d to %d, and marks %d; more: %t", name, h.skipped()+1, h.seen, h.here, h.more)
		}
	}
}

func TestAWideRowNamesWhatHasChangedAndShowsThatFirst(t *testing.T) {
	r := change.Record{Op: change.Update}
	for letter := 'a'; letter <= 'z'; letter++ {
		r.Before = append(r.Before, change.Field{Name: string(letter), Value: "old"})
	}
	r.After = slices.Clone(r.Before)
	r.After[24].Value = "new"
	var page strings.Builder
	if err := templates().ExecuteTemplate(&page, "record", record{Record: r}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"Changed:</span> <b>y</b></p>", `<td></td><th scope="col" class="changed">y</th><th scope="col">a</th>`,
		"after</th><td><ins>new</ins></td><td>old</td>",
	} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("the page lacks %s:\n%s", want, &page)
		}
	}
}
