package manual

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/afterimage-db/afterimage/tests/e2e"
	"github.com/afterimage-db/afterimage/tests/sandbox"
)

// step is one command of a console block, with the output below it.
type step struct {
	heading string
	// prompt is a role before $, or a host before #.
	prompt, command string
	shown           []string
}

var (
	promptLine = regexp.MustCompile(`^(\w*[$#]) (.*)`)
	// onlyFor is the comment on a command for one flavor.
	onlyFor = regexp.MustCompile(` +# (MySQL|MariaDB)$`)
)

// fails reports whether the page shows an error as the command's last word.
func (s step) fails() bool {
	return len(s.shown) > 0 && strings.HasPrefix(s.shown[len(s.shown)-1], "afterimage: ") &&
		!regexp.MustCompile(`^afterimage: (warning|note):`).MatchString(s.shown[len(s.shown)-1])
}

// page has the steps that are still to be run.
type page struct {
	t     *testing.T
	name  string
	steps []step
}

func readPage(t *testing.T, name string, flavor sandbox.Flavor) *page {
	p := &page{t: t, name: name}
	var heading, fence string
	continued := false
	for line := range strings.SplitSeq(string(e2e.ReadFile(t, "../../../docs", name)), "\n") {
		prompt := promptLine.FindStringSubmatch(line)
		switch {
		case strings.HasPrefix(line, "```") && fence == "":
			fence = line
		case strings.HasPrefix(line, "```"):
			fence = ""
		case fence == "" && strings.HasPrefix(line, "#"):
			heading = strings.TrimLeft(line, "# ")
		case fence != "```console":
		case continued:
			p.steps[len(p.steps)-1].command += "\n" + line
		case prompt != nil:
			p.steps = append(p.steps, step{heading: heading, prompt: prompt[1], command: prompt[2]})
		default:
			last := &p.steps[len(p.steps)-1]
			last.shown = append(last.shown, line)
		}
		continued = fence == "```console" && strings.HasSuffix(line, `\`)
	}
	p.steps = slices.DeleteFunc(p.steps, func(s step) bool {
		only := onlyFor.FindStringSubmatch(s.command)
		return only != nil && (only[1] == "MariaDB") != flavor.IsMariaDB()
	})
	return p
}

// readWholePage fails the test unless it goes on to run every step.
func readWholePage(t *testing.T, name string, flavor sandbox.Flavor) *page {
	p := readPage(t, name, flavor)
	t.Cleanup(func() {
		if len(p.steps) > 0 && !t.Failed() {
			t.Errorf("no test runs %q, under %q in %s", p.steps[0].command, p.steps[0].heading, name)
		}
	})
	return p
}

// take returns the steps under a heading.
func (p *page) take(heading string) (steps []step) {
	p.t.Helper()
	p.steps = slices.DeleteFunc(p.steps, func(s step) bool {
		if s.heading == heading {
			steps = append(steps, s)
		}
		return s.heading == heading
	})
	if len(steps) == 0 {
		p.t.Fatalf("%s has no command under %q", p.name, heading)
	}
	return steps
}

const (
	position = `binlog\.\d+:\d+`
	instant  = `\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d)?(?:\.\d+)?`
	gtid     = ` +\d-\d+-\d+\b`
	seconds  = `\b\d+(?:\.\d+)? ?m?s\b`
	size     = `\b\d+(?:\.\d+)? [kKMG]?i?B\b`
	spaces   = ` +`
)

// wildcards are what a page's output may differ in, each with what it then stands for.
var wildcards = []struct {
	shown  *regexp.Regexp
	actual string
}{
	{regexp.MustCompile(`^…`), `.*`},
	{regexp.MustCompile(`^` + position), `(` + position + `)`},
	{regexp.MustCompile(`^` + instant), instant},
	{regexp.MustCompile(`^` + gtid), `(?:` + gtid + `| +[0-9a-f-]{36}:\d+)?`}, // MySQL has its own, or none.
	{regexp.MustCompile(`^` + seconds), seconds},
	{regexp.MustCompile(`^` + size), size},
	{regexp.MustCompile(`^` + spaces), `[ \t]+`},
}

var (
	word      = regexp.MustCompile(`^(?s:\w+|.)`)
	positions = regexp.MustCompile(position)
	// progress is what a command prints when it has run for some seconds.
	progress = regexp.MustCompile(
		`(?m)^((snapshot|load|verify|restore|backfill)( \w+)?: .*|afterimage: note: waiting .*)\n`)
)

// match holds an output to the lines that a page shows. A line that is only … stands for any lines. It returns what
// each position on the page has turned out to be.
func match(shown []string, output string) (actual map[string]string, matches bool) {
	var pattern strings.Builder
	for _, line := range shown {
		if strings.TrimSpace(line) == "…" {
			pattern.WriteString(`(?:.*\n)*?`)
			continue
		}
		for line != "" {
			length, part := len(word.FindString(line)), regexp.QuoteMeta(word.FindString(line))
			for _, wildcard := range wildcards {
				if found := wildcard.shown.FindString(line); found != "" {
					length, part = len(found), wildcard.actual
					break
				}
			}
			pattern.WriteString(part)
			line = line[length:]
		}
		pattern.WriteString(` *\n`)
	}
	found := regexp.MustCompile(`^` + pattern.String() + `$`).FindStringSubmatch(progress.ReplaceAllString(output, ""))
	if found == nil {
		return nil, false
	}
	actual = map[string]string{}
	for i, onPage := range positions.FindAllString(strings.Join(shown, "\n"), -1) {
		actual[onPage] = found[i+1]
	}
	return actual, true
}

func TestOnlyTimesPositionsAndSizesMayDifferFromAPage(t *testing.T) {
	shown := []string{"2026-03-01 14:02:11 UTC  binlog.000007:4711  0-1-82  dba", "…", "3 rows, 12 kB, after 0.31 s"}
	for output, want := range map[string]bool{
		"2027-01-01 00:00:00 UTC binlog.000001:4 0-9-1 dba\n3 rows, 1.2 MB, after 4.00 s\n":      true,
		"2027-01-01 00:00:00 UTC binlog.000001:4 dba\nmore\n3 rows, 1.2 MB, after 4.00 s\n":      true,
		"2027-01-01 00:00:00 UTC binlog.000001:4 app\n3 rows, 1.2 MB, after 4.00 s\n":            false,
		"2027-01-01 00:00:00 UTC binlog.000001:4 dba\n4 rows, 1.2 MB, after 4.00 s\n":            false,
		"2027-01-01 00:00:00 UTC binlog.000001:4 dba\n3 rows, 1.2 MB, after 4.00 s\na warning\n": false,
		"": false,
	} {
		actual, got := match(shown, output)
		if got != want || got && actual["binlog.000007:4711"] != "binlog.000001:4" {
			t.Errorf("for %q the match is %v, with the positions %v", output, got, actual)
		}
	}
}
