package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/control/access"
	"github.com/afterimage-db/afterimage/internal/web/api"
)

func newUserCommand() *cobra.Command {
	list := report("list", "List the users, with the ids of their tokens, and their grants",
		func(ctx context.Context, client api.Client, _ []string) (api.UserList, error) {
			return client.Users(ctx)
		},
		func(list api.UserList) error { return showUsers(list.Users...) })
	me := report("me", "Show whose token is in use",
		func(ctx context.Context, client api.Client, _ []string) (api.User, error) { return client.Me(ctx) },
		func(user api.User) error { return showUsers(user) })
	return group("user", "Manage users, their API tokens and their grants", newUserAdd(), list, me, newUserSet(),
		newUserRemove(), newUserToken(), newUserRevoke(), newUserGrant(), newUserGrants(), newUserUngrant())
}

// userFlags defines the flags that add and set share, and returns those that were given.
func userFlags(command *cobra.Command) func() api.UserSettings {
	var role, password string
	var sources []string
	command.Flags().StringVar(&role, "role", "", "admin, operator, auditor, monitor or replica")
	command.Flags().StringSliceVar(&sources, "source", nil,
		"the `source` that a replica reads, or one that an auditor is limited to; repeatable; '' for all")
	secretFlag(command, &password, "password", "`password` for the console; '' for none")
	return func() api.UserSettings {
		sources := append([]string{}, slices.DeleteFunc(slices.Clone(sources), func(name string) bool {
			return name == ""
		})...)
		return api.UserSettings{
			Role: ifGiven(command, "role", new(access.Role(role))), Sources: ifGiven(command, "source", &sources),
			Password: ifGiven(command, "password", &password),
		}
	}
}

func showToken(token api.IssuedToken) error {
	_, err := fmt.Println(token.Secret)
	return err
}

func newUserAdd() *cobra.Command {
	var settings func() api.UserSettings
	command := report("add NAME", "Add a user, and print their API token, or a replica's password",
		func(ctx context.Context, client api.Client, args []string) (api.IssuedToken, error) {
			return client.AddUser(ctx, api.NewUser{Name: args[0], UserSettings: settings()})
		}, showToken)
	command.PreRunE = func(*cobra.Command, []string) error { return required(command, "role") }
	settings = userFlags(command)
	return command
}

func newUserSet() *cobra.Command {
	var settings func() api.UserSettings
	command := report("set NAME", "Change a user's role, sources or password",
		func(ctx context.Context, client api.Client, args []string) (api.ChangedUser, error) {
			if settings() == (api.UserSettings{}) {
				return api.ChangedUser{}, usageError(errors.New("name a setting to change, such as --role"))
			}
			changed, err := client.SetUser(ctx, args[0], settings())
			for _, warning := range changed.Warnings {
				printWarning(warning)
			}
			return changed, err
		}, func(changed api.ChangedUser) error { return showUsers(changed.User) })
	settings = userFlags(command)
	return command
}

func newUserRemove() *cobra.Command {
	var sure confirmation
	remove := func(ctx context.Context, client api.Client, args []string) (api.RemovedUser, error) {
		ctx, err := sure.askAbout(ctx, client, args[0], userRevision,
			"This ends all tokens, sessions and alerts of %s.")
		if err != nil {
			return api.RemovedUser{}, err
		}
		removed, err := client.RemoveUser(ctx, args[0])
		for _, warning := range removed.Warnings {
			printWarning(warning)
		}
		return removed, err
	}
	command := report("remove NAME", "Remove a user; their alerts stop, and their profiles pass to the admins", remove,
		func(r api.RemovedUser) error {
			_, err := fmt.Printf("%s: removed\n", r.Removed)
			return err
		})
	sure.addFlag(command)
	return command
}

func newUserToken() *cobra.Command {
	var request api.TokenRequest
	command := report("token NAME", "Print one more API token for a user, or password for a replica",
		func(ctx context.Context, client api.Client, args []string) (api.IssuedToken, error) {
			return client.IssueToken(ctx, args[0], request)
		}, showToken)
	command.Flags().StringVar(&request.Label, "label", "", "`text` that says what it is for")
	return command
}

func newUserRevoke() *cobra.Command {
	var sure confirmation
	type revocation struct {
		Revoked string `json:"revoked"`
	}
	command := report("revoke NAME ID", "End one API token, and all that it has open",
		func(ctx context.Context, client api.Client, args []string) (revocation, error) {
			if err := sure.ask(fmt.Sprintf("This ends the token %s of %s.", args[1], args[0])); err != nil {
				return revocation{}, err
			}
			return revocation{args[1]}, client.RevokeToken(ctx, args[0], args[1])
		}, func(r revocation) error {
			_, err := fmt.Printf("%s: revoked\n", r.Revoked)
			return err
		})
	sure.addFlag(command)
	return command
}

func showUsers(users ...api.User) error {
	rows := [][]string{{"USER", "ROLE", "SOURCES", "PASSWORD", "TOKENS"}}
	var grants []api.Grant
	for _, user := range users {
		grants = append(grants, user.Grants...)
		var tokens []string
		for _, token := range user.Tokens {
			tokens = append(tokens, strings.TrimSpace(token.ID+" "+token.Label))
		}
		sources := "all"
		if len(user.Sources) > 0 {
			sources = strings.Join(user.Sources, ", ")
		}
		password := map[bool]string{true: "set", false: "none"}[user.HasPassword]
		if user.Identity != nil {
			password = "single sign-on"
		}
		rows = append(rows, []string{user.Name, string(user.Role), sources, password, strings.Join(tokens, ", ")})
	}
	if err := printTable(os.Stdout, rows); err != nil || len(grants) == 0 {
		return err
	}
	fmt.Println()
	return showGrantsToUsers(grants...)
}
