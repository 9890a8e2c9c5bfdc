package rules

import (
	"regexp"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
)

// AlertPer says what one alert is about. Empty is one change.
type AlertPer string

// What a person can write.
const (
	PerChange      AlertPer = "change"
	PerTransaction AlertPer = "transaction"
)

// Receivers returns the URLs that the rules name, each once, in their order.
func (p Profile) Receivers() (named []string) {
	for _, r := range p.Rules {
		for _, text := range r.Alert {
			if !slices.Contains(named, text) {
				named = append(named, text)
			}
		}
	}
	return named
}

// nextURL finds where another URL begins. A comma that no scheme follows is part of a URL.
var nextURL = regexp.MustCompile(`[,;\s]+([A-Za-z][A-Za-z0-9+.-]*://)`)

// SplitReceivers reads `a, b` as the list that was meant.
func SplitReceivers(values []string) (split []string) {
	for _, value := range values {
		for text := range strings.SplitSeq(nextURL.ReplaceAllString(value, "\n$1"), "\n") {
			text = strings.Trim(text, ",; \t\r")
			if text != "" && !slices.Contains(split, text) {
				split = append(split, text)
			}
		}
	}
	return split
}

// settleReceiver returns what is stored for a URL that was typed. One that lacks only the password of an earlier one
// gets that back.
func settleReceiver(text string, earlier []Rule) (string, error) {
	for _, stored := range (Profile{Rules: earlier}).Receivers() {
		if address, err := receiver.Parse(stored); err == nil && (stored == text || address.URL.Redacted() == text) {
			return stored, nil
		}
	}
	return text, receiver.Check(text)
}

// ReceiverName names a receiver without any secret.
func ReceiverName(text string) string {
	address, err := receiver.Parse(text)
	if err != nil {
		return "(not a URL)"
	}
	return address.Name()
}

// Move is a receiver's change of URL.
type Move struct{ From, To string }

// moves pairs the URLs that a rule on a source has lost with those that it has gained, in their order.
// A rule counts as the same if it matches the same changes there.
func moves(before, after []Rule, source string) (found []Move) {
	without := func(all, some []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(r string) bool { return slices.Contains(some, r) })
	}
	receivers := func(all []Rule, like Rule) (named []string) {
		for _, r := range all {
			if r.Covers(source) && slices.Equal(r.Tables, like.Tables) && slices.Equal(r.Ops, like.Ops) &&
				slices.Equal(r.Accounts, like.Accounts) && slices.Equal(r.ExceptAccounts, like.ExceptAccounts) {
				named = append(named, r.Alert...)
			}
		}
		return named
	}
	for _, r := range before {
		if len(r.Alert) == 0 {
			continue
		}
		had, has := receivers(before, r), receivers(after, r)
		lost, gained := without(had, has), without(has, had)
		for i := range min(len(lost), len(gained)) {
			if move := (Move{lost[i], gained[i]}); !slices.Contains(found, move) {
				found = append(found, move)
			}
		}
	}
	return found
}
