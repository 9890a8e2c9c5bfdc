package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/afterimage-db/afterimage/internal/control"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func statusOf(ctx context.Context, client api.Client, name string) (api.SourceStatus, error) {
	status, err := client.Status(ctx)
	if err != nil {
		return api.SourceStatus{}, err
	}
	i := slices.IndexFunc(status.Sources, func(s api.SourceStatus) bool { return s.Name == name })
	if i < 0 {
		return api.SourceStatus{}, control.NoSource(name)
	}
	return status.Sources[i], nil
}

// askAboutSource returns a context whose action is refused if the source's servers change before the answer.
func (c *confirmation) askAboutSource(ctx context.Context, client api.Client, name string,
	question func(api.SourceStatus) string) (context.Context, error) {
	if c.given {
		return ctx, nil
	}
	status, err := statusOf(ctx, client, name)
	if err != nil {
		return ctx, err
	}
	return api.WithShown(ctx, status.Revision), c.ask(question(status))
}

// standbyOf names the standby that a --target picks, in a question.
func standbyOf(s api.SourceStatus, target string) string {
	standby := s.Target(target)
	if standby.Name != "" && s.NamesStandbys() {
		return fmt.Sprintf("standby %s (%s)", standby.Name, standby.Server)
	}
	return strings.TrimSpace("standby " + standby.Server)
}

// askAbout takes a question with %s for the name. The action of its context is refused if what has that name changes
// before the answer, unless revision is nil.
func (c *confirmation) askAbout(ctx context.Context, client api.Client, name string, revision revisionReader,
	question string) (context.Context, error) {
	if revision != nil && c.asks() {
		shown, err := revision(ctx, client, name)
		if err != nil {
			return ctx, err
		}
		ctx = api.WithShown(ctx, shown)
	}
	return ctx, c.ask(fmt.Sprintf(question, name))
}

// revisionReader returns the revision of what has a name, or none if it has none.
type revisionReader func(ctx context.Context, client api.Client, name string) (api.Revision, error)

func sourceRevision(ctx context.Context, client api.Client, name string) (api.Revision, error) {
	status, err := statusOf(ctx, client, name)
	return status.Revision, err
}

func userRevision(ctx context.Context, client api.Client, name string) (api.Revision, error) {
	list, err := client.Users(ctx)
	if i := slices.IndexFunc(list.Users, func(u api.User) bool { return u.Name == name }); i >= 0 {
		return list.Users[i].Revision, nil
	}
	return "", err
}
