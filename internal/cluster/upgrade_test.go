package cluster

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/hashicorp/raft"
)

func TestOnlyANodeOfAnEarlierReleaseThatCanLeadIsYieldedTo(t *testing.T) {
	voters, reports := []raft.Server{{ID: "self"}}, map[string]heard{}
	for id, report := range map[string]string{
		"upgraded": fmt.Sprintf(`{"whole": true, "generation": %d}`, generation),
		"fit":      `{"whole": true}`,
		"starting": `{"whole": true, "problem": "it is catching up"}`,
		"copying":  `{"whole": false, "problem": "it is copying files"}`,
		"down":     `{"whole": true}`,
	} {
		answer := heard{reachable: id != "down"}
		check(t, json.Unmarshal([]byte(report), &answer))
		voters, reports[id] = append(voters, raft.Server{ID: raft.ServerID(id)}), answer
	}
	for unfitToo, want := range map[bool]string{false: "[fit]", true: "[fit starting]"} {
		var got []raft.ServerID
		for _, voter := range earlierVoters(voters, reports, unfitToo) {
			got = append(got, voter.ID)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
