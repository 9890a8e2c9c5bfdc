package sink

import (
	"regexp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/mysql/sqltext"
)

var (
	clockFunctions = strings.Fields("NOW CURTIME CURDATE CURRENT_TIME CURRENT_DATE CURRENT_TIMESTAMP LOCALTIME " +
		"LOCALTIMESTAMP UTC_DATE UTC_TIME UTC_TIMESTAMP UNIX_TIMESTAMP SYSDATE VERSIONING")
	readsClockVariable = regexp.MustCompile(`(?i)^@@\W*((session|local)\W+)?timestamp\b`)
	timeFunctions      = strings.Fields("MAKETIME SEC_TO_TIME TIMEDIFF")
	dateTypes          = strings.Fields("DATE DATETIME TIMESTAMP YEAR")
	// dateWords are the units that a time of day lacks, and the functions that take a date.
	dateWords = strings.Fields("DAY WEEK MONTH QUARTER YEAR_MONTH DAY_HOUR DAY_MINUTE DAY_SECOND DAY_MICROSECOND " +
		"ADDDATE SUBDATE DATE_ADD DATE_SUB DATEDIFF DATE_FORMAT DAYNAME DAYOFMONTH DAYOFWEEK DAYOFYEAR WEEKDAY " +
		"WEEKOFYEAR YEARWEEK MONTHNAME LAST_DAY TO_DAYS TO_SECONDS TO_CHAR TIMESTAMPADD TIMESTAMPDIFF CONVERT_TZ " +
		"ADD_MONTHS MONTHS_BETWEEN TRUNC FROM_DAYS FROM_UNIXTIME MAKEDATE STR_TO_DATE TO_DATE")
	// timeFormat is one with which STR_TO_DATE gives a TIME.
	timeFormat = regexp.MustCompile(`^.([^%]|%[HhIiklprSsTf])*%[HhIiklprSsTf][^%]*$`)
)

// clockSigns is what some text shows of the ways to read the clock. One of them is to make a date of a TIME, which
// gets today's. Types are not worked out, so it is enough for a statement to come by both.
type clockSigns struct {
	// reads says that it does so outright.
	reads bool
	// times and dates say that it has a value of that kind.
	times, dates bool
	// timeColumns are those of its tables, and named the names that it may read, both in lower case.
	timeColumns, named []string
	// readsAll says that it may read a column without naming it.
	readsAll bool
}

func (s *clockSigns) add(other clockSigns) {
	s.reads, s.readsAll = s.reads || other.reads, s.readsAll || other.readsAll
	s.times, s.dates = s.times || other.times, s.dates || other.dates
	s.timeColumns, s.named = append(s.timeColumns, other.timeColumns...), append(s.named, other.named...)
}

func (s *clockSigns) mayRead() bool {
	isRead := func(column string) bool { return s.readsAll || slices.Contains(s.named, column) }
	return s.reads || s.dates && (s.times || slices.ContainsFunc(s.timeColumns, isRead))
}

// readClockSigns takes a statement, a body or an expression.
func readClockSigns(text string, d sqltext.Dialect) (s clockSigns) {
	parsesTimes, hasTimeFormat := false, false
	for p := sqltext.NewParser(text, d); p.Kind != sqltext.End; p.Next() {
		skipInsertedColumns(&p)
		switch next := p.Peek(); {
		case p.IsAny(clockFunctions...), p.Is("@") && readsClockVariable.MatchString(text[p.Start:]):
			s.reads = true
		case isSetAgainstText(p):
			continue
		case p.Is("TIME"), p.IsAny(timeFunctions...), p.Is("{") && next.Is("T"):
			s.times = true
		case p.IsAny(dateTypes...), p.IsAny(dateWords...), p.Is("{") && next.IsAny("D", "TS"):
			s.dates, parsesTimes = true, parsesTimes || p.Is("STR_TO_DATE")
		case p.IsAny("TYPE", "ROW") && next.IsAny("OF", "TYPE"), p.Is("%") && next.IsAny("TYPE", "ROWTYPE"):
			s.times, s.dates = true, true // A variable takes its type from some column.
		case p.Is("*") && next.IsAny("FROM", "INTO", ","), p.Is("NATURAL"):
			s.readsAll = true
		case p.Kind == sqltext.String && strings.Contains(p.Text, "%"):
			hasTimeFormat = hasTimeFormat || timeFormat.MatchString(p.Text)
		}
		word := p
		if name, ok := word.Name(); ok {
			s.named = append(s.named, strings.ToLower(name))
		}
	}
	s.times = s.times || parsesTimes && hasTimeFormat
	return s
}

// skipInsertedColumns passes over INTO t (a, b), which reads none of them.
func skipInsertedColumns(p *sqltext.Parser) {
	list := *p
	if !list.Accept("INTO") {
		return
	}
	if _, named := list.TableName(""); !named || !list.Accept("(") {
		return
	}
	for more := true; more; more = list.Accept(",") {
		list.Name()
	}
	if list.Is(")") {
		*p = list
	}
}

// isSetAgainstText reports whether p is at a = 'text', which assigns or compares within the type of a.
func isSetAgainstText(p sqltext.Parser) bool {
	if !p.Peek().Is("=") {
		return false
	}
	p.Next()
	return p.Peek().Kind == sqltext.String
}

// readTableSigns takes the output of SHOW CREATE TABLE. A read computes only the virtual columns.
func readTableSigns(create string, d sqltext.Dialect, written bool) (s clockSigns) {
	s.reads = written && (stampedColumn.MatchString(create) || readClockSigns(create, d).reads)
	for line := range strings.Lines(create) {
		p := sqltext.NewParser(line, d)
		if p.Kind != sqltext.Name {
			continue
		}
		name, _ := p.Name()
		if p.Is("TIME") {
			s.timeColumns = append(s.timeColumns, strings.ToLower(name))
		}
		s.dates = s.dates || p.IsAny(dateTypes...)
		p.Next()
		if rest := line[p.Start:]; written || p.SkipTo("VIRTUAL") {
			s.add(readClockSigns(rest, d))
		}
	}
	return s
}
