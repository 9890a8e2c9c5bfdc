package rules

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml/ast"

	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/internal/base/yamlfile"
)

var ruleKeys = []string{
	"tables", "source", "ops", "accounts", "except_accounts", "mask", "alert", "alert_per", "since", "keep",
}

// Parse reads the profiles in a YAML file. Each error names the file and the line. Ages count back from now.
func Parse(path string, now time.Time) ([]Profile, error) {
	documents, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s, line 1: the file is empty; a profile has a name and rules", path)
	}
	var profiles []Profile
	for _, document := range documents {
		profile, err := parseProfile(document, now)
		if err == nil && slices.ContainsFunc(profiles, func(p Profile) bool { return p.Name == profile.Name }) {
			err = document.Errorf("the profile %s is in the file twice; merge the two, or rename one", profile.Name)
		}
		if err != nil {
			return nil, err
		}
		profiles = append(profiles, profile)
	}
	return profiles, nil
}

func parseProfile(document yamlfile.Node, now time.Time) (p Profile, err error) {
	entries, err := document.Entries()
	for _, entry := range entries {
		switch key := keyOf(entry, []string{"name", "rules"}); {
		case err != nil:
		case key == "name":
			p.Name, err = entry.One()
			if err == nil {
				err = entry.Wrap(CheckName(p.Name))
			}
		case key == "rules":
			p.Rules, err = parseRules(entry.Value, now)
		default:
			err = entry.Errorf("there is no key %q here; a profile has name and rules, "+
				"and the rest is indented under a rule", entry.Key)
		}
	}
	switch {
	case err != nil:
		return p, err
	case p.Name == "":
		return p, document.Errorf("the profile has no name; add a line such as `name: finance`")
	case len(p.Rules) == 0:
		return p, document.Errorf("%w", errNoRules)
	}
	return p, nil
}

// keyOf forgives letter case, a hyphen for an underscore, and a plural for a singular or the reverse.
func keyOf(entry yamlfile.Entry, known []string) string {
	stem := func(key string) string {
		return strings.TrimSuffix(strings.ReplaceAll(strings.ToLower(key), "-", "_"), "s")
	}
	if i := slices.IndexFunc(known, func(key string) bool { return stem(key) == stem(entry.Key) }); i >= 0 {
		return known[i]
	}
	return ""
}

func parseRules(node yamlfile.Node, now time.Time) (rules []Rule, err error) {
	for _, item := range node.Items() {
		if item.Type() != ast.MappingType {
			return nil, item.Errorf("a rule is a list of keys, such as `- tables: [shop.orders]`")
		}
		entries, err := item.Entries()
		if err != nil {
			return nil, err
		}
		var r Rule
		seen := map[string]bool{}
		for _, entry := range entries {
			key := keyOf(entry, ruleKeys)
			if strings.Contains(entry.Key, "://") { // It may hold a secret.
				return nil, entry.Errorf("a URL stands where a key should; write several as alert: [URL, URL]")
			}
			if key == "" {
				return nil, entry.Errorf("there is no key %q; a rule has %s", entry.Key, strings.Join(ruleKeys, ", "))
			}
			if seen[key] {
				return nil, entry.Errorf("the rule has %s twice; begin the next rule with a dash", key)
			}
			seen[key], err = true, r.take(key, entry, now)
			if err != nil {
				return nil, err
			}
			if _, err := r.compile(); err != nil {
				return nil, entry.Errorf("%v", err)
			}
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func (r *Rule) take(key string, entry yamlfile.Entry, now time.Time) error {
	if key == "since" || key == "keep" || key == "alert_per" {
		text, err := entry.One()
		if err != nil {
			return err
		}
		return entry.Wrap(r.Set(key, []string{text}, now))
	}
	values, err := entry.Values()
	// An empty list would match everything, which nobody means by it.
	err = errors.Join(err, r.Set(key, values, now))
	if err == nil && len(*r.list(key)) == 0 {
		err = entry.Errorf("%s has no value; give one, or leave the line out", entry.Key)
	}
	return err
}

// Set gives a rule the values of one of its keys, as a person writes them. Since, keep and alert_per take one.
func (r *Rule) Set(key string, values []string, now time.Time) (err error) {
	switch key {
	case "since":
		if age, notOne := when.Age(values[0]); notOne == nil {
			r.SinceAge = age.String()
		}
		r.Since, err = parseSince(values[0], now)
	case "keep":
		r.Keep, r.KeepSeconds, err = parseKeep(values[0])
	case "alert":
		r.Alert = SplitReceivers(values)
	case "alert_per":
		r.AlertPer = AlertPer(strings.ToLower(values[0]))
	case "ops":
		r.Ops = splitAtCommas([]string{strings.ToLower(strings.Join(values, ","))})
	case "accounts", "except_accounts":
		*r.list(key), err = readAccounts(key, values)
	default:
		*r.list(key) = splitAtCommas(values)
	}
	return err
}

var spacedAt = regexp.MustCompile(`\s*@\s*`)

// readAccounts refuses the word by which a search finds the changes with no known account, as no rule can.
func readAccounts(key string, values []string) (accounts []string, err error) {
	for _, account := range splitAtCommas(values) {
		if strings.EqualFold(account, "unknown") {
			err = fmt.Errorf("%s: a change with no known account matches no list; a rule with only `except_accounts: "+
				"'*'` takes just those, and an account of that name is unknown@%%", key)
		}
		accounts = append(accounts, spacedAt.ReplaceAllString(account, "@"))
	}
	return accounts, err
}

func (r *Rule) list(key string) *[]string {
	return map[string]*[]string{
		"tables": &r.Tables, "source": &r.Sources, "ops": &r.Ops, "accounts": &r.Accounts,
		"except_accounts": &r.ExceptAccounts, "mask": &r.Mask, "alert": &r.Alert,
	}[key]
}

// splitAtCommas reads `a, b` as the list that was meant, and drops the backticks of SQL names.
func splitAtCommas(values []string) (split []string) {
	for _, value := range values {
		for part := range strings.SplitSeq(strings.ReplaceAll(value, "`", ""), ",") {
			part = strings.TrimSpace(part)
			if part != "" {
				split = append(split, part)
			}
		}
	}
	return split
}

func parseSince(text string, now time.Time) (time.Time, error) {
	if _, err := when.Keeping(text); errors.Is(err, when.ErrMonths) {
		return time.Time{}, err
	}
	since, err := when.Parse(text, now)
	if epoch := time.Unix(0, 0); err == nil && since.Before(epoch) {
		since = epoch // No log is older, and the zero time means that there is none.
	}
	return since.UTC(), err
}

var bareNumber = regexp.MustCompile(`^\d+$`)

func parseKeep(text string) (word Keep, seconds float64, err error) {
	if word := Keep(strings.ToLower(text)); word == KeepForever || word == KeepNone {
		return word, 0, nil
	}
	if bareNumber.MatchString(text) {
		return "", 0, fmt.Errorf("%s has no unit; write %[1]sd for days, or forever", text)
	}
	age, err := when.Keeping(text)
	if err == nil && age == 0 {
		err = errors.New("that would keep nothing; give a length of time such as 90d, or forever, " +
			"or none to only mask or alert")
	}
	return "", age.Seconds(), err
}
