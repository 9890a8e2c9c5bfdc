package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/audit/asof"
)

func TestAPageShowsTheStartOfATableAndOfItsValues(t *testing.T) {
	long := strings.Repeat("€", 1000)
	for count, wanted := range map[int][]string{
		0:            {"The table was empty", "all their values: twice"},
		1:            {">1 row<", ">" + long[:1998] + "<i", "3.0 kB in all", "Row history"},
		mostRows:     {">200 rows<", ">" + long[:78] + "<i", "3.0 kB in all"},
		mostRows + 1: {">the first 200 rows<", "There are more rows", "key=id%3D199" + strings.Repeat("0", 2500) + "&"},
	} {
		rows := &pastRows{Heading: asof.Heading{
			Source: "s", Table: "d.t", Columns: []string{"id", "<b>", "card"}, Key: []string{"id"},
			Masked: []string{"card"}, LeftOut: []string{"twice"},
		}}
		for i := range count {
			writeInParts(t, rows, fmt.Sprintf(`{"id":"%d%s","<b>":"%s","card":"<masked>"}`+"\n", i,
				strings.Repeat("0", 2500), long), 1000)
		}
		var page strings.Builder
		if err := templates().ExecuteTemplate(&page, "past rows", asOfPage{Answer: rows}); err != nil {
			t.Fatal(err)
		}
		for _, text := range append(wanted, "hides the values of card") {
			if !strings.Contains(page.String(), text) {
				t.Errorf("the page of %d rows lacks %.80s", count, text)
			}
		}
		if strings.Contains(page.String(), "format=sql") || strings.Contains(page.String(), "<b>") {
			t.Errorf("the page of %d rows has markup from a name, or offers SQL with a mask", count)
		}
	}
}
