package when

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ErrMonths refuses a length of time that cannot be told from another.
var ErrMonths = errors.New("may mean months or minutes")

var bareM = regexp.MustCompile(`^\s*(\d{1,4}) ?[mM]\s*$`)

// Keeping is Age for how long something is kept. There 6m is meant as months more often than as minutes.
func Keeping(text string) (time.Duration, error) { return unlessMonths(text, math.MaxInt) }

// Interval is Age for a schedule. There 3m may be a quarter, but 30m is half an hour.
func Interval(text string) (time.Duration, error) { return unlessMonths(text, 12) }

func unlessMonths(text string, mostMonths int) (time.Duration, error) {
	if parts := bareM.FindStringSubmatch(text); parts != nil {
		count, _ := strconv.Atoi(parts[1]) // They are digits.
		if count > 0 && count <= mostMonths {
			return 0, fmt.Errorf("%q %w; write %dd for months, or %dmin for minutes",
				text, ErrMonths, (count*366+11)/12, count)
		}
	}
	return Age(strings.ToLower(strings.TrimSpace(text)))
}

// Spell writes a length of time so that Age, Keeping and Interval all read it back.
func Spell(length time.Duration) string {
	switch {
	case length == 0:
		return "0"
	case length%day == 0:
		return fmt.Sprintf("%dd", length/day)
	case length%time.Hour == 0:
		return fmt.Sprintf("%dh", length/time.Hour)
	case length%time.Minute == 0:
		return fmt.Sprintf("%dmin", length/time.Minute)
	}
	return length.String()
}
