// Package when reads times and ages as users write them.
package when

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A fraction of a second is accepted after any layout that has seconds.
var layouts = []string{
	time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04Z07:00", "2006-01-02 15:04Z07:00",
	"2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly,
}

// Parse reads a time, or an age before now. A time without a zone is in UTC, as the trail shows it.
func Parse(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, nil
		}
	}
	if age, err := Age(text); err == nil {
		return now.Add(-age), nil
	}
	return time.Time{}, fmt.Errorf("%q is not a time; write 2026-03-01T14:00:00Z, 2026-03-01 14:00 (in UTC), 2026-03-01, "+
		"or an age such as 2h or 30d", text)
}

var daysFirst = regexp.MustCompile(`^(\d{1,5})d(.*)$`)

// Age reads a duration such as 90s, 1h30m or 30d.
func Age(text string) (time.Duration, error) {
	days, rest := 0, text
	if parts := daysFirst.FindStringSubmatch(text); parts != nil {
		days, _ = strconv.Atoi(parts[1]) // They are digits.
		if rest = parts[2]; rest == "" {
			rest = "0"
		}
	}
	age, err := time.ParseDuration(rest)
	if err != nil || age < 0 {
		return 0, fmt.Errorf("%q is not a length of time, such as 90s, 2h or 30d", text)
	}
	return age + time.Duration(days)*24*time.Hour, nil
}
