package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"regexp"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/afterimage-db/afterimage/internal/base/disk"
)

// The credential is written last, so a folder without one has never taken part, or has lost it.
const credentialFile = "credential"

var (
	credentialFormat = disk.NewFormat("member", 1)
	idPattern        = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)
)

// Joiner is a node that wants to join.
type Joiner struct {
	ID string `json:"id"`
	// Address is the one for its peers.
	Address string `json:"address"`
	// DataKey is the public half of its data key, if it has one.
	DataKey string `json:"data_key,omitempty"`
}

// Check refuses an id or an address that cannot be a member's.
func (a Joiner) Check() error {
	if !idPattern.MatchString(a.ID) {
		return fmt.Errorf("%q cannot name a node; give --node up to 64 letters, digits, '-', '_' and '.', "+
			"beginning with a letter or digit", a.ID)
	}
	if host, _, err := net.SplitHostPort(a.Address); err != nil || isWildcard(host) {
		return fmt.Errorf("other nodes cannot dial %q; give --raft, or else --raft-advertise, "+
			"as HOST:PORT with this node's own host", a.Address)
	}
	return nil
}

func isWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

// IsMember reports whether a data folder is that of a cluster's node.
func IsMember(data string) bool {
	_, err := os.Stat((&Node{Config: Config{Data: data}}).own(credentialFile))
	return err == nil
}

func (n *Node) settleAddresses() error {
	if host, port, _ := net.SplitHostPort(n.Listen); port == "0" {
		_, port, _ = net.SplitHostPort(n.network.listener.Addr().String())
		n.Listen = net.JoinHostPort(host, port)
	}
	n.Advertise = cmp.Or(n.Advertise, n.Listen)
	known, _, _ := net.SplitHostPort(n.Advertise)
	for _, address := range []*string{&n.Agents, &n.HTTP} {
		if host, port, _ := net.SplitHostPort(*address); isWildcard(host) {
			*address = net.JoinHostPort(known, port)
		}
	}
	return Joiner{ID: n.ID, Address: n.Advertise}.Check()
}

func (n *Node) enrol(ctx context.Context) error {
	path := n.own(credentialFile)
	credential, err := disk.ReadFile(n.Files, path)
	if errors.Is(err, fs.ErrNotExist) && n.hasTakenPart() {
		// Beginning anew could found a second cluster, with a leader of its own on the same standbys.
		return fmt.Errorf("%s is missing, though this node has been a member; restore it, or %s", path,
			n.rejoinRemedy())
	}
	if errors.Is(err, fs.ErrNotExist) {
		credential, err = n.begin(ctx)
		if err == nil {
			credential = append(credentialFormat.Header(), credential...)
			err = disk.WriteFile(n.Files, path, credential)
		}
	} else if log, lost := os.Stat(n.own("log")); lost != nil || log.Size() == 0 {
		// It would have forgotten how it voted, and what it had acknowledged.
		lost = cmp.Or(lost, fmt.Errorf("%s is empty", n.own("log")))
		return fmt.Errorf("the cluster's log is lost: %w; %s", lost, n.rejoinRemedy())
	}
	if err == nil {
		credential, err = credentialFormat.Strip(path, credential)
	}
	if err != nil {
		return err
	}
	id, err := n.network.secure(credential)
	if err != nil {
		return fmt.Errorf("%s: %w; %s", path, err, n.rejoinRemedy())
	}
	if id != n.ID {
		return fmt.Errorf("the data folder %s is that of the node %s; pass --node %[2]s, or give %s an empty folder",
			n.Data, id, n.ID)
	}
	return nil
}

// hasTakenPart reports whether the log has more than the one entry that founds a cluster.
func (n *Node) hasTakenPart() bool {
	var last uint64
	if store, err := openLogStore(n.Volume, n.own("log"), n.Ring); err == nil { // A crash in begin may leave any file.
		defer store.Close()
		_ = survive(func() (err error) {
			last, err = store.LastIndex()
			return err
		})
	}
	return last > 1
}

func (n *Node) begin(ctx context.Context) (credential []byte, err error) {
	if err := os.RemoveAll(FolderIn(n.Data)); err != nil {
		return nil, err
	}
	if err := disk.MakeFolder(vfs.Default, FolderIn(n.Data)); err != nil {
		return nil, err
	}
	snapshots, err := n.openStores()
	if err != nil {
		return nil, err
	}
	defer n.store.Close()
	if n.Join != nil {
		names, err := vfs.Default.List(n.Data)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(names, n.Shared) {
			return nil, fmt.Errorf("the data folder %s holds a mirror's data, which joining would replace; "+
				"give --data an empty folder, "+
				"or leave out --cluster-join to make this mirror the first node of a cluster", n.Data)
		}
		return n.Join(ctx, Joiner{ID: n.ID, Address: n.Advertise, DataKey: n.DataKey})
	}
	if credential, err = n.Found(); err != nil {
		return nil, err
	}
	n.Log.Info("founding a cluster, which reads all of the data folder once", "node", n.ID)
	folder, err := n.openFolder()
	if err == nil {
		err = folder.Found(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("found a cluster: %w", err)
	}
	self := raft.Server{ID: raft.ServerID(n.ID), Address: raft.ServerAddress(n.Advertise)}
	return credential, raft.BootstrapCluster(n.raftSettings(), n.store, n.store, snapshots, nil,
		raft.Configuration{Servers: []raft.Server{self}})
}
