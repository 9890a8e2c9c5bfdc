// Package when reads times and ages as users write them.
//
// Invariant: no result depends on the host's time zone, and a date with slashes
// that could have its day or its month first is refused.
package when

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A time is a date, then perhaps a clock, then perhaps a zone. Seconds may have a fraction.
var (
	dates = []string{"2006-1-2", "2006/1/2", "2006.1.2", "2.1.2006", "2 Jan 2006", "2 January 2006", "Jan 2, 2006",
		"January 2, 2006", "Jan 2 2006", "2-Jan-2006", "20060102"}
	clocks = map[string]time.Duration{
		"T15:04:05": time.Second, " 15:04:05": time.Second, "T15:04": time.Minute, " 15:04": time.Minute,
	}
	zones = []string{"Z07:00", "", " Z07:00", "Z0700", " Z0700", "Z07", " UTC"}
)

// Parse reads a time, or an age before now. A time without a zone is in UTC, as the trail shows it.
func Parse(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if period, err := parseDate(text); !errors.Is(err, errNoDate) {
		return period.Start, err
	}
	if age, err := Age(text); err == nil {
		return now.Add(-age), nil
	}
	return time.Time{},
		fmt.Errorf("%q is not a time; write 2026-03-01T14:00:00Z, 2026-03-01 14:00 (in UTC), 2026-03-01, "+
			"or an age such as 2h or 30d", text)
}

var errNoDate = errors.New("no date")

func parseDate(text string) (Period, error) {
	if isGTID(text) {
		return Period{}, fmt.Errorf("%q is a GTID, not a time; write a date as 2026-03-01", text)
	}
	for _, date := range dates {
		if t, err := time.Parse(date, text); err == nil {
			return Period{t, day}, nil
		}
		for clock, length := range clocks {
			for _, zone := range zones {
				if t, err := time.Parse(date+clock+zone, text); err == nil && t.Nanosecond() == 0 {
					return Period{t, length}, nil
				} else if err == nil {
					return Period{Start: t}, nil
				}
			}
		}
	}
	dayFirst, dayErr := time.Parse("2/1/2006", text)
	monthFirst, monthErr := time.Parse("1/2/2006", text)
	switch {
	case dayErr == nil && monthErr == nil && !dayFirst.Equal(monthFirst):
		return Period{}, fmt.Errorf("%q is ambiguous; write %s or %s",
			text, dayFirst.Format(time.DateOnly), monthFirst.Format(time.DateOnly))
	case dayErr == nil:
		return Period{dayFirst, day}, nil
	case monthErr == nil:
		return Period{monthFirst, day}, nil
	}
	return Period{}, errNoDate
}

var fourDigitDomain = regexp.MustCompile(`^([1-9]\d{3})-[1-9]\d*-[1-9]\d*$`)

// isGTID tells MariaDB's from a date by a year that no log can have. People write 9999-12-31 for "never".
func isGTID(text string) bool {
	parts := fourDigitDomain.FindStringSubmatch(text)
	return parts != nil && (parts[1] < "1970" || parts[1] > "2106") && !strings.HasSuffix(text, "-12-31")
}

var (
	daysFirst = regexp.MustCompile(`^(\d{1,5})([dwy])(.*)$`)
	daysIn    = map[string]int{"d": 1, "w": 7, "y": 365}
	// unitWord matches a unit that is spelled out. Its first letter is the short form.
	unitWord = regexp.MustCompile(`(?:second|sec|minute|min|hour|day|week|year)s?\b`)
	// Nobody means minutes by the m in 1y6m.
	yearsAndM = regexp.MustCompile(`^\s*\d+ ?y ?\d+ ?[mM]\s*$`)
	monthWord = regexp.MustCompile(`(?i)\d ?(?:months?|mons?|mos?)\b`)
)

// Age reads a duration such as 90s, 1h30m, 30d, 2w, 7y or "90 days". A year has 365 days.
func Age(text string) (time.Duration, error) {
	const mostDays = 100_000 // Not many more fit in a Duration.
	if yearsAndM.MatchString(text) || monthWord.MatchString(text) {
		return 0, fmt.Errorf("%q counts months, which differ in length; write days, as in 180d", text)
	}
	days := 0
	rest := strings.ReplaceAll(unitWord.ReplaceAllStringFunc(text, func(word string) string {
		return word[:1]
	}), " ", "")
	if parts := daysFirst.FindStringSubmatch(rest); parts != nil {
		count, _ := strconv.Atoi(parts[1]) // They are digits.
		days, rest = count*daysIn[parts[2]], cmp.Or(parts[3], "0")
	}
	age, err := time.ParseDuration(rest)
	if total := age + time.Duration(days)*24*time.Hour; err == nil && age >= 0 && days <= mostDays && total >= 0 {
		return total, nil
	}
	return 0, fmt.Errorf("%q is not a length of time, such as 90s, 2h or 30d", text)
}
