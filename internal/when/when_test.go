package when

import (
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	now := time.Date(2026, 3, 31, 14, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"2026-03-01T15:00:00.5+01:00": "2026-03-01T14:00:00.5Z",
		"2026-03-01 14:00":            "2026-03-01T14:00:00Z",
		"2026-03-01":                  "2026-03-01T00:00:00Z",
		"2h":                          "2026-03-31T12:00:00Z",
		"30d":                         "2026-03-01T14:00:00Z",
		"1d12h":                       "2026-03-30T02:00:00Z",
		"01/03/2026":                  "", "2026-02-30": "", "-2h": "", "30": "", "d": "",
	} {
		got, err := Parse(text, now)
		if (err != nil) != (want == "") || err == nil && got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q gave %v (%v), want %q", text, got, err, want)
		}
	}
}
