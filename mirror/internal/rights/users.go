package rights

import (
	"context"

	"github.com/afterimage-db/afterimage/internal/cluster"
	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func (g guard) Cluster(ctx context.Context) (cluster.Status, error) {
	if err := g.gate.Allow(ctx, access.SeeNodes); err != nil {
		return cluster.Status{}, err
	}
	return g.next.Cluster(ctx)
}

func (g guard) AdmitNode(ctx context.Context, joiner cluster.Joiner) (api.Admission, error) {
	if err := g.gate.Allow(ctx, access.AdmitNode); err != nil {
		return api.Admission{}, err
	}
	return g.next.AdmitNode(ctx, joiner)
}

func (g guard) RemoveNode(ctx context.Context, id string) error {
	if err := g.gate.Allow(ctx, access.RemoveNode); err != nil {
		return err
	}
	return g.next.RemoveNode(ctx, id)
}

func (g guard) Users(ctx context.Context) (api.UserList, error) {
	if err := g.gate.Allow(ctx, access.ListUsers); err != nil {
		return api.UserList{}, err
	}
	return g.next.Users(ctx)
}

func (g guard) Me(ctx context.Context) api.User {
	return g.next.Me(ctx) // Every role may.
}

func (g guard) AddUser(ctx context.Context, user api.NewUser) (api.IssuedToken, error) {
	if err := g.gate.Allow(ctx, access.AddUser); err != nil {
		return api.IssuedToken{}, err
	}
	return g.next.AddUser(ctx, user)
}

func (g guard) SetUser(ctx context.Context, name string, settings api.UserSettings) (api.ChangedUser, error) {
	if err := g.gate.Allow(ctx, access.SetUser); err != nil {
		return api.ChangedUser{}, err
	}
	return g.next.SetUser(ctx, name, settings)
}

func (g guard) RemoveUser(ctx context.Context, name string) (api.RemovedUser, error) {
	if err := g.gate.Allow(ctx, access.RemoveUser); err != nil {
		return api.RemovedUser{}, err
	}
	return g.next.RemoveUser(ctx, name)
}

func (g guard) ChangePassword(ctx context.Context, change api.PasswordChange) error {
	if err := g.gate.Allow(ctx, access.ChangePassword); err != nil {
		return err
	}
	return g.next.ChangePassword(ctx, change)
}

func (g guard) IssueToken(ctx context.Context, name string, request api.TokenRequest) (api.IssuedToken, error) {
	if err := g.gate.Allow(ctx, access.IssueToken); err != nil {
		return api.IssuedToken{}, err
	}
	return g.next.IssueToken(ctx, name, request)
}

func (g guard) RevokeToken(ctx context.Context, name, id string) error {
	if err := g.gate.Allow(ctx, access.RevokeToken); err != nil {
		return err
	}
	return g.next.RevokeToken(ctx, name, id)
}

func (g guard) ReplicationCertificate(ctx context.Context) (api.Certificate, error) {
	if err := g.gate.Allow(ctx, access.GetCertificate); err != nil {
		return api.Certificate{}, err
	}
	return g.next.ReplicationCertificate(ctx)
}
