package rules

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/afterimage-db/afterimage/internal/base/yamlfile"
)

// YAML writes a profile so that Parse reads it back.
func (p Profile) YAML() string {
	out := "name: " + yamlfile.Quote(p.Name) + "\nrules:\n"
	for _, r := range p.Rules {
		var lines []string
		for _, key := range ruleKeys {
			if list := r.list(key); list != nil && len(*list) > 0 {
				quoted := make([]string, len(*list))
				for i, value := range *list {
					quoted[i] = yamlfile.Quote(value)
				}
				lines = append(lines, key+": ["+strings.Join(quoted, ", ")+"]")
			}
		}
		if r.AlertPer != "" {
			lines = append(lines, "alert_per: "+string(r.AlertPer))
		}
		if !r.Since.IsZero() {
			lines = append(lines, "since: "+r.Since.Format(time.RFC3339Nano))
		}
		out += "  - " + strings.Join(append(lines, "keep: "+r.Keeping()), "\n    ") + "\n"
	}
	return out
}

// Keeping words how long the rule keeps a record.
func (r Rule) Keeping() string {
	const day = 24 * time.Hour
	if r.KeepSeconds == 0 {
		return string(cmp.Or(r.Keep, KeepForever))
	}
	if r.keep()%day == 0 {
		return strconv.Itoa(int(r.keep()/day)) + "d"
	}
	return r.keep().String()
}

// String words a rule on one line, with no secret of a receiver's.
func (r Rule) String() string {
	var parts []string
	if len(r.Tables) == 0 {
		parts = append(parts, "all tables")
	}
	for _, key := range ruleKeys {
		if list := r.list(key); list != nil && len(*list) > 0 {
			values := slices.Clone(*list)
			for i := 0; key == "alert" && i < len(values); i++ {
				values[i] = ReceiverName(values[i])
			}
			parts = append(parts, key+" "+strings.Join(values, " "))
		}
	}
	if r.AlertPer != "" {
		parts = append(parts, "alert_per "+string(r.AlertPer))
	}
	if !r.Since.IsZero() {
		parts = append(parts, "since "+r.Since.Format(time.RFC3339))
	}
	return strings.Join(append(parts, "keep "+r.Keeping()), ", ")
}

// String words a profile's rules on one line.
func (p Profile) String() string {
	var parts []string
	for _, r := range p.Rules {
		parts = append(parts, "["+r.String()+"]")
	}
	return strings.Join(parts, " ")
}
