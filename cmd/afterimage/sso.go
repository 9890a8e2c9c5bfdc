package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/afterimage-db/afterimage/internal/base/when"
	"github.com/afterimage-db/afterimage/mirror"
)

func ssoFlags(command *cobra.Command, config *mirror.SSO) {
	flags := command.Flags()
	flags.StringVar(&config.Issuer, "sso-issuer", "", "`URL` of an OpenID Connect provider, for single sign-on")
	flags.StringVar(&config.ClientID, "sso-client-id", "", "`id` under which that provider knows the mirror")
	secretFlag(command, &config.ClientSecret, "sso-client-secret", "that client's `secret`")
	flags.StringSliceVar(&config.ConsoleURLs, "sso-console-url", nil,
		"`URL` at which browsers reach the console, to whose /sso/callback the provider sends them; repeatable")
	flags.StringArrayVar(&config.Groups, "sso-group", nil,
		"give a group a role, as `GROUP=ROLE` or GROUP=auditor:SOURCE,SOURCE; repeatable")
	flags.StringVar(&config.GroupsClaim, "sso-groups-claim", "groups",
		"`claim` that lists someone's groups, or a path such as realm_access.roles")
	flags.StringSliceVar(&config.Scopes, "sso-scope", nil, "`scope` to ask for beside openid; repeatable "+
		"(default: those of profile, email, groups and offline_access that the provider has)")
	flags.StringVar(&config.CACert, "sso-ca-cert", "",
		"PEM `file` of the authority behind the provider's certificate, if the system does not know it")
	flags.Func("sso-absence",
		"take the role, and so the alerts, from a user who has not signed in for this `age` (default 30d)",
		func(text string) (err error) {
			config.Absence, err = when.Keeping(text)
			if err == nil && config.Absence == 0 {
				err = errors.New("give 2d or more")
			}
			return err
		})
	flags.BoolVar(&config.Only, "sso-only", false,
		"turn off the passwords and console links of the mirror's own users, apart from admin.token")
}
