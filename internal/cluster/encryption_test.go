package cluster

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/base/disk"
)

func TestAnEncryptedLogKeepsItsEntriesAndVotesAndNoPlainText(t *testing.T) {
	n := &Node{Config: Config{Data: t.TempDir(), Log: slog.New(slog.DiscardHandler)}}
	n.Volume = disk.NewVolume(n.Data, n.Log)
	check(t, os.Mkdir(FolderIn(n.Data), 0o700))
	reopen := func() {
		_, err := n.openStores()
		check(t, err)
	}
	entry := func(index uint64) *raft.Log {
		return &raft.Log{Index: index, Term: 7, Data: bytes.Repeat(fmt.Append(nil, "needle", index), 1000)}
	}
	reopen()
	check(t, n.store.StoreLogs([]*raft.Log{entry(1), entry(2), entry(3), entry(6)}))
	check(t, n.store.DeleteRange(1, 2))
	for _, key := range stableKeys {
		check(t, n.store.Set([]byte(key), []byte("of "+key)))
	}
	check(t, n.store.Close())

	n.Ring = crypt.NewRing()
	for range 2 { // As after a crash.
		check(t, EncryptLog(n.Data, n.Ring, n.Log))
	}
	reopen()
	defer n.store.Close()
	check(t, n.store.StoreLog(entry(7)))
	for _, index := range []uint64{3, 6, 7} {
		var got raft.Log
		check(t, n.store.GetLog(index, &got))
		if got.AppendedAt = entry(index).AppendedAt; !reflect.DeepEqual(&got, entry(index)) {
			t.Errorf("entry %d is %.40v", index, got)
		}
	}
	for _, key := range stableKeys {
		if value, err := n.store.Get([]byte(key)); string(value) != "of "+key {
			t.Errorf("%s is %q (%v)", key, value, err)
		}
	}
	if stored, err := os.ReadFile(n.own("log")); err != nil || bytes.Contains(stored, []byte("needle")) {
		t.Errorf("the file has plain text (%v)", err)
	}
}

func TestANodeWhoseKeyIsLackingOrAnotherIsNamed(t *testing.T) {
	member := func(id, key string) Member { return Member{ID: id, Reachable: true, Report: Report{DataKey: key}} }
	for want, members := range map[string][]Member{
		"[]":                                {member("a", ""), member("b", "")},
		"[the node a has no --data-key":     {member("a", ""), member("b", "new"), member("c", "new"), {ID: "d"}},
		"[the nodes a and b have different": {member("a", "old"), member("b", "new")},
	} {
		if got := (Status{Members: members}).KeyWarnings(); len(got) > 1 || !strings.HasPrefix(fmt.Sprint(got), want) {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}
