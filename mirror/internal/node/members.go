package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/afterimage-db/afterimage/internal/audit/rules"
	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/core/refusal"
	"github.com/afterimage-db/afterimage/internal/link/wire"
	"github.com/afterimage-db/afterimage/internal/web/api"
	"github.com/afterimage-db/afterimage/mirror/internal/source"
)

// members is the part of api.Mirror that lists, admits and removes nodes.
type members struct {
	source.Shared
	node      *cluster.Node
	authority *wire.Authority
}

// Cluster implements api.Mirror.
func (m members) Cluster(ctx context.Context) (cluster.Status, error) {
	status := m.node.Status()
	if len(access.Of(ctx).Sources) > 0 { // What is wrong with a node names sources and their files.
		for i, member := range status.Members {
			if member.Problem != "" {
				status.Members[i].Problem = "it is not ready to take over; an admin can see why"
			}
			status.Members[i].Scrub.Damaged = slices.Repeat([]string{rules.NotShown}, len(member.Scrub.Damaged))
		}
	}
	return status, nil
}

// AdmitNode implements api.Mirror.
func (m members) AdmitNode(ctx context.Context, a cluster.Joiner) (api.Admission, error) {
	if err := a.Check(); err != nil {
		return api.Admission{}, refusal.Invalid.Wrap(err)
	}
	if err := m.node.CheckKey(a); err != nil {
		return api.Admission{}, refusal.Conflict.Wrap(err)
	}
	// On the record first, since the node will get a copy of everything.
	if err := m.noteNode(ctx, a.ID,
		fmt.Sprintf("the node %s, at %s, asked to join the cluster", a.ID, a.Address)); err != nil {
		return api.Admission{}, err
	}
	if err := m.node.Admit(ctx, a); err != nil {
		return api.Admission{}, m.Refuse(err)
	}
	credential, err := m.authority.MemberCredential(m.node.ClusterID(), a.ID)
	return api.Admission{Credential: string(credential)}, err
}

// RemoveNode implements api.Mirror.
func (m members) RemoveNode(ctx context.Context, id string) error {
	if err := m.node.CheckRemoval(id); err != nil {
		return refusal.Conflict.Wrap(err)
	}
	if err := m.noteNode(ctx, id, "the node "+id+" is being removed from the cluster"); err != nil {
		return err
	}
	return m.Refuse(m.node.Remove(id))
}

func (m members) noteNode(ctx context.Context, id, note string) error {
	return m.Control.Apply(control.Command{Time: time.Now().UTC(), By: access.Of(ctx).Actor(), About: id, Note: note})
}

// noMembers takes the place of members on a single mirror.
type noMembers struct{}

var errSingle = refusal.Conflict.Errorf("this mirror is a single one; " +
	"restart it with --node and --raft to make it the first node of a cluster")

func (noMembers) Cluster(context.Context) (cluster.Status, error) { return cluster.Status{}, errSingle }
func (noMembers) RemoveNode(context.Context, string) error        { return errSingle }

func (noMembers) AdmitNode(context.Context, cluster.Joiner) (api.Admission, error) {
	return api.Admission{}, errSingle
}
