package rules

import (
	"slices"
	"strconv"

	"github.com/afterimage-db/afterimage/internal/audit/receiver"
)

// Concealed returns how each URL that a profile has ever had is shown. Those that would look the same are numbered in
// the order in which they came, so that a number never passes to another secret.
func (b History) Concealed(name string) map[string]string {
	shown, alike := map[string]string{}, map[string]int{}
	for _, version := range b {
		if version.Profile.Name != name {
			continue
		}
		for _, text := range version.Profile.Receivers() {
			if _, seen := shown[text]; seen {
				continue
			}
			plain := receiver.Conceal(text, "")
			shown[text] = plain
			alike[plain]++
			if alike[plain] > 1 {
				shown[text] = receiver.Conceal(text, strconv.Itoa(alike[plain]))
			}
		}
	}
	return shown
}

// Reveal gives the secrets back to each receiver that is written as one of the profile of that name is shown now.
func (b History) Reveal(name string, all ...Rule) []Rule {
	current, _ := b.Find(name)
	shown, stored := b.Concealed(name), current.Profile.Receivers()
	all = slices.Clone(all)
	for i := range all {
		typed := SplitReceivers(all[i].Alert)
		for j, text := range typed {
			if k := slices.IndexFunc(stored, func(s string) bool { return shown[s] == text }); k >= 0 {
				typed[j] = stored[k]
			}
		}
		all[i].Alert = typed
	}
	return all
}
