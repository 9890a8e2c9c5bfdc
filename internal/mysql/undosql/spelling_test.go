package undosql

import (
	"slices"
	"testing"

	"github.com/afterimage-db/afterimage/internal/mysql/rowimage/scalar"
)

func TestOnlyReadableTextIsLeftOutOfHex(t *testing.T) {
	quoted := func(charset, raw string) string { return string(scalar.AppendQuoted(nil, charset, []byte(raw))) }
	got := []string{
		"", "'2026-03-01'", quoted("utf8mb4", "it's 茶"), quoted("latin1", "é"), quoted("utf8mb4", `\'`),
		quoted("binary", "\x1b[2J"),
		"JSON_OBJECT(" + quoted("utf8mb4", "_x (") + ",CAST('true' AS JSON)," + quoted("utf8mb4", "\n") +
			",CAST(X'00' AS JSON))",
	}
	for i := range got {
		got[i] = portable(got[i])
	}
	want := []string{
		"", "'2026-03-01'", "_utf8mb4'it''s 茶'", "_latin1 X'C3A9'", "_utf8mb4 X'5C27'", "_binary X'1B5B324A'",
		"JSON_OBJECT(_utf8mb4'_x (',CAST('true' AS JSON),_utf8mb4 X'0A',CAST(X'00' AS JSON))",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
