package when

import (
	"strings"
	"testing"
	"time"
)

func TestWhatMayMeanMonthsIsRefused(t *testing.T) {
	for _, text := range []string{"6m", " 6 M ", "1y6m", "6 months", "6mo"} {
		for _, read := range []func(string) (time.Duration, error){Keeping, Interval} {
			if length, err := read(text); err == nil || !strings.Contains(err.Error(), "months") {
				t.Errorf("%q is read as %s, %v", text, length, err)
			}
		}
	}
	if _, err := Keeping("84m"); err == nil || !strings.Contains(err.Error(), "2562d for months, or 84min") {
		t.Errorf("seven years give %v", err)
	}
	if length, err := Interval("30m"); length != 30*time.Minute {
		t.Errorf("half an hour is read as %s, %v", length, err)
	}
}

func TestASpelledLengthIsReadBack(t *testing.T) {
	for _, length := range []time.Duration{0, 1500 * time.Millisecond, 6 * time.Minute, 36 * time.Hour, 400 * day} {
		for _, text := range []string{Spell(length), length.String()} {
			if read, err := Keeping(text); read != length || err != nil {
				t.Errorf("%s is read as %s, %v", text, read, err)
			}
		}
	}
}
