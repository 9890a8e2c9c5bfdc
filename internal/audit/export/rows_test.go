package export

import (
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

func TestTheValuesOfRowsStayText(t *testing.T) {
	row := change.Row{
		{Name: "=a", Value: "=1+1"}, {Name: "b", Value: "-1.5"}, {Name: "c", Null: true},
		{Name: "d", Value: "\x1b[2J\tx"},
	}
	for format, want := range map[string]string{
		"csv":   `"""=a""",b,c,d` + "\r\n" + `"""=1+1""",-1.5,NULL,"""\u001b[2J\tx"""`,
		"jsonl": `{"=a":"=1+1","b":"-1.5","c":null,"d":"\u001b[2J\u0009x"}`,
		"table": `\x1b[2J\tx`,
	} {
		var out strings.Builder
		w := NewRowWriter(format, []string{"=a", "b", "c", "d"}, &out)
		if err := w.Write(row); err != nil {
			t.Fatal(err)
		}
		if err := w.Flush(); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%s is %q (%v), want %q in it", format, out.String(), err, want)
		}
	}
}
