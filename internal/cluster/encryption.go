package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"

	"github.com/afterimage-db/afterimage/internal/base/crypt"
	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// KeepsInFiles reports whether a path in a data folder is a node's own, and read through Config.Files.
// Raft reads its log by itself, and its snapshots, which have only an index and the members.
func KeepsInFiles(name string) bool {
	parts := append(strings.Split(name, "/"), "")
	return parts[0] == FolderIn("") && parts[1] != "snapshots" && !strings.HasPrefix(parts[1], "log")
}

// stableKeys are all that Raft keeps beside its entries.
var stableKeys = []string{"CurrentTerm", "LastVoteTerm", "LastVoteCand"}

// EncryptLog replaces the log of a stopped node, if there is one, by a copy whose entries are encrypted.
// A change in place would leave plain entries in Bolt's free pages.
func EncryptLog(data string, ring *crypt.Ring, log *slog.Logger) error {
	n := &Node{Config: Config{Data: data}}
	path, volume := n.own("log"), disk.NewVolume(data, log)
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	}
	from, err := openLogStore(volume, path, ring)
	if err != nil {
		return n.unreadableLog(err)
	}
	defer from.Close()
	draft := path + crypt.DraftSuffix
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	to, err := openLogStore(volume, draft, ring)
	if err != nil {
		return err
	}
	err = errors.Join(survive(func() error { return copyLog(to, from) }), to.Close())
	if damage := from.damage.Get(); damage != nil {
		return n.unreadableLog(damage)
	}
	if err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return fmt.Errorf("copy %s: %w", path, err)
	}
	return disk.SyncFolder(vfs.Default, filepath.Dir(path))
}

func copyLog(to, from *logStore) error {
	for _, key := range stableKeys {
		value, err := from.Get([]byte(key))
		if err == nil {
			err = to.Set([]byte(key), value)
		}
		if err != nil && !errors.Is(err, raftbolt.ErrKeyNotFound) {
			return err
		}
	}
	first, firstErr := from.FirstIndex()
	last, lastErr := from.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil {
		return err
	}
	var batch []*raft.Log
	size := 0
	for index := first; index <= last; index++ {
		entry := &raft.Log{}
		if err := from.GetLog(index, entry); errors.Is(err, raft.ErrLogNotFound) {
			continue // A snapshot from the leader leaves a gap.
		} else if err != nil {
			return err
		}
		batch, size = append(batch, entry), size+max(len(entry.Data), entryOverhead)
		if size >= stretchBytes || index == last {
			if err := to.StoreLogs(batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	return nil
}

// CheckKey refuses a joiner that would keep an encrypted cluster's data plain, or under another key.
func (n *Node) CheckKey(joiner Joiner) error {
	status := n.Status()
	holder, encrypted := status.keyHolder()
	shares := func(m Member) bool { return m.DataKey == joiner.DataKey }
	if !encrypted || joiner.DataKey != "" && slices.ContainsFunc(status.Members, shares) {
		return nil
	}
	has := "no data key"
	if joiner.DataKey != "" {
		has = "another data key"
	}
	return fmt.Errorf("the cluster's data is encrypted, and the node %s has %s; copy the file from the node %s, "+
		"and start with --data-key FILE on an empty folder", joiner.ID, has, holder.ID)
}

// KeyWarnings names the nodes that lack a data key while another has one, or whose key is not that one's.
func (s Status) KeyWarnings() (warnings []string) {
	holder, encrypted := s.keyHolder()
	for _, member := range s.Members {
		switch {
		case !encrypted || !member.Reachable || member.DataKey == holder.DataKey:
		case member.DataKey == "":
			warnings = append(warnings, fmt.Sprintf("the node %s has no --data-key, so its copy of the data is not "+
				"encrypted; restart it with the key of the node %s", member.ID, holder.ID))
		default:
			warnings = append(warnings, fmt.Sprintf("the nodes %s and %s have different data keys; restart the one "+
				"that has the old key with --data-key NEW --old-data-key OLD", holder.ID, member.ID))
		}
	}
	return warnings
}

func (s Status) keyHolder() (_ Member, found bool) {
	if i := slices.IndexFunc(s.Members, func(m Member) bool { return m.DataKey != "" }); i >= 0 {
		return s.Members[i], true
	}
	return Member{}, false
}
